import json
from pathlib import Path

import pytest

from onrecord.domain.errors import BadInput
from onrecord.readers.traces import interpret, read_trace_file
from onrecord.readers.traces.parcels import Parcel
from tests.readers.traces.kit import CALL, MARCH_NS, QUESTION, tokens

TYPES = {str: "string", int: "int64", float: "float64", bool: "bool"}
TRACE = "a" * 31  # without its leading zero


def tags(values):
    return [{"key": key, "type": TYPES[type(value)], "value": value} for key, value in values.items()]


def span(span_id, values, *references, **more):
    fields = {"traceID": TRACE, "spanID": span_id, "operationName": f"span {span_id}", "processID": "p1", "flags": 1}
    return (
        fields
        | {"startTime": MARCH_NS // 1000, "duration": 1500, "tags": tags(values), "references": references}
        | more
    )


def child_of(span_id, trace=TRACE, kind="CHILD_OF"):
    return {"refType": kind, "traceID": trace, "spanID": span_id}


def read(*spans, wrapped=True):
    trace = {"traceID": TRACE, "spans": spans, "warnings": None}
    trace["processes"] = {"p1": {"serviceName": "claims", "tags": tags({"host.name": "a"})}}
    Path("t.json").write_text(json.dumps({"data": [trace], "total": 0, "errors": None} if wrapped else trace))
    return read_trace_file(Path("t.json"))[0]


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_download_gives_the_trace_that_was_sent(wrapped):
    asked = CALL | tokens(60, 40) | {"gen_ai.request.temperature": 0.5, "gen_ai.request.stop_sequences": '["X"]'}
    link = child_of("9", "b" * 32, "FOLLOWS_FROM")
    spans = read(
        span("1", {"onrecord.subject": "007"}, link, logs=None), span("2", asked, child_of("1")), wrapped=wrapped
    )
    trace = interpret(spans)
    assert (trace.trace_id, trace.subjects, trace.output, trace.lacking) == ("0" + TRACE, ["007"], "Paris", [])
    assert (trace.started_at, trace.latency_ms, trace.usage.input_tokens) == ("2026-03-01T21:20:00.000000Z", 1.5, 60)
    assert trace.steps[1].request == {"model": "m", "messages": QUESTION, "temperature": 0.5, "stop": ["X"]}
    assert (spans[0].parent_id, spans[0].resource) == (None, {"service.name": "claims", "host.name": "a"})


def test_an_error_and_its_event_are_read_and_a_secret_is_not():
    logs = [{"timestamp": 1, "fields": tags({"event": "exception", "exception.message": "broke"})}]
    spans = read(span("1", {"error": True, "http.request.header.authorization": "Bearer 4f9Qx81LmZ7w"}, logs=logs))
    assert (interpret(spans).error, "4f9Qx81" in str(spans)) == ("broke", False)


@pytest.mark.parametrize(("kind", "has_root"), [("server", True), ("internal", False)])
def test_a_servers_span_is_a_root_though_its_caller_is_not_in_the_file(kind, has_root):
    assert Parcel(read(span("2", {"span.kind": kind}, child_of("1")))).has_root == has_root


def test_a_bad_field_is_refused_with_its_place():
    with pytest.raises(BadInput, match=r"data\[0\].spans\[0\].startTime must be an integer"):
        read(span("1", {}, startTime="noon"))
