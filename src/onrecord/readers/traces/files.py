"""Files of OTLP JSON, or of Jaeger's: one request, an array of them, or one on each line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_DATASET_BYTES
from onrecord.readers.traces.jaeger import as_otlp, is_from_jaeger
from onrecord.readers.traces.otlp import json_errors, logs_in, spans_in
from onrecord.readers.traces.spans import LogEvent, Span

_NOT_SPACE = re.compile(r"\S")
_LISTS = {"resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs"}
_ENVELOPES = ("trace", "result")  # as the query APIs of Tempo and Jaeger wrap a request


def read_trace_file(path: Path) -> tuple[list[Span], list[LogEvent]]:
    """Returns all that the file holds, of however many traces."""
    spans: list[Span] = []
    logs: list[LogEvent] = []
    place = str(path)
    try:
        if path.stat().st_size > MAX_DATASET_BYTES:
            raise BadInput(f"The file is over {MAX_DATASET_BYTES >> 30} GiB, which is the limit. Split it.")
        with json_errors():
            for line, request in _requests(path.read_text("utf-8-sig")):
                place = f"{path}, from line {line}"
                request = _unwrapped(request)
                spans += spans_in(request)
                logs += logs_in(request)
                place = str(path)
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    if not spans and not logs:
        raise BadInput(f"{path} holds no spans.")
    return spans, logs


def _requests(text: str) -> Iterator[tuple[int, Any]]:
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        value, end = decoder.raw_decode(text, start)
        yield from ((line, request) for request in (value if isinstance(value, list) else [value]))


def _unwrapped(value: Any) -> Any:
    if is_from_jaeger(value):
        return as_otlp(value)
    if isinstance(value, dict):
        for request in (value, *map(value.get, _ENVELOPES)):
            if isinstance(request, dict) and (_LISTS & request.keys() or not request):
                return request
    raise BadInput(
        "This is not OTLP JSON, with `resourceSpans`, `batches` or `resourceLogs`, nor Jaeger's, with traces in `data`."
    )
