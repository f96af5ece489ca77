"""`onrecord serve` as a process."""

import importlib.util
import json
import socket

from tests.server.world import API, definition
from tests.support import kit
from tests.support.apps import load_app, newest, register_model
from tests.support.kit import cli, finish, saved, spawn
from tests.support.serving import ServeProcess, finished


def test_it_logs_no_content_or_secret_and_stops_cleanly_with_a_stream_open(workspace, server):
    register_model(workspace, server)
    with ServeProcess() as served:
        assert served.link.startswith(f"{served.url}/sign-in?code=")
        editor = served.client("editor")
        served.client(None).get(served.link)
        rows = [{"question": "Mrs-Private q1", "expected": "a1", "subject": "Mrs-Private"}]
        finished(editor, editor.post(f"{API}/experiments?run=true", json=definition(dataset={"rows": rows})))
        for path in ("executions?subject=Mrs-Private", "executions/Mrs-Private", "Mrs-Private"):
            last = editor.get(f"{API}/{path}")
        with editor.stream("GET", f"{API}/events/stream") as stream:
            assert served.stop() == 0
            assert b"experiment.completed" in stream.read()  # it was ended, not cut off
        assert served.process.stdout.read() == b""
        lines = [json.loads(line) for line in served.log.splitlines()]
        assert {line["level"] for line in lines} == {"info"}
        [line] = [line for line in lines if line.get("request_id") == last.headers["X-Request-Id"]]
        assert (line["status"], line["tenant"]) == (404, "default")
        assert not [one for one in ("Private", served.token("editor"), served.link[-64:]) if one in served.log]


def test_what_a_replayed_workflow_prints_stays_out_of_the_log(workspace):
    load_app("""
        @onrecord.workflow(decision="verdict")
        def decide(name):
            print(name, flush=True)
            return {"verdict": "deny"}
    """).decide("Mrs-Private")
    with ServeProcess() as served:
        editor, asked = served.client("editor"), {"source_execution_id": newest(workspace)["id"], "reason": "why"}
        assert finished(editor, editor.post(f"{API}/replays", json=asked))["result"] == "reproduced"
        assert ("job started" in served.log, "Private" in served.log) == (True, False)


def test_two_runs_and_a_server_share_one_new_sqlite_file(server):
    file = saved(kit.definition(server, 60))
    runs = [spawn("run", file, "--json") for _ in range(2)]
    with ServeProcess() as served:
        editor = served.client("editor")
        theirs = finished(editor, editor.post(f"{API}/experiments?run=true", json=kit.from_columns({"a": [1] * 60})))
        ended = [finish(run) for run in runs]
        assert [one.json["status"] for one in ended] + [theirs["status"]] == ["COMPLETED"] * 3
        assert len(editor.get(f"{API}/executions?limit=1000").json()["items"]) == 180
        assert "locked" not in served.log + "".join(one.err for one in ended)


def test_a_taken_port_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = cli("serve", "--port", taken.getsockname()[1])
    assert (refused.code, "--port" in refused.err) == (2, True)


def test_a_missing_extra_gives_the_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    refused = cli("serve")
    assert (refused.code, "Run: pip install" in refused.err, "[server]" in refused.err) == (2, True, True)
