"""A job as JSON."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.domain.jobs import Job, JobKind
from onrecord.domain.views import RecordView, copied
from onrecord.store.store import Store
from onrecord.work.waits import Wait, wait_of


class _JobFields(RecordView):
    kind: JobKind
    record_id: str
    status: Literal["QUEUED", "RUNNING", "COMPLETED", "FAILED"]
    finished_at: str | None


class JobView(_JobFields):
    error: str | None
    waiting: Annotated[Wait | None, Field(description="The wait that an endpoint has asked for, while it lasts.")]


class ReplayStageView(TypedDict):
    """One of a replay's two stages, which has a job's id and is no record."""

    id: str
    stage: Literal["execution", "evaluation"]
    status: Literal["RUNNING", "COMPLETED"]
    replay_id: str


def queued_job_view(store: Store, job: Job) -> JobView:
    error = (store.value(job.id, "error") or "It was erased.") if job.status == "FAILED" else None
    return {**copied(job, _JobFields), "error": error, "waiting": None if job.sealed else wait_of(store, job)}
