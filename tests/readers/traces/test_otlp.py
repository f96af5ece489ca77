import base64
import copy
import json
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_NESTING, MAX_VALUE_BYTES
from onrecord.domain.values import decode, encode
from onrecord.readers.traces import (
    LogEvent,
    Span,
    SpanEvent,
    interpret,
    logs_from_json,
    logs_from_protobuf,
    read_trace_file,
    spans_from_json,
    spans_from_protobuf,
)

TRACE, SPAN = "fb" * 16, "cd" * 8
VALUES = {
    "text": ({"stringValue": "a\0b"}, "a\0b"),
    "empty": ({"stringValue": ""}, ""),
    "big": ({"intValue": "9007199254740993"}, 9007199254740993),
    "zero": ({"doubleValue": 0}, 0.0),
    "no": ({"boolValue": False}, False),
    "nan": ({"doubleValue": "NaN"}, {"doubleValue": "NaN"}),
    "low": ({"doubleValue": "-Infinity"}, {"doubleValue": "-Infinity"}),
    "bytes": ({"bytesValue": "AP8="}, {"bytesValue": "AP8="}),
    "list": ({"arrayValue": {"values": [{"intValue": 1}, {}]}}, [1, None]),
    "map": ({"kvlistValue": {"values": [{"key": "a", "value": {"arrayValue": {}}}]}}, {"a": []}),
}
EXPECTED = Span(
    TRACE, SPAN, None, "decide", 2**60 + 1, 2**60 + 9, {key: value for key, (_, value) in VALUES.items()},
    {"service.name": "claims"}, (SpanEvent("exception", 5),), "error", "broke", 2,
)  # fmt: skip


def pairs(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


def request(**changes):
    span = {
        "traceId": TRACE.upper(),
        "spanId": SPAN,
        "parentSpanId": "",
        "name": "decide",
        "startTimeUnixNano": str(2**60 + 1),
        "endTimeUnixNano": 2**60 + 9,
        "attributes": pairs(**{key: value for key, (value, _) in VALUES.items()}),
        "events": [{"name": "exception", "timeUnixNano": "5"}],
        "status": {"code": 2, "message": "broke"},
        "droppedAttributesCount": 2,
    }
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "claims"}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span | changes]}]}]}


def logs_request(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": list(records)}]}]}


def read(message):
    return spans_from_json(json.dumps(message).encode())


def in_base64(hexadecimal):
    return base64.b64encode(bytes.fromhex(hexadecimal)).decode()


IN_BASE64 = {"traceId": in_base64(TRACE), "spanId": in_base64(SPAN)}


def test_json_gives_every_value_and_storing_loses_none():
    assert read(request()) == [EXPECTED]
    [span] = read(request(name="\0\ud83d"))
    assert Span.from_stored(decode(encode(span.stored()))) == span
    assert span.name == "\0\ud83d"


def test_protobuf_gives_the_same_as_json():
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    traces = ParseDict(request(**IN_BASE64), ExportTraceServiceRequest())
    assert spans_from_protobuf(traces.SerializeToString()) == [EXPECTED]
    logs = ParseDict(logs_request(IN_BASE64 | {"eventName": "e", "timeUnixNano": 3}), ExportLogsServiceRequest())
    assert logs_from_protobuf(logs.SerializeToString()) == [LogEvent(TRACE, SPAN, "e", 3)]
    with pytest.raises(BadInput, match="not an OTLP"):
        spans_from_protobuf(traces.SerializeToString()[:-3])


def test_without_the_protobuf_package_json_still_works(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.protobuf.message", None)
    assert read(request()) == [EXPECTED]
    with pytest.raises(BadInput, match="extra `server`"):
        spans_from_protobuf(b"")


def test_log_events_keep_their_order_under_a_coarse_clock():
    record = {"traceId": TRACE, "observedTimeUnixNano": "7", "body": {"stringValue": "\0"}}
    record["attributes"] = [{"key": "event.name", "value": {"stringValue": "e"}}]
    events = logs_from_json(json.dumps(logs_request(record, {"eventName": "of no trace"}, record)).encode())
    assert [(event.name, event.time_ns, event.position) for event in events] == [("e", 7, 0), ("e", 7, 1)]
    assert [LogEvent.from_stored(decode(encode(event.stored()))) for event in events] == events


def test_secrets_are_removed_on_arrival():
    attributes = pairs(
        authorization={"arrayValue": {"values": [{"stringValue": "Bearer Zq81mWx04Lp7"}]}},
        note={"stringValue": f"with sk-{'a1B2' * 8} as the key"},
    )
    assert read(request(attributes=attributes))[0].attributes == {
        "authorization": ["Bearer [secret removed]"],
        "note": "with [secret removed] as the key",
    }


def nested(depth):
    value = {"intValue": 1}
    for _ in range(depth):
        value = {"arrayValue": {"values": [value]}}
    return value


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"traceId": "xyz"}, r"spans\[0\].traceId must be 16 bytes"),
        ({"spanId": "0" * 16}, "spanId must be present"),
        ({"startTimeUnixNano": -1}, "unsigned"),
        ({"endTimeUnixNano": "soon"}, "must be an integer"),
        ({"attributes": {"a": 1}}, "must be an array"),
        ({"attributes": pairs(a=nested(MAX_NESTING + 1))}, "nested more than 100 deep"),
        ({"name": "x" * (MAX_VALUE_BYTES + 1)}, "16 MiB"),
    ],
)
def test_a_bad_span_is_refused_with_its_place(changes, message):
    with pytest.raises(BadInput, match=message):
        read(request(**changes))


