"""A job as JSON."""

from typing import Literal

from typing_extensions import TypedDict

from onrecord.domain.jobs import Job, JobKind
from onrecord.domain.views import RecordView, copied
from onrecord.store.store import Store


class _JobFields(RecordView):
    kind: JobKind
    record_id: str
    status: Literal["QUEUED", "RUNNING", "COMPLETED", "FAILED"]
    finished_at: str | None


class JobView(_JobFields):
    error: str | None


class ReplayStageView(TypedDict):
    """One of a replay's two stages, which has a job's id and is no record."""

    id: str
    stage: Literal["execution", "evaluation"]
    status: Literal["RUNNING", "COMPLETED"]
    replay_id: str


def queued_job_view(store: Store, job: Job) -> JobView:
    error = (store.value(job.id, "error") or "It was erased.") if job.status == "FAILED" else None
    return {**copied(job, _JobFields), "error": error}
