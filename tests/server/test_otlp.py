import gzip
import itertools
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from google.rpc.status_pb2 import Status

from onrecord import Workspace
from onrecord.domain.errors import StoreUnavailable
from onrecord.domain.executions import WorkflowExecution
from onrecord.intake import staged_spans, trace_records
from onrecord.intake.staged_spans import count_staged, erase_staged, stage, traces_about
from onrecord.readers.traces import gaps, spans_from_protobuf
from onrecord.readers.traces.parcels import by_trace
from onrecord.server import otlp
from onrecord.store.tables import contents
from onrecord.store.tables import intake as tables
from tests.readers.traces.kit import CALL, CHAT, tokens
from tests.support.apps import newest
from tests.support.kit import all_bytes, cli, finish, spawn, wait_until
from tests.support.otlp import PROTOBUF, as_json, as_protobuf, imported, seal, send, span, traced_call
from tests.support.serving import ServeProcess, finished


@pytest.fixture
def recorder(serving):
    return serving.client("recorder")


def put(workspace, spans):
    stage(workspace.store, by_trace(spans_from_protobuf(as_protobuf(spans))))


def staged(workspace):
    return workspace.store.rows(tables.staged_spans.select())


def test_a_batch_sent_twice_is_one_execution_and_no_token_counts_twice(each_database, workspace, recorder):
    spans = [span(1, None, tokens(20, 10)), span(2, 1, CALL | tokens(7, 3)), span(3, 1, CALL | tokens(13, 7))]
    send(recorder, spans)
    send(recorder, spans)
    seal(workspace)
    events = workspace.list("events")
    send(recorder, spans)
    seal(workspace)
    [listed] = workspace.list("executions")
    execution = workspace.show(listed["id"])
    assert (execution["usage"]["input_tokens"], execution["usage"]["output_tokens"]) == (20, 10)
    assert (len(execution["steps"]), execution["origin"], execution["received"]) == (3, "production", True)
    assert (execution["created_by"], execution["cost_usd"]) == (events[0]["actor"], None)
    assert "recorder" in execution["created_by"]
    assert (workspace.list("events"), staged(workspace)) == (events, [])


def test_a_nul_is_stored_whole_with_one_digest_on_both_databases(postgres, tmp_path):
    spans = traced_call({"note": "a\0b", "onrecord.workflow": "x\0y", "onrecord.subject": "C\0"})
    digests = set()
    for url in (None, postgres.new_database()):
        with Workspace(database_url=url) as workspace:
            put(workspace, spans)
            seal(workspace)
            trace = newest(workspace, subject="C\0")["trace"]
            assert trace["spans"][0]["attributes"]["note"] == "a\0b"
            digests.add(trace["digest"])
    assert len(digests) == 1


def test_absent_or_cut_content_is_kept_and_says_what_it_lacks(each_database, workspace):
    cut = CALL | {"gen_ai.input.messages": CALL["gen_ai.input.messages"][:-20]}
    for number, (attributes, lacks) in enumerate([(CHAT, gaps.CONTENT_ABSENT), (cut, gaps.CUT_SHORT)], 1):
        execution = imported(workspace, [span(1, None, attributes, number)])
        assert (execution["replayable"], lacks in execution["lacking"]) == (False, True)
        assert execution["trace"]["spans"][0]["attributes"] == attributes
        replay = workspace.replay(execution["id"], reason="test")
        assert (replay["result"], lacks in replay["explanation"]) == ("not_replayable", True)


def test_the_order_of_arrival_changes_nothing(tmp_path):
    spans, seen = [*traced_call(), span(3, 1, {"gen_ai.operation.name": "execute_tool"})], []
    for number, order in enumerate(itertools.permutations(spans)):
        with Workspace(tenant=f"t{number}") as workspace:
            for one in order:
                put(workspace, [one])
            seal(workspace)
            own = ("id", "tenant", "created_at", "setup_id", "config_hash")
            seen.append({key: value for key, value in newest(workspace).items() if key not in own})
    assert seen == [seen[0]] * 6


def test_a_trace_waits_for_its_root_and_says_so_if_none_comes(each_database, workspace):
    put(workspace, traced_call()[1:])
    put(workspace, traced_call(trace=2))
    assert not seal(workspace, 0)
    assert seal(workspace, staged_spans.SETTLE_S) == {"created": 1}
    assert seal(workspace, staged_spans.ROOTLESS_S) == {"created": 1}
    assert newest(workspace)["lacking"] == [gaps.NO_ROOT]


