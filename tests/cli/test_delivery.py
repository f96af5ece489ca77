"""An experiment with the caller's own models or code runs on the caller's machine, and the server keeps it."""

import subprocess
import threading
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.domain.errors import StoreUnavailable
from onrecord.workspace import delivering
from onrecord.workspace.client import Client
from tests.experiments.test_conversations import AGENT, experiment
from tests.support.apps import CLAIMS, set_world, write_app
from tests.support.kit import (
    all_bytes,
    cases,
    cli,
    definition,
    entries,
    finish,
    from_columns,
    model,
    right,
    saved,
    spawn,
    wait_until,
)
from tests.support.model_server import DROP, ModelServer, error

pytestmark = pytest.mark.usefixtures("remotely")
KEY = "sk-only-the-caller-has-this-key"


def staged(home):
    return [path.name for path in home.glob("outbox/experiments/exp_*")]


def figures(experiment):
    """All that the ranking says, without ids and timings."""
    listed = entries(experiment).values()
    return [entry | {"candidate_id": None, "metrics": entry["metrics"] | {"latency_ms": None}} for entry in listed]


def test_the_server_has_what_a_local_run_would_have_stored(each_database, workspace, server, remotely, monkeypatch):
    monkeypatch.setenv("CALLERS_KEY", KEY)

    def script(request):
        if "Polite?" in str(request.body):
            return '{"score": 1, "reason": "Yes."}'
        return error(400, "Too long.") if request.prompt == "B q2" else right(request)

    server.script = script
    rows = [{key: row[key] for key in ("question", "expected")} | {"subject": row["id"]} for row in cases(6)]
    rows += [rows[0] | {"subject": "again"}, {"question": "q7", "expected": "", "subject": "7"}]
    design = definition(server, 0, "AB", repeats=2, dataset={"rows": rows}, ranking={"max_missing": 0.2})
    design["models"]["m"] |= {"api_key_env": "CALLERS_KEY", "price": {"input": 2, "output": 8}}
    design["evaluators"].append({"type": "judge", "model": "m", "rubric": "Polite?"})
    design["candidates"] += [
        {"name": "column", "output": "expected", "metadata": {"version": 1.5}},
        {"name": "warm", "prompt": "A", "model": "m", "params": {"temperature": 0.7, "top_p": 1e-7}},
        {"name": "reordered", "prompt": "A", "model": "m", "dataset": {"rows": rows[1:] + rows[:1]}},
        {"name": "fewer", "prompt": "A", "model": "m", "dataset": {"rows": rows[:3]}, "evaluators": ["contains"]},
    ]
    with Workspace() as remote:
        sent, own = remote.run(design), workspace.run(design)
    assert (sent["received"], figures(sent), sent["known_spend_usd"]) == (
        True,
        figures(own),
        pytest.approx(own["known_spend_usd"]),
    )
    assert [one["candidate_hash"] for one in sent["candidates"]] == [one["candidate_hash"] for one in own["candidates"]]

    def executions(experiment):
        kept = ("candidate", "case_id", "repeat", "subjects", "input", "output", "scores", "status", "config_hash")
        return sorted(repr([one[key] for key in kept]) for one in workspace.list("executions", experiment=experiment))

    assert executions(sent["id"]) == executions(own["id"])
    workspace.export(sent["leaderboard"]["id"], output="sent.zip")
    assert Workspace.verify_bundle("sent.zip", key=workspace.public_key()["pem"])["recomputed"]
    assert workspace.verify()["verified"]
    assert (staged(remotely), KEY.encode() in all_bytes(workspace.home)) == ([], False)


