"""A command acts on the server that was named, or refuses."""

import os
import signal
import socket
import threading
from pathlib import Path

import pytest

from onrecord import BadInput, Workspace
from onrecord.workspace import client
from onrecord.workspace.local import LocalWorkspace
from onrecord.workspace.remote import RemoteWorkspace
from tests.support.kit import cli, definition, finish, from_columns, model, right, saved, spawn, wait_until

pytestmark = pytest.mark.usefixtures("remotely")


def test_a_hold_is_placed_on_the_server_which_then_does_not_erase(workspace, serving, remotely):
    design = from_columns({"a": [1]})
    design["dataset"]["rows"][0]["subject"] = "M-1"
    workspace.run(design)
    assert cli("hold", "--subject", "M-1", "--reason", "Lawsuit").code == 0
    erasure = serving.client().post("/api/v1/erasures", json={"subject": "M-1", "reason": "Asked", "confirm": True})
    assert (erasure.status_code, len(workspace.list("executions", subject="M-1"))) == (409, 1)
    assert not remotely.exists()


@pytest.mark.parametrize("own_model", [False, True])
def test_run_in_ci_leaves_the_experiment_on_the_server(workspace, serving, server, own_model):
    workspace.add_connection("m", **model(server))
    file = saved(definition(server) | ({} if own_model else {"models": {"m": "m"}}))
    ran = finish(spawn("run", file, "--json", ONRECORD_TOKEN=serving.token("editor")))
    [stored] = workspace.list("experiments")
    assert (ran.code, ran.json, stored["received"]) == (0, stored, own_model)
    assert (stored["created_by"], stored["leaderboard"]["entries"][0]["score"]) == ("default editor", 1)


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("connection add c --provider openai --model m", "The operator adds one"),
        ("register model m experiment.yaml", "connection add"),
        ("serve --port 0", "Unset ONRECORD_URL"),
        ("draft experiment.yaml", "onrecord run"),
        ("run experiment.yaml --reuse exp_00000000", "--reuse"),
        ("backtest --code app.py:decide", "on the server's machine"),
        ("replay exe_00000000 --reason why --allow /tmp", "cannot be allowed"),
        ("list experiments --tenant other", "The token is of the tenant 'default'"),
        ("hold --subject M-1 --reason why --tenant other", "The token is of the tenant 'default'"),
        ("cancel ../tokens", "is not an id"),
    ],
)
def test_what_cannot_be_done_on_the_server_is_refused_and_done_nowhere(workspace, server, remotely, words, why):
    saved(definition(server))
    before = workspace.list("events")
    ran = cli(*words.split())
    assert (ran.code, ran.out, why in ran.err) == (2, "", True), ran.err
    assert (workspace.list("events"), server.requests, remotely.exists()) == (before, [], False)


def test_a_worker_does_not_start_on_another_workspace_than_the_named_one(monkeypatch):
    monkeypatch.setenv("ONRECORD_DATABASE_URL", "postgresql://nobody@127.0.0.1:1/none")
    ran = cli("worker")
    assert (ran.code, "Unset ONRECORD_URL" in ran.err) == (2, True)


def test_a_role_or_token_that_will_not_do_is_refused_before_any_call(serving, server, monkeypatch):
    for token, why in ((serving.token("viewer"), "yours is viewer"), ("onr_unknown", "does not take this token")):
        monkeypatch.setenv("ONRECORD_TOKEN", token)
        ran = cli("run", saved(definition(server)))
        assert (ran.code, why in ran.err, token in ran.err, server.requests) == (2, True, False, [])


@pytest.mark.parametrize("missing", ["ONRECORD_URL", "ONRECORD_TOKEN"])
def test_half_of_the_settings_is_an_error_and_no_local_run(monkeypatch, remotely, missing):
    monkeypatch.setenv(missing, "")
    ran = cli("run", saved(from_columns({"a": [1]})))
    assert (ran.code, missing in ran.err, remotely.exists()) == (2, True, False)


def test_a_server_that_is_down_or_is_none_is_an_error(monkeypatch, server):
    monkeypatch.setattr(client, "_PAUSES_S", (0,))
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ONRECORD_URL", f"http://127.0.0.1:{unlistening.getsockname()[1]}")
        ran = cli("verify")
    assert (ran.code, "cannot be reached" in ran.err, "may have done" in ran.err) == (2, True, False)
    monkeypatch.setenv("ONRECORD_URL", server.url)
    server.script = lambda request: "Hello"
    ran = cli("list", "experiments")
    assert (ran.code, ran.out, server.url in ran.err) == (2, "", True)


def test_the_arguments_of_workspace_come_before_the_environment(workspace, serving):
    with Workspace(url=serving.url, token=serving.token("admin", "other"), tenant="other") as other:
        assert other.run(from_columns({"a": [1]}))["tenant"] == "other"
    with Workspace() as default, Workspace(workspace.home) as local:
        assert (type(default), type(local), default.list("experiments")) == (RemoteWorkspace, LocalWorkspace, [])
    with pytest.raises(BadInput, match="must hold a token"):  # the environment's is for the environment's server
        Workspace(url=serving.url.replace("127.0.0.1", "localhost"))


def test_retry_waits_again_for_work_that_the_server_is_still_doing(workspace, server):
    workspace.add_connection("m", **model(server))
    release = threading.Event()
    server.script = lambda request: release.wait(120) and right(request)
    waiting = spawn("run", saved(definition(server, models={"m": "m"})), "--json")
    try:
        wait_until(lambda: "Working on" in waiting.stderr.readline())
        os.kill(waiting.pid, signal.SIGINT)
        interrupted = finish(waiting)
        assert (interrupted.code, interrupted.json["status"]) == (3, "RUNNING")
        again = spawn("retry", interrupted.json["id"], "--json")
        assert "Working on" in again.stderr.readline()
    finally:
        release.set()
    assert (finish(again).json["status"], len(server.requests)) == ("COMPLETED", 4)
    assert not Path(".onrecord/outbox").exists()
