"""OTLP export requests in protobuf. They go by way of their JSON form, so that both read the same."""

from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.readers.traces.otlp import logs_in, spans_in
from onrecord.readers.traces.spans import LogEvent, Span


def spans_from_protobuf(body: bytes) -> list[Span]:
    return spans_in(_as_json(body, logs=False))


def logs_from_protobuf(body: bytes) -> list[LogEvent]:
    return logs_in(_as_json(body, logs=True))


def _as_json(body: bytes, *, logs: bool) -> dict[str, Any]:
    try:
        from google.protobuf.json_format import MessageToDict
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    except ImportError:
        raise BadInput("OTLP in protobuf needs onrecord[server]. Install it, or use OTLP JSON.") from None
    request = ExportLogsServiceRequest() if logs else ExportTraceServiceRequest()
    try:
        request.ParseFromString(body)
        return MessageToDict(request)
    except (DecodeError, ValueError, RecursionError):
        raise BadInput(f"The body is not an OTLP {type(request).__name__} in protobuf.") from None
