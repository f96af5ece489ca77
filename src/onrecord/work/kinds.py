"""Declares the job, which says how work was done and is no evidence."""

from onrecord.domain.jobs import Job
from onrecord.store.kinds import Kind, Link
from onrecord.work.views import queued_job_view

JOB = Kind(
    Job,
    "job",
    "jobs",
    queued_job_view,
    links=[Link("record_id", "about")],
    content={"arguments": "personal", "error": "quote"},
    exported=False,
)