def test_it_can_name_the_servers_assets_and_an_erased_case_stays_erased(workspace, server):
    workspace.define("dataset", "cases", [row | {"subject": "C-" + row["id"]} for row in cases(4)])
    workspace.define("prompt", "live", "A {{ question }}")
    workspace.erase(subject="C-1", reason="Asked", confirm=True)
    ran = cli(
        "run",
        saved(definition(server, dataset="cases@1", prompts={}) | {"candidates": [{"prompt": "live", "model": "m"}]}),
        "--json",
    )
    [run], frozen = ran.json["runs"], ran.json["candidates"][0]["configuration"]
    assert (run["succeeded"], run["failed"], len(server.requests)) == (3, 1, 3)
    assert not workspace.show(frozen["prompts"][""]["id"])["received"]
    assert [one["name"] for one in workspace.list("assets") if one["kind"] == "dataset"] == ["cases"]
    assert "has no dataset cases@2" in cli("run", saved(definition(server, dataset="cases@2"))).err


@pytest.mark.parametrize("runs_here", [False, True])
def test_a_model_that_the_server_lacks_is_the_operators_to_add(server, runs_here):
    models = {"m": "absent"} | ({"own": model(server)} if runs_here else {})
    refused = cli("run", saved(definition(server, models=models)))
    assert (refused.code, "connection add" in refused.err, "register" in refused.err) == (2, True, False)


def test_a_dry_run_or_a_refusal_stores_nothing_anywhere(workspace, server, remotely):
    before = workspace.list("events")
    assert cli("run", saved(definition(server)), "--dry-run", "--json").json["executions"] == 4
    unknown = saved(definition(server, gate={"candidate": "A", "against": "accepted:nothing"}))
    assert [cli("run", unknown, *flags).code for flags in ([], ["--dry-run"])] == [2, 2]
    assert (workspace.list("events"), server.requests, staged(remotely)) == (before, [], [])


def test_a_blocked_run_delivers_what_it_has_and_is_continued_here_alone(workspace, serving, server, remotely):
    server.script = lambda request: (
        right(request) if request.prompt < "A q3" else error(429, "No credit.", "insufficient_quota")
    )
    blocked = cli("run", saved(definition(server, 6, concurrency=1)), "--json")
    key = blocked.json["id"]
    assert (blocked.code, blocked.json["runs"][0]["succeeded"], "No credit." in blocked.json["reason"]) == (3, 3, True)
    assert f"onrecord retry exp_{key[-8:]}" in cli("outbox").out
    elsewhere = serving.client("editor").post(f"/api/v1/experiments/{key}/retry")
    assert (elsewhere.status_code, "the machine that sent it" in elsewhere.text) == (409, True)
    server.script, calls = right, len(server.requests)
    Path("experiment.yaml").unlink()
    assert entries(cli("retry", "exp_" + key[-8:], "--json").json)["A"]["counts"]["scored"] == 6
    assert (len(server.requests) - calls, staged(remotely), len(workspace.list("executions"))) == (3, [], 6)


def test_a_killed_run_repeats_only_the_call_in_flight(workspace, server):
    release = threading.Event()
    server.script = lambda request: release.wait(120) and DROP if len(server.requests) == 4 else right(request)
    with spawn("run", saved(definition(server, 6, concurrency=1))) as process:
        wait_until(lambda: len(server.requests) == 4)
        process.kill()
    release.set()
    [experiment] = workspace.list("experiments", status="RUNNING")
    assert (cli("retry", experiment["id"]).code, len(server.requests)) == (0, 7)
    assert entries(workspace.show(experiment["id"]))["A"]["counts"]["scored"] == 6


@pytest.mark.parametrize("lost", [1, 2, 3])
def test_a_delivery_that_loses_an_answer_is_continued_without_a_call(workspace, server, remotely, monkeypatch, lost):
    send, sent = Client.send, []

    def losing(self, path, *arguments, **options):
        answer = send(self, path, *arguments, **options)
        sent.extend([path] * path.startswith("deliveries/"))
        if len(sent) == lost:
            raise StoreUnavailable("The connection broke.")
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(Client, "send", losing)
        broken = cli("run", saved(definition(server, 130)), "--json")
    assert (broken.code, "onrecord retry" in broken.err) == (3, True)
    assert (cli("retry", broken.json["id"]).code, len(server.requests), staged(remotely)) == (0, 130, [])
    assert (len(workspace.list("executions")), len(workspace.list("leaderboards"))) == (130, 1)


