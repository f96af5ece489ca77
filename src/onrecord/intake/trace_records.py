"""A trace as the execution that it becomes, and late spans as an amendment to that."""

import logging
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from onrecord.domain.content import Content
from onrecord.domain.executions import Attempt, Setup, Step, WorkflowExecution
from onrecord.domain.intake import Amendment
from onrecord.domain.record import MAX_NAME_LENGTH
from onrecord.domain.values import digest, encode, printable
from onrecord.readers.traces import Trace, gaps, interpret
from onrecord.readers.traces.parcels import Parcel, subjects_among
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.workflows.journal import Journal, Result, Summary

_log = logging.getLogger("onrecord")


def as_name(text: str) -> str:
    """Makes text fit for a record's field, which a database indexes and a terminal shows."""
    return printable(text).replace("\n", " ")[:MAX_NAME_LENGTH]


def execution_write(store: Store, setup: Setup, parcel: Parcel, arrived: datetime) -> Write:
    try:
        return _sealed(store, setup, parcel, interpret(parcel.spans, parcel.logs, arrived))
    except Exception as error:  # these spans were acknowledged, so nothing in them may cost them their record
        _log.warning("The trace %s could not be read (%s).", parcel.spans[0].trace_id, type(error).__name__)
        return _sealed(store, setup, parcel, _unread(parcel, arrived))


def _unread(parcel: Parcel, arrived: datetime) -> Trace:
    """Reads a trace as if its first span were all of it, and had no attributes."""
    bare = interpret([replace(parcel.spans[0], attributes={}, resource={}, events=())], arrived=arrived)
    return replace(bare, subjects=subjects_among(parcel.named), steps=[], lacking=[gaps.UNREADABLE])


def _sealed(store: Store, setup: Setup, parcel: Parcel, trace: Trace) -> Write:
    execution = store.new(
        WorkflowExecution,
        origin="production",
        received=True,
        trace_id=trace.trace_id,
        setup_id=setup.id,
        workflow=as_name(trace.workflow),
        started_at=trace.started_at,
        lacking=trace.lacking + [gaps.NO_ROOT] * (not parcel.has_root) + [gaps.REJECTED] * parcel.incomplete,
    )
    attempts = [Attempt(trace.started_at, "started")]
    journal = Journal(execution, setup, Summary(None, trace.subjects, attempts, of_workflow=True))
    started = datetime.fromisoformat(trace.started_at)
    journal.see("input", trace.input)
    journal.see("start", {"start": started.timestamp(), "utc_offset_s": 0, "types": None})
    steps = [journal.step(_with_bodies_as_text(step)) for step in trace.steps]
    if not trace.lacking:  # the request is all the configuration that a trace has
        journal.see("request", next(step.request for step in steps if step.kind == "model"))
    raw = parcel.to_bytes()
    scores = [asdict(score) for score in trace.scores]
    journal.add("trace", {"digest": digest(raw), "dated_by": trace.dated_by, "imported_scores": scores})
    journal.changes = {
        "finished_at": trace.finished_at,
        "usage": trace.usage,
        "served_models": [as_name(name) for name in trace.served_models],
    }
    cause = "exception" if trace.failed else None
    sealing = journal.seal(Result(trace.output, cause, trace.error, trace.latency_ms, trace.decision))
    return replace(sealing, contents=[*sealing.contents, Content.of_bytes("spans", raw)])


def _with_bodies_as_text(step: Step) -> Step:
    """Gives a model step its request and response as text, as a live call has them."""
    if step.kind != "model":
        return step
    return replace(step, request=encode(step.request).decode(), response=_text(step.response))


def _text(body: Any) -> str | None:
    return None if body is None else encode(body).decode()


def amendment_write(store: Store, execution_id: str, subjects: list[str], late: Parcel) -> Write:
    amendment = store.new(Amendment, execution_id=execution_id, span_count=len(late.spans), log_count=len(late.logs))
    summary = Content.of("summary", {"subjects": subjects}, [("subject", subject) for subject in subjects])
    return Write("execution.amended", amendment, [summary, Content.of_bytes("spans", late.to_bytes())])
