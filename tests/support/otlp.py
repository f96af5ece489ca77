"""OTLP requests for tests, and sealing without the wait."""

import base64
import json
import time

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from onrecord.intake.sealing_traces import seal_due
from tests.readers.traces.kit import CALL, MARCH_NS

PROTOBUF = {"Content-Type": "application/x-protobuf"}
_KINDS = {str: "stringValue", int: "intValue", float: "doubleValue"}


def span(number, parent=None, attributes=None, trace=1):
    """A higher number starts later and ends sooner."""
    return {
        "traceId": base64.b64encode(trace.to_bytes(16)).decode(),
        "spanId": base64.b64encode(number.to_bytes(8)).decode(),
        "parentSpanId": base64.b64encode(parent.to_bytes(8)).decode() if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(MARCH_NS + number * 10**6),
        "endTimeUnixNano": str(MARCH_NS + 10**10 - number * 10**6),
        "attributes": [{"key": key, "value": {_KINDS[type(one)]: one}} for key, one in (attributes or {}).items()],
    }


def traced_call(root=None, call=None, trace=1):
    """A root about C-1, and under it a whole call that the model `m` answered with Paris."""
    return [span(1, None, {"onrecord.subject": "C-1"} | (root or {}), trace), span(2, 1, CALL | (call or {}), trace)]


def as_json(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def as_protobuf(spans):
    return ParseDict(as_json(spans), ExportTraceServiceRequest()).SerializeToString()


def send(client, spans):
    response = client.post("/v1/traces", content=as_protobuf(spans), headers=PROTOBUF)
    assert (response.status_code, response.content) == (200, b"")


def seal(workspace, after_s=10):
    return seal_due(workspace.store.database, time.time() + after_s)


def imported(workspace, spans):
    """The execution that the first trace became."""
    path = workspace.home.parent / "traces.json"
    path.write_text(json.dumps(as_json(spans)))
    return workspace.show(workspace.import_traces(path)["traces"][0]["execution_id"])
