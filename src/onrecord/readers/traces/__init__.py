"""OpenTelemetry traces coming in: OTLP becomes spans and log events, and those become one `Trace`."""

from onrecord.readers.traces.files import read_trace_file
from onrecord.readers.traces.otlp import logs_from_json, spans_from_json
from onrecord.readers.traces.protobuf import logs_from_protobuf, spans_from_protobuf
from onrecord.readers.traces.rejections import Rejections
from onrecord.readers.traces.scores import ImportedScore
from onrecord.readers.traces.spans import LogEvent, Span, SpanEvent
from onrecord.readers.traces.trace import Trace, interpret

__all__ = [
    "ImportedScore",
    "LogEvent",
    "Rejections",
    "Span",
    "SpanEvent",
    "Trace",
    "interpret",
    "logs_from_json",
    "logs_from_protobuf",
    "read_trace_file",
    "spans_from_json",
    "spans_from_protobuf",
]
