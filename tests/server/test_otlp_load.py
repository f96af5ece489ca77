"""Sealing does not slow with the backlog, senders wait when it is behind, and a bad span costs only itself."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.protobuf.json_format import ParseDict
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import event

from onrecord.domain.limits import MAX_VALUE_BYTES
from onrecord.intake import backlog
from onrecord.intake.staged_spans import ROOTLESS_S, SETTLE_S, stage
from onrecord.readers.traces import Rejections, gaps, spans_from_json, spans_from_protobuf
from onrecord.readers.traces.parcels import by_trace
from onrecord.server import otlp
from onrecord.store.tables.intake import staged_spans
from onrecord.workspace.service import Service
from tests.readers.traces.kit import CALL
from tests.support.apps import newest
from tests.support.kit import wait_until
from tests.support.otlp import PROTOBUF, as_json, as_protobuf, seal, send, span, traced_call

NOT_UTF_8 = b"caf\xe9!"


@pytest.fixture(autouse=True)
def sealing_by_hand(monkeypatch):
    monkeypatch.setattr(Service, "seal_traces", lambda *_: None)
    monkeypatch.setattr(otlp, "BACKLOG_FRESH_S", 0)
    monkeypatch.setattr(backlog, "MOST_READY_SPANS", 5)


@pytest.fixture
def recorder(serving):
    return serving.client("recorder")


def calls(numbers):
    return [one for trace in numbers for one in traced_call(trace=trace)]


def let_pass(workspace, seconds):
    earlier = {name: staged_spans.c[name] - seconds for name in ("received_at", "root_at")}
    with workspace.store.database.writing() as connection:
        connection.execute(staged_spans.update().values(earlier))


def metric(serving, name, tenant="default", **labels):
    families = text_string_to_metric_families(serving.client("viewer", tenant).get("/metrics").text)
    samples = (one for family in families for one in family.samples if one.name == f"onrecord_{name}")
    return sum(one.value for one in samples if labels.items() <= one.labels.items())


def made_by_the_sdk(*attributes):
    """Gives a trace for each set of attributes: a root about C-0, C-1 and so on, with a child that has them."""
    provider, memory = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    tracer = provider.get_tracer("claims")
    for number, own in enumerate(attributes):
        with tracer.start_as_current_span("decide", attributes={"onrecord.subject": f"C-{number}"}):
            tracer.start_span("call", attributes=CALL).end()
            tracer.start_span("note", attributes=own).end()
    return memory.get_finished_spans()


def exporter_for(serving):
    headers = {"Authorization": f"Bearer {serving.token('recorder')}"}
    return OTLPSpanExporter(f"{serving.url}/v1/traces", headers=headers, timeout=120)


def test_sealing_a_page_reads_no_whole_table_of_spans_or_traces(workspace):
    database, asked = workspace.store.database, []
    stage(workspace.store, by_trace(spans_from_protobuf(as_protobuf(calls(range(1, 65))))))
    event.listen(database.engine, "before_cursor_execute", lambda *given: asked.append(given[2:4]))
    assert seal(workspace) == {"created": 64}
    with database.reading() as connection:
        for_the_page = [one for one in asked if " IN (" in one[0]]
        plans = [connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values).all() for sql, values in for_the_page]
    assert len(plans) >= 3
    assert [step.detail for plan in plans for step in plan if "SCAN" in step.detail] == []


def test_a_long_backlog_is_too_long_only_once_it_is_overdue(each_database, workspace):
    stage(workspace.store, by_trace(spans_from_protobuf(as_protobuf([*calls([1, 2, 3]), span(2, 1, trace=4)]))))
    arrived = workspace.store.rows(staged_spans.select())[0].received_at
    found = [backlog.backlog_of(workspace.store, arrived + after_s) for after_s in (1, SETTLE_S + 1, ROOTLESS_S + 1)]
    assert [(one.spans, one.ready_spans, round(one.overdue_s), one.is_too_long) for one in found] == [
        (7, 6, 0, False),
        (7, 6, 1, False),
        (7, 7, ROOTLESS_S + 1 - SETTLE_S, True),
    ]


def test_senders_wait_while_their_own_backlog_is_too_long(each_database, workspace, serving, recorder):
    send(recorder, calls([1, 2, 3, 4]))
    let_pass(workspace, SETTLE_S + 60)
    refused = recorder.post("/v1/traces", content=as_protobuf(calls([5])), headers=PROTOBUF)
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert "behind" in Status.FromString(refused.content).message
    assert (metric(serving, "intake_backlog_spans"), metric(serving, "intake_lag_seconds") >= 60) == (8, True)
    assert recorder.post("/v1/logs", json={}).status_code == 200
    send(serving.client("recorder", "other"), calls([6]))
    assert metric(serving, "intake_backlog_spans", "other") == 2
    assert seal(workspace) == {"created": 5}
    assert [metric(serving, name) for name in ("intake_backlog_spans", "intake_lag_seconds")] == [0, 0]
    send(recorder, calls([5]))


def test_spans_that_wait_for_their_root_never_keep_it_out(each_database, workspace, recorder):
    send(recorder, [*(span(number, 1) for number in range(2, 12)), *calls([2])])
    let_pass(workspace, ROOTLESS_S / 2)
    assert backlog.backlog_of(workspace.store, time.time()).ready_spans == 2
    send(recorder, [span(1)])


def test_the_official_exporter_waits_and_loses_nothing(workspace, serving, recorder):
    send(recorder, calls([1, 2, 3]))
    let_pass(workspace, SETTLE_S + 60)
    with ThreadPoolExecutor(1) as thread:
        exported = thread.submit(exporter_for(serving).export, made_by_the_sdk({}))
        wait_until(lambda: metric(serving, "http_requests_total", status="503"))
        assert seal(workspace, 0) == {"created": 3}
        assert exported.result() == SpanExportResult.SUCCESS
    assert (seal(workspace), len(newest(workspace, subject="C-0")["steps"])) == ({"created": 1}, 3)


def test_one_oversized_span_from_the_official_exporter_costs_only_itself(each_database, workspace, serving):
    spans = made_by_the_sdk({}, {"document": "x " * MAX_VALUE_BYTES}, {})
    assert exporter_for(serving).export(spans) == SpanExportResult.SUCCESS
    assert (seal(workspace), metric(serving, "intake_rejected_total")) == ({"created": 3}, 1)
    found = [newest(workspace, subject=f"C-{number}") for number in range(3)]
    assert [(len(one["steps"]), one["lacking"]) for one in found] == [(3, []), (2, [gaps.REJECTED]), (3, [])]


@pytest.mark.parametrize(
    ("bad", "reason", "lacking"),
    [
        (span(3, 1) | {"spanId": ""}, "not all zeros", [gaps.REJECTED]),
        (span(3, 1) | {"parentSpanId": "AQ=="}, "8 bytes", [gaps.REJECTED]),
        (span(3, 1) | {"traceId": "AQ=="}, "16 bytes", []),
        (span(3, 1, {"note": "?????"}), "UTF-8", [gaps.REJECTED]),
    ],
    ids=["no id", "a short parent", "a short trace id", "not UTF-8"],
)
def test_a_partial_success_counts_the_bad_spans(workspace, recorder, bad, reason, lacking):
    body = as_protobuf([*[bad] * 200, *traced_call()]).replace(b"?????", NOT_UTF_8)
    answer = recorder.post("/v1/traces", content=body, headers=PROTOBUF)
    partial = ExportTraceServiceResponse.FromString(answer.content).partial_success
    assert (answer.status_code, partial.rejected_spans, reason in partial.error_message) == (200, 200, True)
    seal(workspace)
    assert (len(newest(workspace)["steps"]), newest(workspace)["lacking"]) == (2, lacking)


def test_a_partial_success_in_json_says_where(workspace, recorder):
    answer = recorder.post("/v1/traces", json=as_json([*traced_call(), span(3, 1) | {"name": 5}, "no span"])).json()
    assert answer["partialSuccess"]["rejectedSpans"] == "2"
    assert "spans[2].name must be text" in answer["partialSuccess"]["errorMessage"]
    seal(workspace)
    assert (len(newest(workspace)["steps"]), newest(workspace)["lacking"]) == (2, [gaps.REJECTED])


def test_a_bad_span_that_comes_alone_is_refused_and_its_trace_says_so(workspace, recorder):
    assert recorder.post("/v1/traces", json=as_json([span(3, 1) | {"name": 5}])).status_code == 400
    send(recorder, traced_call())
    seal(workspace)
    execution = newest(workspace)
    assert workspace.replay(execution["id"], reason="test")["result"] == "not_replayable"
    assert execution["lacking"] == [gaps.REJECTED]


def test_a_bad_resource_costs_only_its_own_spans():
    request = as_json(calls([1]))
    resource = {"attributes": [{"key": "host", "value": {"stringValue": "?????"}}]}
    request["resourceSpans"].append(as_json(calls([2]))["resourceSpans"][0] | {"resource": resource})
    bodies = {
        spans_from_json: json.dumps(request).encode().replace(b'"?????"', b"5"),
        spans_from_protobuf: ParseDict(request, ExportTraceServiceRequest())
        .SerializeToString()
        .replace(b"?????", NOT_UTF_8),
    }
    for read, body in bodies.items():
        spans = read(body, rejections := Rejections())
        assert [int(one.trace_id, 16) for one in spans] == [1, 1]
        assert (rejections.count, rejections.trace_ids) == (2, {f"{2:032x}"})


def test_a_bad_log_record_costs_only_itself(workspace, recorder):
    request = logs_service_pb2.ExportLogsServiceRequest()
    records = request.resource_logs.add().scope_logs.add().log_records
    for name in ("?????", "kept"):
        records.add(trace_id=(1).to_bytes(16), event_name=name)
    answer = recorder.post(
        "/v1/logs", content=request.SerializeToString().replace(b"?????", NOT_UTF_8), headers=PROTOBUF
    )
    assert (
        logs_service_pb2.ExportLogsServiceResponse.FromString(answer.content).partial_success.rejected_log_records == 1
    )
    in_json = [{"traceId": f"{1:032x}", "eventName": name} for name in (5, "kept too")]
    answer = recorder.post("/v1/logs", json={"resourceLogs": [{"scopeLogs": [{"logRecords": in_json}]}]})
    assert answer.json()["partialSuccess"]["rejectedLogRecords"] == "1"
    send(recorder, traced_call())
    seal(workspace)
    execution = newest(workspace)
    assert sorted(one["name"] for one in execution["trace"]["logs"]) == ["kept", "kept too"]
    assert execution["lacking"] == [gaps.REJECTED]