def test_a_token_that_ends_midway_loses_nothing(workspace, server, monkeypatch):
    token = workspace.create_token("editor")

    def revoking(request):
        if len(server.requests) == 1:
            workspace.revoke_token(token["id"])
        return right(request)

    server.script = revoking
    with monkeypatch.context() as patch:
        patch.setenv("ONRECORD_TOKEN", token["token"])
        ran = cli("run", saved(definition(server)), "--json")
    assert (ran.code, "does not take this token" in ran.err) == (3, True)
    assert (cli("retry", ran.json["id"]).code, len(server.requests)) == (0, 4)


def test_a_subject_erased_on_the_server_meanwhile_does_not_come_back(workspace, server):
    def erasing(request):
        if len(server.requests) == 1:
            workspace.erase(subject="C-2", reason="Asked", confirm=True)
        return "Mrs Quigley" if request.prompt == "A q2" else right(request)

    server.script = erasing
    rows = [row | {"subject": "C-" + row["id"]} for row in cases(4)]
    [run] = cli("run", saved(definition(server, dataset={"rows": rows})), "--json").json["runs"]
    assert (run["status"], run["succeeded"], run["failed"]) == ("COMPLETED", 3, 1)
    assert (workspace.list("executions", subject="C-2"), b"Quigley" in all_bytes(workspace.home)) == ([], False)


def blocked_after_two(server):
    """Runs four cases about C-0 to C-3, of which the model answers two, and returns the experiment's id."""
    server.script = lambda request: (
        right(request) if request.prompt < "A q2" else error(429, "No credit.", "insufficient_quota")
    )
    rows = [row | {"subject": "C-" + row["id"], "name": f"Quigley{row['id']}"} for row in cases(4)]
    ran = cli("run", saved(definition(server, dataset={"rows": rows}, concurrency=1)), "--json")
    assert ran.code == 3
    server.script = right
    server.requests.clear()
    return ran.json["id"]


@pytest.mark.parametrize(("case", "succeeded"), [(0, 4), (2, 3), (3, 3)], ids=["delivered", "begun", "not begun"])
def test_a_retry_sends_no_model_a_case_that_the_server_has_erased(workspace, server, case, succeeded):
    key = blocked_after_two(server)
    assert workspace.erase(subject=f"C-{case}", reason="Asked", confirm=True)["undelivered"] == [key]
    [run] = cli("retry", key, "--json").json["runs"]
    assert (run["status"], run["succeeded"]) == ("COMPLETED", succeeded)
    assert [request.prompt for request in server.requests] == [f"A q{one}" for one in (2, 3) if one != case]
    assert workspace.erase(subject="C-1", reason="Asked")["undelivered"] == []
    assert workspace.verify()["verified"]


def test_sending_the_outbox_erases_here_what_the_server_has_erased(workspace, server, remotely):
    key = blocked_after_two(server)
    assert key[-8:] in cli("erase", "--subject", "C-0", "--reason", "Asked", "--yes").words.partition("a copy")[2]
    assert b"Quigley0" in all_bytes(remotely / "outbox")
    sent = cli("outbox", "--send", "--json")
    assert (sent.code, sent.json["experiments"], server.requests) == (1, [key], [])
    assert [name in all_bytes(remotely / "outbox") for name in (b"Quigley0", b"C-0", b"Quigley1")] == [
        False,
        False,
        True,
    ]
    assert "Nothing waits" not in cli("outbox").words


