"""OTLP export requests in JSON."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_NESTING
from onrecord.readers.traces.otlp_fields import Fields
from onrecord.readers.traces.rejections import Rejections, reject
from onrecord.readers.traces.spans import REMOTE_PARENT, Attributes, LogEvent, Span, SpanEvent, Status

_STATUSES: dict[str, Status] = {"1": "ok", "STATUS_CODE_OK": "ok", "2": "error", "STATUS_CODE_ERROR": "error"}


def spans_from_json(body: bytes, rejections: Rejections | None = None) -> list[Span]:
    return spans_in(_parse(body), rejections)


def logs_from_json(body: bytes, rejections: Rejections | None = None) -> list[LogEvent]:
    return logs_in(_parse(body), rejections)


def spans_in(request: Any, rejections: Rejections | None = None) -> list[Span]:
    spans, fields = [], Fields(request, "")
    for batch in fields.children("resourceSpans") + fields.children("batches"):
        scopes = batch.children("scopeSpans") or batch.children("instrumentationLibrarySpans")
        items = [item for scope in scopes for item in scope.items("spans")]
        try:
            resource = batch.child("resource").attributes()
        except BadInput as error:
            for item in items:
                reject(rejections, error, _trace_of(*item))
            continue
        for item in items:
            try:
                spans.append(_span(Fields(*item), resource))
            except BadInput as error:
                reject(rejections, error, _trace_of(*item))
    return spans


def logs_in(request: Any, rejections: Rejections | None = None) -> list[LogEvent]:
    """Reads a request's log events. Records that name no trace belong to no execution, and are left out."""
    events = []
    for batch in Fields(request, "").children("resourceLogs"):
        for item in (each for scope in batch.children("scopeLogs") for each in scope.items("logRecords")):
            try:
                if trace_id := (record := Fields(*item)).optional_id("traceId", 16):
                    events.append(_event(record, trace_id))
            except BadInput as error:
                reject(rejections, error, _trace_of(*item))
    return numbered_logs(events)


def _trace_of(message: Any, place: str) -> str | None:
    with suppress(BadInput):
        return Fields(message, place).optional_id("traceId", 16)
    return None


def _event(record: Fields, trace_id: str) -> LogEvent:
    span_id, attributes = record.optional_id("spanId", 8), record.attributes()
    time_ns = record.count("timeUnixNano") or record.count("observedTimeUnixNano")
    name = record.text("eventName") or str(attributes.get("event.name") or "")
    body, dropped = record.child("body").value(), record.count("droppedAttributesCount")
    return LogEvent(trace_id, span_id, name, time_ns, body, attributes, dropped=dropped)


def numbered_logs(batch: Iterable[LogEvent]) -> list[LogEvent]:
    events = []
    earlier: Counter[tuple[str, str | None, int]] = Counter()
    for event in batch:
        moment = event.trace_id, event.span_id, event.time_ns
        events.append(replace(event, position=earlier[moment]) if earlier[moment] else event)
        earlier[moment] += 1
    return events


def _span(span: Fields, resource: Attributes) -> Span:
    status, events = span.child("status"), span.children("events")
    dropped = sum(each.count("droppedAttributesCount") for each in (span, *events))
    return Span(
        trace_id=span.id("traceId", 16),
        span_id=span.id("spanId", 8),
        parent_id=span.optional_id("parentSpanId", 8),
        name=span.text("name"),
        start_ns=span.count("startTimeUnixNano"),
        end_ns=span.count("endTimeUnixNano"),
        attributes=span.attributes(),
        resource=resource,
        events=tuple(SpanEvent(each.text("name"), each.count("timeUnixNano"), each.attributes()) for each in events),
        status=_STATUSES.get(str(status.get("code")), "unset"),
        status_message=status.text("message"),
        dropped=dropped + span.count("droppedEventsCount"),
        has_remote_parent=bool(span.count("flags") & REMOTE_PARENT),
    )


def _parse(body: bytes) -> Any:
    with json_errors():
        return json.loads(body.decode("utf-8-sig"))


@contextmanager
def json_errors() -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise BadInput(f"The JSON is not valid at line {error.lineno}, column {error.colno}.") from None
    except UnicodeError:
        raise BadInput("This is not UTF-8 text. Send or save OTLP JSON as UTF-8.") from None
    except RecursionError:
        raise BadInput(f"A value is nested more than {MAX_NESTING} deep, which is the limit.") from None
    except ValueError:
        raise BadInput("The JSON holds an integer that is too long to read.") from None
