"""OTLP export requests in protobuf. They give what their JSON form gives, without the cost of making that.

Each span and log record is parsed by itself, since the library refuses a whole message for one text that is not UTF-8.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB
from onrecord.extras import missing_extra
from onrecord.readers.traces.otlp import numbered_logs
from onrecord.readers.traces.otlp_fields import bytes_value, double_value, is_too_long
from onrecord.readers.traces.rejections import Rejections, reject
from onrecord.readers.traces.scrubbing import without_secrets
from onrecord.readers.traces.spans import REMOTE_PARENT, Attributes, LogEvent, Span, SpanEvent, Status

_STATUSES: dict[int, Status] = {1: "ok", 2: "error"}
_TOO_LONG = f"A value must be {MAX_VALUE_BYTES // MIB} MiB at most, which is the limit."
# The numbers of fields. Traces and logs are laid out alike: a request holds batches, they scopes, and those the items.
_BATCHES, _RESOURCE, _SCOPES, _ITEMS, _SPANS_TRACE, _RECORDS_TRACE = 1, 1, 2, 2, 1, 9
_LENGTH_DELIMITED = 2


@dataclass(frozen=True)
class _Batch:
    """A resource and its spans or log records, all still unparsed."""

    resource: bytes
    items: list[bytes]


def spans_from_protobuf(body: bytes, rejections: Rejections | None = None) -> list[Span]:
    batches, spans = _batches(body, "ExportTraceServiceRequest"), []
    from opentelemetry.proto.resource.v1.resource_pb2 import Resource
    from opentelemetry.proto.trace.v1.trace_pb2 import Span as SpanMessage

    for batch in batches:
        try:
            resource = _attributes(_parse(Resource, batch.resource).attributes)
        except BadInput as error:
            for item in batch.items:
                reject(rejections, error, _trace_of(item, _SPANS_TRACE))
            continue
        for item in batch.items:
            try:
                spans.append(_span(_parse(SpanMessage, item), resource))
            except BadInput as error:
                reject(rejections, error, _trace_of(item, _SPANS_TRACE))
    return spans


def logs_from_protobuf(body: bytes, rejections: Rejections | None = None) -> list[LogEvent]:
    batches, events = _batches(body, "ExportLogsServiceRequest"), []
    from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

    for item in (item for batch in batches for item in batch.items):
        try:
            if trace_id := _id((record := _parse(LogRecord, item)).trace_id, 16, "trace_id"):
                events.append(_event(record, trace_id))
        except BadInput as error:
            reject(rejections, error, _trace_of(item, _RECORDS_TRACE))
    return numbered_logs(events)


def _batches(body: bytes, name: str) -> list[_Batch]:
    """Splits a request, and is the first to need the packages, so it says if they are missing."""
    try:
        import_module("google.protobuf.message")
        import_module("opentelemetry.proto")
    except ImportError:
        raise missing_extra("server", "OTLP in protobuf") from None
    try:
        return [
            _Batch(
                b"".join(_fields(batch, _RESOURCE)),  # joined messages merge, as a field that is repeated does
                [item for scope in _fields(batch, _SCOPES) for item in _fields(scope, _ITEMS)],
            )
            for batch in _fields(body, _BATCHES)
        ]
    except BadInput:
        raise BadInput(f"The body is not an OTLP {name} in protobuf.") from None


def _fields(message: bytes, number: int) -> list[bytes]:
    """Gives the bytes of each field with this number, without looking inside them."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.unknown_fields import UnknownFieldSet

    found: Any = UnknownFieldSet(_parse(Empty, message))
    return [one.data for one in found if (one.field_number, one.wire_type) == (number, _LENGTH_DELIMITED)]


def _parse(kind: Any, data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return kind.FromString(data)  # it refuses nesting well short of our own limit
    except (DecodeError, ValueError, RecursionError):
        raise BadInput(
            f"A {kind.__name__} is not valid protobuf. Its text must be UTF-8, and its values not nested deeply."
        ) from None


def _trace_of(item: bytes, number: int) -> str | None:
    with suppress(BadInput, IndexError):
        return _id(_fields(item, number)[-1], 16, "trace_id")
    return None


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
        has_remote_parent=bool(span.flags & REMOTE_PARENT),
    )


def _event(record: Any, trace_id: str) -> LogEvent:
    span_id, attributes = _id(record.span_id, 8, "span_id"), _attributes(record.attributes)
    time_ns = record.time_unix_nano or record.observed_time_unix_nano
    name = _text(record.event_name) or str(attributes.get("event.name") or "")
    body, dropped = _value(record.body), record.dropped_attributes_count
    return LogEvent(trace_id, span_id, name, time_ns, body, attributes, dropped=dropped)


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