def test_a_late_span_is_an_amendment_and_the_execution_stands(each_database, workspace):
    before = imported(workspace, traced_call())
    record = workspace.store.get(WorkflowExecution, before["id"])
    for _ in range(2):
        put(workspace, [*traced_call(), span(3, 1, {"onrecord.subject": "C-2"})][1:])
        seal(workspace)
    after = workspace.show(before["id"])
    [amendment] = after["amendments"]
    assert (amendment["execution_id"], amendment["subjects"]) == (before["id"], ["C-1", "C-2"])
    assert [one["name"] for one in amendment["spans"]] == ["span 3"]
    assert (after | {"amendments": []}, workspace.store.get(WorkflowExecution, before["id"])) == (before, record)
    assert [[one["id"] for one in workspace.list("executions", subject=name)] for name in ("C-1", "C-2", "C")] == [
        [before["id"]],
        [before["id"]],
        [],
    ]


def test_a_late_span_brings_nothing_erased_back(each_database, workspace):
    sealed = imported(workspace, traced_call({"note": "Ann Example"}))
    put(workspace, traced_call({"note": "Ann Example"}, trace=2))
    put(workspace, [span(9, 1)])
    put(workspace, traced_call({"onrecord.subject": "C-2"}, trace=3))
    theirs = traces_about(workspace.store, "C-1")
    assert (count_staged(workspace.store, theirs), traces_about(workspace.store, "C")) == (3, set())
    with workspace.store.database.writing() as connection:
        erase_staged(connection, workspace.store, theirs)
        connection.execute(contents.update().where(contents.c.owner == sealed["id"]).values(salt=None, data=None))
    for trace in (1, 2):
        put(workspace, [span(5, None, {"note": "Ann Example"}, trace)])
    assert seal(workspace) == {"erased": 2, "created": 1}
    kept = b"".join(piece.content.data or b"" for piece in workspace.store.scan())
    assert (b"Ann Example" in kept, staged(workspace)) == (False, [])


def test_erasing_a_subject_that_came_late_takes_the_whole_trace(workspace):
    late = [span(4, 1, {"onrecord.subject": "C-9", "note": "Ann Example"})]
    for spans in (traced_call({"note": "Ann Example"}), late):
        imported(workspace, spans)
    put(workspace, [span(5, 1, {"note": "Ann Example"})])
    workspace.erase(subject="C-9", reason="test", confirm=True)
    assert staged(workspace) == []
    assert imported(workspace, late)["amendments"][0]["erased"]
    assert (b"Ann Example" in all_bytes(workspace.home), cli("verify").code) == (False, 0)


def test_a_trace_that_the_store_refuses_holds_up_no_other(workspace):
    put(workspace, [one for trace in (1, 2, 3) for one in traced_call(trace=trace)])
    with workspace.store.database.writing() as connection:
        connection.exec_driver_sql(
            f"CREATE TRIGGER broken BEFORE INSERT ON traces WHEN NEW.trace_id = '{1:032x}' BEGIN SELECT json('{{'); END"
        )
    with pytest.raises(StoreUnavailable):
        seal(workspace)
    assert (len(workspace.list("executions")), len(staged(workspace))) == (2, 1)


def test_several_servers_seal_each_trace_once(each_database, workspace):
    put(workspace, [one for trace in range(1, 151) for one in traced_call(trace=trace)])

    def another_server(_):
        with Workspace() as own:
            seal(own)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(another_server, range(3)))
    assert sorted(int(one["trace_id"], 16) for one in workspace.list("executions")) == list(range(1, 151))


def test_spans_that_cannot_be_read_are_still_kept(workspace, monkeypatch):
    interpret = trace_records.interpret
    monkeypatch.setattr(
        trace_records, "interpret", lambda spans, *logs, **own: 1 / 0 if logs else interpret(spans, **own)
    )
    execution = imported(workspace, traced_call())
    assert (execution["lacking"], execution["subjects"]) == ([gaps.UNREADABLE], ["C-1"])
    assert len(execution["trace"]["spans"]) == 2


def test_json_gzip_and_logs_are_taken_and_tenants_kept_apart(workspace, serving, recorder):
    [root] = spans = [span(1, None, {"authorization": "Bearer sk-live-4f9Qx81LmZ7w"})]
    score = span(1, None, {"gen_ai.evaluation.name": "polite", "gen_ai.evaluation.score.value": 0.5})
    record = {"traceId": root["traceId"], "attributes": score["attributes"]}
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [record, {"body": {"stringValue": "no trace"}}]}]}]}
    assert recorder.post("/v1/logs", json=logs).json() == {}
    headers = {"Content-Type": "application/json; charset=utf-8", "Content-Encoding": "gzip"}
    body = gzip.compress(json.dumps(as_json(spans)).encode())
    assert recorder.post("/v1/traces", content=body, headers=headers).json() == {}
    send(serving.client("recorder", "other"), [span(2, 1)])
    assert b"4f9Qx81LmZ7w" not in all_bytes(workspace.home)
    assert seal(workspace) == {"created": 1}
    execution = newest(workspace)
    assert (execution["imported_scores"][0]["value"], execution["scores"], len(execution["steps"])) == (0.5, {}, 1)