def test_a_copy_that_is_at_work_loses_an_erased_case_too(workspace, server, remotely, monkeypatch):
    monkeypatch.setattr(delivering, "_WATCH_EVERY_S", 0.05)
    gone = threading.Event()

    def erasing(request):
        if request.prompt == "A q1":
            workspace.erase(subject="C-0", reason="Asked", confirm=True)
            wait_until(lambda: b"Quigley0" not in b"".join(map(read_or_empty, remotely.glob("outbox/**/*.db*"))))
            gone.set()
        return right(request)

    def read_or_empty(path):  # in another process, since closing a file drops this one's SQLite locks on it
        return subprocess.run(["cat", path], capture_output=True, check=False).stdout

    server.script = erasing
    rows = [row | {"subject": "C-" + row["id"], "name": f"Quigley{row['id']}"} for row in cases(4)]
    [run] = cli("run", saved(definition(server, dataset={"rows": rows}, concurrency=1)), "--json").json["runs"]
    assert (gone.is_set(), run["status"], run["succeeded"], run["failed"]) == (True, "COMPLETED", 3, 1)


def test_sending_the_outbox_removes_an_experiment_that_was_cancelled_elsewhere(workspace, server, remotely):
    workspace.cancel(blocked_after_two(server))
    sent = cli("outbox", "--send")
    assert (sent.code, "Nothing waits" in sent.words, staged(remotely)) == (0, True, [])


def test_a_token_that_could_not_deliver_makes_no_call(workspace, server, monkeypatch):
    key = blocked_after_two(server)
    monkeypatch.setenv("ONRECORD_TOKEN", workspace.create_token("viewer")["token"])
    refused = cli("retry", key)
    assert (refused.code, "yours is viewer" in refused.err, server.requests) == (2, True, [])


@pytest.mark.parametrize("flags", [[], ["--send"]])
def test_a_folder_without_an_outbox_does_not_say_that_nothing_waits(remotely, flags):
    refused = cli("outbox", *flags)
    assert (refused.code, "There is no outbox" in refused.err, (remotely / "outbox").exists()) == (2, True, False)


def test_retry_gives_the_verdict_of_an_experiment_that_the_server_has_ended_meanwhile(server):
    gate = {"candidate": "new", "against": "old"}
    for new, code in (([1] * 80, 0), ([0] * 80, 1)):
        ran = cli("run", saved(from_columns({"old": [1] * 80, "new": new}, gate=gate)), "--json")
        again = cli("retry", ran.json["id"], "--json")
        assert (ran.code, again.code, again.json) == (code, code, ran.json)


def test_cancelling_on_the_server_stops_the_calls(workspace, server, remotely, monkeypatch):
    monkeypatch.setattr(delivering, "_WATCH_EVERY_S", 0.01)
    release = threading.Event()

    def cancelling(request):
        workspace.cancel(workspace.list("experiments")[0]["id"], reason="Wrong prompt")
        return release.wait(120) and DROP

    server.script = cancelling
    try:
        ran = cli("run", saved(definition(server)), "--json")
    finally:
        release.set()
    assert (ran.code, ran.json["reason"], len(server.requests), staged(remotely)) == (
        1,
        "Cancelled: Wrong prompt",
        1,
        [],
    )


def test_cancelling_from_here_removes_what_waits_here(server, remotely):
    server.script = lambda request: error(429, "No credit.", "insufficient_quota")
    key = cli("run", saved(definition(server)), "--json").json["id"]
    assert (staged(remotely), cli("cancel", key).code, staged(remotely)) == ([key], 0, [])


def test_its_executions_are_replayed_only_through_a_connection(workspace, server):
    key = cli("run", saved(definition(server, 1)), "--json").json["id"]
    [execution] = workspace.list("executions")
    refused = cli("replay", execution["id"], "--reason", "Check", "--json").json
    assert (refused["result"], "add a connection" in str(refused)) == ("not_replayable", True)
    with ModelServer(right) as operators:
        workspace.add_connection("theirs", **model(operators))
        assert cli("replay", execution["id"], "--reason", "Check", "--json").json["result"] == "reproduced"
        assert cli("drift", "--experiment", key, "--reason", "Check", "--json").json["status"] == "COMPLETED"
        assert (len(operators.requests), len(server.requests)) == (3, 1)
    for keys in ({"models": {"m": "m@1"}}, {"models": {"m": "theirs"}, "prompts": {"A": "A@1"}}):
        assert "delivered experiment" in cli("run", saved(definition(server) | keys)).err
    assert "sender's word" in cli("run", saved(definition(server, models={"m": "theirs"})), "--reuse", key).err
    assert entries(cli("evaluate", key, "--evaluator", "token_f1", "--json").json)["A"]["score"] == 1


