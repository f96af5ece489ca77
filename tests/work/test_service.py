import json
import logging
import threading

import pytest

from onrecord import Workspace
from onrecord.domain.errors import BadInput, Forbidden, NotFound
from onrecord.work.logs import JsonLines
from onrecord.workspace.service import Service
from tests.replays.test_retrying import killed_at
from tests.support.apps import letters, newest, set_world
from tests.support.kit import cli, definition, entries, finish, from_columns, right, saved, spawn, wait_until
from tests.support.model_server import DROP, error
from tests.support.team import calls, ended, job_ended, remote_definition

SERVER = """
import json, sys, time
from onrecord.workspace.service import Service
service = Service()
service.start()
service.workspace("default", "editor").run(json.load(open(sys.argv[1])))
time.sleep(240)
"""


def hang_at(server, count):
    release = threading.Event()
    server.script = lambda request: release.wait(120) and DROP if len(server.requests) == count else right(request)
    return release


def test_long_work_is_queued_and_then_done(each_database, workspace, service, remote, server):
    view = remote.run(remote_definition(workspace, server))
    job = remote.active_job(view["id"])
    assert (view["status"], server.requests) == ("RUNNING", [])
    assert (job["id"], job["status"], job["record_id"], job["error"]) == (view["job_id"], "QUEUED", view["id"], None)
    with pytest.raises(Forbidden, match="already has the job"):
        remote.retry(view["id"])
    with pytest.raises(NotFound):
        service.workspace("other", "editor").show(view["job_id"])

    service.start(work_here=True)
    assert entries(ended(remote, view))["A"]["score"] == 1
    assert remote.active_job(view["id"]) is None
    assert {event["actor"] for event in workspace.list("events") if event["type"] == "execution.sealed"} == {"editor"}
    ended(remote, remote.evaluate(view["id"], evaluator="contains"))
    assert newest(workspace)["scores"] == {"exact_match": 1, "contains": 1}


def test_replay_drift_and_backtest_are_jobs(each_database, workspace, service, remote, claims):
    service.start(work_here=True)
    for number in range(3):
        claims.decide(f"C-{number}")
    set_world(workspace, "june")
    replay = ended(remote, remote.replay(newest(workspace)["id"], reason="complaint"))
    assert (replay["result"], remote.show(replay["execution_job_id"])["status"]) == ("reproduced", "COMPLETED")
    assert ended(remote, remote.drift(workflow="decide", reason="quarterly"))["status"] == "COMPLETED"
    assert ended(remote, remote.backtest(workflow="decide"))["runs"][0]["succeeded"] == 3


@pytest.mark.parametrize("moved_on", [False, True])
def test_an_assumption_applies_only_to_what_was_in_doubt(workspace, service, remote, server, moved_on):
    key = killed_at(workspace, server, "about to send")
    view = remote.retry(key, assume="not-done", reason="Asked the post room.")
    if moved_on:  # as when a first go at this job was killed
        workspace.store.save("execution.retried", workspace.store.resolve(key))
    service.start()
    assert (ended(remote, view)["status"], letters()) == (("RUNNING", []) if moved_on else ("SUCCEEDED", ["a1"]))


def test_a_remote_workspace_names_nothing_on_this_machine(workspace, remote, claims, server):
    claims.decide("C-1")
    execution, file = newest(workspace)["id"], saved(from_columns({"a": [1]}))
    for refused in (
        lambda: remote.run(file),
        lambda: remote.draft(file),
        lambda: remote.run(definition(server)),
        lambda: remote.register("policy", "rules", file),
        lambda: remote.backtest(execution, code="app.py:decide"),
        lambda: remote.replay(execution, reason="why", allow=["127.0.0.1:1"]),
        lambda: remote.drift(execution, reason="why", allow=["/"]),
    ):
        with pytest.raises(BadInput, match="here"):
            refused()
    assert workspace.list("experiments") == workspace.list("replays") == []


def test_allow_code_is_by_tenant():
    with Service(allow_code=["acme"]) as service, Workspace(allow_code=True) as own:
        assert [service.workspace(name, "editor").store.allow_code for name in ("acme", "other")] == [True, False]
        assert own.store.allow_code