def test_errors_are_a_status_in_the_requests_encoding(serving, recorder):
    broken = recorder.post("/v1/traces", content=b"\xff\xff", headers=PROTOBUF)
    assert (broken.status_code, broken.headers["content-type"]) == (400, "application/x-protobuf")
    assert "ExportTraceServiceRequest" in Status.FromString(broken.content).message
    wrong = recorder.post("/v1/traces", json=as_json([span(1) | {"spanId": 5}]))
    assert (wrong.status_code, wrong.json()["code"], "spanId" in wrong.json()["message"]) == (400, 3, True)
    assert recorder.post("/v1/traces", content="x", headers={"Content-Type": "text/plain"}).status_code == 415
    statuses = [serving.client(role).post("/v1/traces", json={}).status_code for role in (None, "viewer", "recorder")]
    assert statuses == [401, 403, 200]


def test_a_busy_store_answers_503_and_sending_again_is_harmless(workspace, recorder, monkeypatch):
    send(recorder, [])
    with closing(sqlite3.connect(workspace.home / "onrecord.db")) as other, monkeypatch.context() as patch:
        patch.setattr(otlp, "BUSY_AFTER_S", 0.1)
        other.execute("BEGIN IMMEDIATE")
        busy = recorder.post("/v1/traces", content=as_protobuf(traced_call()), headers=PROTOBUF)
    assert (busy.status_code, busy.headers["Retry-After"], Status.FromString(busy.content).code) == (503, "1", 14)
    send(recorder, traced_call())
    seal(workspace)
    assert len(newest(workspace)["trace"]["spans"]) == 2


def test_all_of_5000_acknowledged_spans_outlive_a_kill(each_database, workspace):
    spans = [span(n, 1 if n > 1 else None, {"onrecord.n": n}, trace) for trace in range(1, 251) for n in range(1, 21)]
    with ServeProcess() as first:
        client = first.client("recorder")
        for start in range(0, 5000, 512):
            send(client, spans[start : start + 512])
        first.kill()
    with ServeProcess():
        wait_until(lambda: not staged(workspace))
    executions = [workspace.show(one["id"]) for one in workspace.list("executions")]
    parts = [part for one in executions for part in (one["trace"], *one["amendments"])]
    kept = [(one["trace_id"], one["span_id"]) for part in parts for one in part["spans"]]
    assert (len(executions), len(kept), len(set(kept))) == (250, 5000, 5000)


APPLICATION = """
import sys
from openai import OpenAI
from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

spans, logs = TracerProvider(), LoggerProvider()
spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
trace.set_tracer_provider(spans)
_logs.set_logger_provider(logs)
OpenAIInstrumentor().instrument()

with trace.get_tracer("claims").start_as_current_span("decide", attributes={"onrecord.subject": "C-7"}):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Is C-7 covered?"}]
    OpenAI(base_url=sys.argv[1], api_key="app").chat.completions.create(model="m", messages=messages, temperature=0)
"""


def test_an_instrumented_application_is_recorded_found_and_replayed(workspace, serving, server, monkeypatch):
    server.script = lambda request: "deny"
    Path("traced.py").write_text(APPLICATION)
    settings = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": serving.url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{serving.token('recorder')}",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
    }
    ran = finish(spawn(server.url, program=["traced.py"], **settings))
    assert ran.code == 0, ran.err
    editor = serving.client("editor")
    [execution] = wait_until(lambda: editor.get("/api/v1/executions?subject=C-7").json()["items"])
    assert (execution["workflow"], execution["output"], execution["lacking"]) == ("decide", "deny", [])

    monkeypatch.setenv("CLAIMS_KEY", "operator-key-1")
    add = ["--provider", "openai", "--model", "m", "--base-url", server.url, "--api-key-env", "CLAIMS_KEY"]
    assert cli("connection", "add", "claims", *add).code == 0
    workspace.evaluate(execution["id"], evaluator={"type": "regex", "pattern": "deny"})
    replay = finished(
        editor, editor.post("/api/v1/replays", json={"source_execution_id": execution["id"], "reason": "test"})
    )
    assert replay["result"] == "reproduced", replay["explanation"]
    then, now = server.requests
    assert (now.body, now.headers["Authorization"]) == (then.body, "Bearer operator-key-1")


@pytest.mark.parametrize("password", ["Tr0ub4dor-xx91", "Tr0ub\\4dor/xx91"])
def test_a_password_among_a_tools_arguments_is_stored_nowhere(workspace, password):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "login"}
    tool["gen_ai.tool.call.arguments"] = json.dumps({"user": "ann", "password": password})
    spans = [*traced_call(root={"output.value": f"Signed in with {password}."}), span(3, 1, tool)]
    assert imported(workspace, spans)["steps"][-1]["request"] == {"user": "ann", "password": "[secret removed]"}
    assert imported(workspace, spans)["output"] == "Signed in with [secret removed]."
    assert b"4dor" not in all_bytes(workspace.home)
