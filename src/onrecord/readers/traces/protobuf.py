"""OTLP export requests in protobuf. They give what their JSON form gives, without the cost of making that."""

from collections.abc import Iterable, Iterator
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB
from onrecord.extras import missing_extra
from onrecord.readers.traces.otlp import numbered_logs
from onrecord.readers.traces.otlp_fields import bytes_value, double_value, is_too_long
from onrecord.readers.traces.scrubbing import without_secrets
from onrecord.readers.traces.spans import Attributes, LogEvent, Span, SpanEvent, Status

_STATUSES: dict[int, Status] = {1: "ok", 2: "error"}
_TOO_LONG = f"A value must be {MAX_VALUE_BYTES // MIB} MiB at most, which is the limit."


def spans_from_protobuf(body: bytes) -> list[Span]:
    spans = []
    for batch in _parse(body, logs=False).resource_spans:
        resource = _attributes(batch.resource.attributes)
        spans += [_span(span, resource) for scope in batch.scope_spans for span in scope.spans]
    return spans


def logs_from_protobuf(body: bytes) -> list[LogEvent]:
    batches = _parse(body, logs=True).resource_logs
    return numbered_logs(_events(each for batch in batches for scope in batch.scope_logs for each in scope.log_records))


def _parse(body: bytes, *, logs: bool) -> Any:
    try:
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    except ImportError:
        raise missing_extra("server", "OTLP in protobuf") from None
    request = ExportLogsServiceRequest() if logs else ExportTraceServiceRequest()
    try:
        request.ParseFromString(body)  # it refuses nesting well short of our own limit
    except (DecodeError, ValueError, RecursionError):
        raise BadInput(f"The body is not an OTLP {type(request).__name__} in protobuf.") from None
    return request


def _span(span: Any, resource: Attributes) -> Span:
    trace_id, span_id = _id(span.trace_id, 16, "trace_id"), _id(span.span_id, 8, "span_id")
    if not trace_id or not span_id:
        raise BadInput("A span's trace_id and span_id must be present and not all zeros.")
    return Span(
        trace_id=trace_id,
        span_id=span_id,
        parent_id=_id(span.parent_span_id, 8, "parent_span_id"),
        name=_text(span.name),
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        attributes=_attributes(span.attributes),
        resource=resource,
        events=tuple(
            SpanEvent(_text(one.name), one.time_unix_nano, _attributes(one.attributes)) for one in span.events
        ),
        status=_STATUSES.get(span.status.code, "unset"),
        status_message=_text(span.status.message),
        dropped=sum(one.dropped_attributes_count for one in (span, *span.events)) + span.dropped_events_count,
    )


def _events(records: Iterable[Any]) -> Iterator[LogEvent]:
    for record in records:
        if trace_id := _id(record.trace_id, 16, "trace_id"):
            attributes = _attributes(record.attributes)
            name = _text(record.event_name) or str(attributes.get("event.name") or "")
            span_id, time_ns = (
                _id(record.span_id, 8, "span_id"),
                record.time_unix_nano or record.observed_time_unix_nano,
            )
            body, dropped = _value(record.body), record.dropped_attributes_count
            yield LogEvent(trace_id, span_id, name, time_ns, body, attributes, dropped=dropped)


def _id(data: bytes, size: int, name: str) -> str | None:
    if len(data) not in (0, size):
        raise BadInput(f"A {name} must be {size} bytes.")
    return data.hex() if any(data) else None


def _text(text: str, label: str = "") -> str:
    if is_too_long(text):
        raise BadInput(_TOO_LONG)
    return without_secrets(text, label)


def _attributes(pairs: Iterable[Any]) -> Attributes:
    return {(key := _text(pair.key)): _value(pair.value, key) for pair in pairs}


def _value(value: Any, label: str = "") -> Any:
    match kind := value.WhichOneof("value"):
        case "string_value":
            return _text(value.string_value, label)
        case "int_value" | "bool_value":
            return getattr(value, kind)
        case "double_value":
            return double_value(value.double_value)
        case "array_value":
            return [_value(item, label) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            if len(data := value.bytes_value) > MAX_VALUE_BYTES:
                raise BadInput(_TOO_LONG)
            return bytes_value(data)
    return None