def test_a_value_at_the_nesting_limit_can_be_stored():
    [span] = read(request(attributes=pairs(a=nested(MAX_NESTING))))
    assert Span.from_stored(decode(encode(span.stored()))) == span


@pytest.mark.parametrize("body", [b"", b"\xff", b"[]", b"{", b"[" * 100_000, b"9" * 5000], ids=lambda body: body[:4])
def test_a_body_that_is_no_request_is_refused(body):
    for reader in (spans_from_json, logs_from_json):
        with pytest.raises(BadInput):
            reader(body)


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def test_any_field_of_any_type_is_refused_or_can_be_stored():
    message = copy.deepcopy(request())
    for holder, key in list(places(message)):
        original = holder[key]
        for holder[key] in (None, True, -1, 10**400, 1.5, float("nan"), "", "é", [], [1], {}, {"a": 1}):
            with suppress(BadInput):
                for span in read(message):
                    assert Span.from_stored(decode(encode(span.stored()))) == span
                    assert len(interpret([span]).steps) == 1
        holder[key] = original


@given(st.binary(max_size=60))
def test_any_bytes_are_refused_or_read(body):
    with suppress(BadInput):
        assert isinstance(spans_from_protobuf(body), list)


ONE = json.dumps(request())
FILES = {
    "indented": "\ufeff" + json.dumps(request(), indent=2),
    "lines": f"{{}}\r\n\n{ONE}\n",
    "array": f"[{json.dumps(request(**IN_BASE64, status={'code': 'STATUS_CODE_ERROR', 'message': 'broke'}))}]",
    "tempo": ONE.replace("resourceSpans", "batches").replace("scopeSpans", "instrumentationLibrarySpans"),
    "wrapped": f'{{"trace": {ONE}}}',
    "snake case": ONE.replace("resourceSpans", "resource_spans").replace("traceId", "trace_id"),
}


@pytest.mark.parametrize("layout", FILES)
def test_every_layout_of_a_file_gives_the_same_spans(tmp_path, layout):
    (tmp_path / "traces.json").write_text(FILES[layout], encoding="utf-8")
    assert read_trace_file(tmp_path / "traces.json") == ([EXPECTED], [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{ONE}\n{ONE}\n{{oops", "traces.json: The JSON is not valid at line 3"),
        (f"{ONE}\n{json.dumps(request(spanId=5))}", "from line 2: .*spanId must be text"),
        ('{"data": []}', "not OTLP JSON"),
        ("[]", "holds no spans"),
        (None, "cannot be read"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, text, message):
    if text:
        (tmp_path / "traces.json").write_text(text)
    with pytest.raises(BadInput, match=message):
        read_trace_file(tmp_path / "traces.json")
