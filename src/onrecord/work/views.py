"""A job as JSON."""

from onrecord.assets.views import View, plain
from onrecord.domain.jobs import Job
from onrecord.store.store import Store


def queued_job_view(store: Store, job: Job) -> View:
    error = (store.value(job.id, "error") or "It was erased.") if job.status == "FAILED" else None
    return plain(job) | {"error": error}