def test_a_killed_server_continues_its_own_jobs_and_no_others(workspace, service, remote, server):
    server.script = lambda request: error(401, "No.")
    with Service() as earlier:
        earlier.start()
        blocked = ended(remote, remote.run(remote_definition(workspace, server, prompts=["B"])))
    paused = workspace.run(definition(server, prompts=["C"]))
    server.requests.clear()

    release = hang_at(server, 7)
    process = spawn(saved(remote_definition(workspace, server, 10, concurrency=1)), program=("-c", SERVER))
    wait_until(lambda: len(server.requests) == 7)
    process.kill()
    finish(process)
    release.set()
    left = workspace.list("experiments")[0]
    job = remote.active_job(left["id"])
    service.start()
    assert entries(ended(remote, left | {"job_id": job["id"]}))["A"]["counts"]["scored"] == 10
    assert calls(server) == {f"A q{number}": 1 + (number == 6) for number in range(10)}
    assert [workspace.show(one["id"])["status"] for one in (blocked, paused)] == ["RUNNING", "RUNNING"]


def test_closing_leaves_the_work_for_the_next_start(each_database, workspace, service, remote, server):
    release = hang_at(server, 3)
    view = remote.run(remote_definition(workspace, server, 5, concurrency=1))
    with Service() as first:
        first.start(work_here=True)
        wait_until(lambda: len(server.requests) == 3)
    release.set()
    assert remote.show(view["job_id"])["status"] == "RUNNING"
    service.start(work_here=True)
    assert ended(remote, view)["status"] == "COMPLETED"
    assert len(server.requests) == 6


def test_the_command_line_takes_over_from_a_stopped_server(workspace, remote, server):
    view = remote.run(remote_definition(workspace, server))
    assert workspace.retry(view["id"])["status"] == "COMPLETED"
    assert "took the work over" in remote.show(view["job_id"])["error"]


def test_the_command_line_and_workers_never_share_an_experiment(team_database, workspace, remote, server):
    queued = remote.run(remote_definition(workspace, server))
    ran = cli("retry", queued["id"])
    assert (ran.code, "onrecord worker" in ran.err, server.requests) == (2, True, [])

    release = hang_at(server, 1)
    process = spawn("run", saved(definition(server)))
    wait_until(lambda: server.requests)
    with pytest.raises(Forbidden, match="another process"):
        remote.retry(workspace.list("experiments")[0]["id"])
    release.set()
    assert finish(process).code == 0


def test_an_unexpected_error_fails_the_job_and_is_not_quoted(each_database, service, remote, monkeypatch, caplog):
    def broken(*_):
        raise KeyError("claim 481516")

    monkeypatch.setattr("onrecord.experiments.running.Pass", broken)
    service.start(work_here=True)
    job = job_ended(remote, remote.run(from_columns({"a": [1]})))
    lines = [JsonLines().format(record) for record in caplog.records]
    assert (job["status"], "KeyError" in job["error"]) == ("FAILED", True)
    assert "KeyError" in [json.loads(line).get("exception") for line in lines]
    assert "481516" not in job["error"] + "".join(lines)


def test_a_job_says_why_a_judge_could_not_finish_and_is_erased_with_its_subject(
    workspace, service, remote, claims, server
):
    claims.decide("C-1")
    server.script = lambda request: error(401, "No.")
    service.start()
    judge = {"type": "judge", "name": "polite", "model": "m", "rubric": "Polite?"}
    job = job_ended(remote, remote.evaluate(newest(workspace)["id"], evaluator=judge))
    assert (job["status"], "could not finish" in job["error"]) == ("FAILED", True)
    workspace.erase(subject="C-1", reason="asked", confirm=True)
    assert remote.show(job["id"])["error"] == "It was erased."
    assert [piece.erased for piece in workspace.store.pieces(job["id"])] == [True, True]


def test_the_log_hides_secrets(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
    record = logging.makeLogRecord(
        {"msg": "sent sk-0123456789abcdef\nKeyError(481516)", "levelname": "INFO", "job": "job_1"}
    )
    line = JsonLines().format(record)
    assert (json.loads(line)["job"], "481516" in line, "0123456789abcdef" in line) == ("job_1", False, False)


def test_a_worker_needs_postgresql():
    ran = cli("worker")
    assert (ran.code, "ONRECORD_DATABASE_URL" in ran.err) == (2, True)
