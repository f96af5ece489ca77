"""The JSON that Jaeger's page downloads and its query API gives, put in the form of OTLP."""

from typing import Any

from onrecord.readers.traces.otlp_fields import Fields
from onrecord.readers.traces.spans import REMOTE_PARENT

_VALUES = {"string": "stringValue", "int64": "intValue", "float64": "doubleValue", "binary": "bytesValue"}
_ENTRIES = ("server", "consumer")  # kinds of span whose parent is in another process
_DROPPED = ("otel.dropped_attributes_count", "otel.dropped_events_count")


def is_from_jaeger(value: Any) -> bool:
    traces = value.get("data", [value]) if isinstance(value, dict) else None
    return (
        isinstance(traces, list)
        and bool(traces)
        and all(isinstance(one, dict) and {"traceID", "spans"} <= one.keys() for one in traces)
    )


def as_otlp(value: dict[str, Any]) -> dict[str, Any]:
    download = Fields(value, "")
    traces = download.children("data") if "data" in value else [download]
    return {"resourceSpans": [_batch(trace, span) for trace in traces for span in trace.children("spans")]}


def _batch(trace: Fields, span: Fields) -> dict[str, Any]:
    process = span.child("process") if span.get("process") else trace.child("processes").child(span.text("processID"))
    service = {"key": "service.name", "value": {"stringValue": process.get("serviceName")}}
    resource = {"attributes": [service, *map(_attribute, process.children("tags"))]}
    return {"resource": resource, "scopeSpans": [{"spans": [_span(span)]}]}


def _span(span: Fields) -> dict[str, Any]:
    tags = {tag.text("key"): tag for tag in span.children("tags")}
    said = {name: tag.get("value") for name, tag in tags.items()}
    trace_id, start_ns = _id(span, "traceID", 32), span.count("startTime") * 1000
    # A link to another trace is a reference too.
    references = [one for one in span.children("references") if _id(one, "traceID", 32) == trace_id]
    parent = min(references, key=lambda one: one.get("refType") != "CHILD_OF", default=None)
    has_failed = said.get("error") in (True, "true") or said.get("otel.status_code") == "ERROR"
    return {
        "traceId": trace_id,
        "spanId": _id(span, "spanID", 16),
        "parentSpanId": _id(parent, "spanID", 16) if parent else _id(span, "parentSpanID", 16),
        "flags": REMOTE_PARENT * (said.get("span.kind") in _ENTRIES),
        "name": span.get("operationName"),
        "startTimeUnixNano": start_ns,
        "endTimeUnixNano": start_ns + span.count("duration") * 1000,
        "attributes": [_attribute(tag) for tag in tags.values()],
        "events": [_event(log) for log in span.children("logs")],
        "status": {"code": 2, "message": said.get("otel.status_description")} if has_failed else {},
        "droppedAttributesCount": sum(tags[name].count("value") for name in _DROPPED if name in tags),
    }


def _id(holder: Fields, name: str, digits: int) -> str:
    """Jaeger leaves out an id's leading zeros."""
    return str(holder.get(name) or "").zfill(digits)


def _event(log: Fields) -> dict[str, Any]:
    fields = {field.text("key"): field for field in log.children("fields")}
    name = fields.pop("event", None)
    attributes = list(map(_attribute, fields.values()))
    return {"name": name and name.get("value"), "timeUnixNano": log.count("timestamp") * 1000, "attributes": attributes}


def _attribute(tag: Fields) -> dict[str, Any]:
    value, kind = tag.get("value"), tag.text("type").lower()
    if kind == "bool" or isinstance(value, bool):
        return {"key": tag.get("key"), "value": {"boolValue": value in (True, "true")}}
    by_value = "intValue" if type(value) is int else "doubleValue" if type(value) is float else "stringValue"
    return {"key": tag.get("key"), "value": {_VALUES.get(kind, by_value): value}}