def test_its_code_runs_on_the_server_only_where_that_is_allowed(workspace, server):
    set_world(workspace, "march")
    write_app(CLAIMS)
    server.script = lambda request: "deny"
    rows = [{"claim_id": "C-1", "expected": "We deny it."}]
    design = definition(server, dataset={"rows": rows}, prompts={}, candidates=None, workflow="app.py:decide")
    assert finish(spawn("run", saved(design))).code == 0
    [execution] = workspace.list("executions")
    assert "allow the code" in str(cli("replay", execution["id"], "--reason", "Check", "--json").json)
    workspace.add_connection("theirs", **model(server))
    with Workspace(workspace.home, allow_code=True) as allowing:
        assert allowing.replay(execution["id"], reason="Check")["result"] == "reproduced"


def test_an_error_that_may_quote_an_erased_case_stays_on_this_machine(workspace, server):
    def erasing(request):
        workspace.erase(subject="C-0", reason="Asked", confirm=True)
        return error(429, "No credit for Mrs Quigley.", "insufficient_quota")

    server.script = erasing
    rows = [row | {"subject": "C-" + row["id"]} for row in cases(2)]
    ran = cli("run", saved(definition(server, dataset={"rows": rows}, concurrency=1)))
    assert (ran.code, "Quigley" in ran.err, b"Quigley" in all_bytes(workspace.home)) == (3, True, False)


def test_every_face_says_whose_word_it_is(workspace, serving, server):
    experiment = cli("run", saved(definition(server)), "--json").json
    assert "from default admin, whose word" in cli("show", experiment["id"]).words
    assert "scores are their word" in serving.client("viewer").get(f"/experiments/{experiment['id']}").text
    workspace.export(experiment["leaderboard"]["id"], output="sent.zip")
    assert "the sender's word" in str(Workspace.verify_bundle("sent.zip", key=workspace.public_key()["pem"]))


def test_a_prompt_with_an_image_and_a_model_with_headers_are_delivered(workspace, server, monkeypatch):
    monkeypatch.setenv("CALLERS_KEY", KEY)
    design = experiment(server, AGENT, [{"question": "q1"}], "gemini")
    design["models"]["m"]["headers"] = {"x-gateway": {"env": "CALLERS_KEY"}}
    ran = cli("run", saved(design), "--json")
    assert entries(ran.json)["A"]["score"] == 1
    specs = [workspace.show(one["id"])["spec"] for one in workspace.list("assets")]
    assert {"messages": AGENT} in specs and KEY.encode() not in all_bytes(workspace.home)


def test_a_candidate_that_has_lost_is_stopped_here_and_shown_so_there(server):
    server.script = lambda request: right(request) if request.prompt.startswith("A") else "wrong"
    view = cli("run", saved(definition(server, 200, "AB", stop_early=True)), "--json").json
    assert (view["received"], view["leaderboard"]["recommendation"]["confidence"]) == (True, "clear")
    assert ([run["stopped_after"] for run in view["runs"]], len(server.requests)) == ([20, 20], 40)


def test_a_classifier_on_nested_rows_has_the_same_figures_on_the_server(server, remotely):
    rows = [{"inputs": {"question": f"q{n % 3}"}, "outputs": {"answer": f"a{n % 2}"}} for n in range(6)]
    ran = cli("run", saved(definition(server, dataset={"rows": rows}, evaluators=["classification"])), "--json")
    classes = ran.json["leaderboard"]["entries"][0]["classes"]["classification"]
    assert [(row["label"], row["given"], row["unreadable"]) for row in classes] == [
        ("a0", [1, 1], 1),
        ("a1", [1, 1], 1),
    ]
