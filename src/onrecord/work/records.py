"""A job from QUEUED to its end."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from onrecord.domain.content import Content
from onrecord.domain.errors import Forbidden, OnrecordError
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.jobs import Job, JobKind
from onrecord.domain.ways_out import WayOut
from onrecord.store.store import Store
from onrecord.store.writing import Write

log = logging.getLogger("onrecord.work")


def new_job(store: Store, kind: JobKind, record_id: str, arguments: dict[str, Any]) -> Write:
    job = store.new(Job, kind=kind, record_id=record_id)
    return Write("job.queued", job, [_content(store, job, "arguments", arguments)] if arguments else [])


def mark_running(store: Store, job: Job) -> Job:
    if job.status == "QUEUED":
        job = store.save("job.started", job.model_copy(update={"status": "RUNNING"}))
        log.info("job started", extra=about(job))
    return job


def ending(store: Store, job: Job, error: str | None) -> Write:
    status = "FAILED" if error else "COMPLETED"
    ended = job.model_copy(update={"status": status, "finished_at": timestamp()})
    return Write(f"job.{status.lower()}", ended, [_content(store, job, "error", error)] if error else [])


def end(store: Store, job: Job, error: str | None) -> None:
    write = ending(store, job, error)
    store.commit([write])
    log.info(write.event.replace(".", " "), extra=about(job))


def explain(job: Job, error: Exception) -> str:
    """Words an error for users. Only our own are written for them, and known to hold no secret."""
    if isinstance(error, OnrecordError):
        return error.for_the_record()
    log.error("job met an unexpected error", exc_info=error, extra=about(job))
    return f"An unexpected {type(error).__name__} stopped the job; the log says where. What was done is kept."


def about(job: Job) -> dict[str, str]:
    return {"job": job.id, "kind": job.kind, "record": job.record_id, "tenant": job.tenant}


@contextmanager
def reserved(store: Store, record_id: str, *, take_over: bool) -> Iterator[Job | None]:
    """Keeps other processes and jobs off a record. With `take_over`, gives the job that nobody is working on."""
    with store.database.exclusive(record_id):
        job = store.last(Job, active_for=record_id)
        if job and not take_over:
            raise Forbidden(
                f"{short_id(record_id)} already has the job {short_id(job.id)}, which is {job.status}. "
                "Wait for it to end.",
                None if store.database.is_sqlite else WayOut("start_worker"),
            )
        yield job


def _content(store: Store, job: Job, slot: str, value: Any) -> Content:
    """Makes content that is found by the subjects of the job's record, so that it is erased with them."""
    source_id = getattr(store.resolve(job.record_id), "source_execution_id", None)
    summary = store.value(source_id or job.record_id, "summary") or {}
    return Content.of(slot, value, [("subject", subject) for subject in summary.get("subjects", [])])
