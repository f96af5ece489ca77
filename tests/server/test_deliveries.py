"""What a sender says of an experiment is checked, and nothing that it names is loaded, called or run."""

import copy
import json
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.workspace.client import Client
from tests.server.world import API, everything_of
from tests.support.kit import definition, entries


@pytest.fixture
def sent(serving, server, monkeypatch):
    """The bodies of a real delivery to another tenant: its design, its executions and its end."""
    send, bodies = Client.send, []

    def keeping(self, path, body, *arguments, **options):
        bodies.append(json.loads(body))
        return send(self, path, body, *arguments, **options)

    monkeypatch.setattr(Client, "send", keeping)
    design = definition(server, 2)
    design["candidates"].append({"name": "column", "output": "question"})
    with Workspace(url=serving.url, token=serving.token("editor", "other")) as remote:
        remote.run(design)
    server.requests.clear()
    return bodies


def changed(body, path, value):
    *outer, last = [int(key) if key.isdigit() else key for key in path.split("/")]
    inner = body = copy.deepcopy(body)
    for key in outer:
        inner = inner[key]
    inner[last] = value(inner[last]) if callable(value) else value
    return body


def begun(editor, design):
    response = editor.post(f"{API}/deliveries", json=design)
    assert response.status_code == 201, response.text
    return f"{API}/deliveries/{response.json()['id']}"


def test_a_design_that_does_not_hold_together_is_refused_whole(editor, workspace, sent):
    before = everything_of(workspace)
    for path, value in [
        ("name", " "),
        ("datasets/0", workspace.list("assets")[0]["id"]),
        ("datasets/0/rows", []),
        ("evaluators", lambda some: some * 2),
        ("evaluators/0/spec", {}),
        ("candidates/1/name", "A"),
        ("candidates/0/dataset", 1),
        ("candidates/0/evaluators", []),
        ("candidates/0/prompts", {}),
        ("candidates/0/prompts//spec", {"messages": [{"role": "user", "content": {"file": "secret.txt"}}]}),
        ("candidates/0/models//spec", {"provider": "openai"}),
        ("candidates/0/adapter", "workflow"),
        ("candidates/1/column", "absent"),
        ("criteria", []),
        ("criteria/0/left_out", [2]),
        ("criteria/0/candidates", lambda names: [*names, "nobody"]),
        ("criteria/0/metrics/0/name", "overall"),
        ("criteria/0/metrics/0/high", 0),
        ("ranking/strategy", "nonsense"),
        ("gate", {"candidate": "A", "against": "nobody"}),
        ("options/reuse", "exp_00000000"),
    ]:
        response = editor.post(f"{API}/deliveries", json=changed(sent[0], path, value))
        assert response.status_code == 422, (path, response.text)
    assert everything_of(workspace) == before


def test_an_execution_that_does_not_fit_its_case_is_rejected(editor, workspace, sent):
    address, [prompted, _, column, _] = begun(editor, sent[0]), sent[1]["executions"]
    wrong = [
        changed(prompted, "candidate", "nobody"),
        changed(prompted, "case", 2),
        changed(prompted, "repeat", 1),
        changed(prompted, "steps", []),
        changed(prompted, "saw", [["input", "{}"]]),
        changed(prompted, "scores", lambda scores: scores * 2),
        changed(prompted, "scores/0/scores/exact_match", 2),
        changed(prompted, "scores/0/metrics/0/high", 100),
        changed(column, "summary", lambda text: text.replace('"q', '"a')),
    ]
    receipts = editor.post(f"{address}/executions", json={"executions": wrong}).json()["receipts"]
    assert ([one["result"] for one in receipts], workspace.list("executions")) == (["rejected"] * len(wrong), [])


def test_a_run_cannot_be_completed_without_its_executions_nor_changed_afterwards(editor, workspace, sent):
    address, executions = begun(editor, sent[0]), sent[1]["executions"]
    editor.post(f"{address}/executions", json={"executions": executions[1:2] * 2})
    assert "executions are missing" in editor.post(f"{address}/end", json=sent[2]).json()["detail"]
    editor.post(f"{address}/executions", json=sent[1])
    ended = editor.post(f"{address}/end", json=sent[2]).json()
    assert {name: entry["score"] for name, entry in entries(ended).items()} == {"A": 1, "column": 0}
    before = everything_of(workspace)
    assert editor.post(f"{address}/executions", json=sent[1]).status_code == 409
    assert editor.post(f"{address}/end", json={"ended": {"A": "It failed."}, "reason": None}).json() == ended
    assert everything_of(workspace) == before


def test_an_experiment_that_the_server_runs_takes_no_results(editor, workspace, server, sent):
    key = workspace.draft(definition(server))["id"]
    for action, body in (("executions", sent[1]), ("end", sent[2])):
        assert "is run by the server" in editor.post(f"{API}/deliveries/{key}/{action}", json=body).json()["detail"]


def test_no_request_makes_the_server_load_call_or_run_what_was_sent(editor, workspace, server, sent):
    code = {"module": "m", "function": "score", "files": {"m.py": "open('ran', 'w')\ndef score(case): return 1"}}
    python = {"type": "python", "revision": 1, "name": "exact_match", "needs": [], "function": code}
    address = begun(editor, changed(sent[0], "evaluators/0/spec", python))
    key = address.rpartition("/")[2]
    for action in ("retry", "run", "dry-run", "candidates"):
        assert editor.post(f"{API}/experiments/{key}/{action}", json={}).status_code == 409
    editor.post(f"{address}/executions", json=sent[1])
    ended = editor.post(f"{address}/end", json=sent[2]).json()
    a, b = (one["id"] for one in ended["candidates"])
    pages = [f"/experiments/{key}", f"/experiments/{key}/start", f"/candidates/{a}", f"{API}/reports/{key}"]
    pages += [f"/assets/{one['id']}" for one in workspace.list("assets")]
    pages += [f"/executions/{one['id']}" for one in workspace.list("executions")]
    assert {editor.get(page, follow_redirects=True).status_code for page in pages} == {200}
    assert editor.post(f"{API}/comparisons", json={"a": a, "b": b}).status_code == 201
    assert editor.post(f"{API}/exports", json={"target_id": ended["leaderboard"]["id"]}).status_code == 200
    assert (
        workspace.replay(workspace.list("executions", candidate="A")[0]["id"], reason="Check")["result"]
        == "not_replayable"
    )
    assert (Path("ran").exists(), server.requests) == (False, [])
