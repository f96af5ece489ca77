"""Each command gives the same answer in a local workspace and against a server on loopback."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest

from onrecord import Workspace
from onrecord.domain.errors import NotFound
from onrecord.domain.ids import short_id
from onrecord.evidence.registry import KINDS
from tests.evidence.kit import disarm, sql
from tests.support.apps import CLAIMS, load_app, set_world, write_app
from tests.support.kit import cli, definition, entries, from_columns, model, right, saved
from tests.support.model_server import error
from tests.support.otlp import as_json, traced_call

pytestmark = pytest.mark.usefixtures("where")


def done(*words, code=0):
    """Runs a command, checks its exit code, and gives its JSON."""
    ran = cli(*words, "--json")
    assert ran.code == code, ran.err
    return ran.json


def refused(*words):
    ran = cli(*words)
    assert (ran.code, ran.out) == (2, ""), ran.err
    return ran.err


@pytest.fixture
def connected(workspace, server):
    """Gives a definition that names only the operator's connection, so that a server can run it."""
    workspace.add_connection("m", **model(server))
    return lambda *counts, **keys: definition(server, *counts, **{"models": {"m": "m@1"}} | keys)


def test_an_experiment_of_files_runs_where_the_workspace_is(workspace, connected, where):
    Path("cases.csv").write_text("id,Ask,Gold,Gold answer\n007,q1,a1,x\n8,q2,a2,x\n9,q3,,x\n")
    Path("careful.md").write_text("Take care. {{ question }}")
    Path("shape.json").write_text('{"type": "object"}')
    files = {"dataset": "cases.csv", "columns": {"question": "Ask", "expected": "Gold"}}
    evaluators = ["exact_match", {"type": "json_schema", "schema": {"file": "shape.json"}}]
    file = saved(connected(4, ["A"], **files, evaluators=evaluators) | {"prompts": {"A": {"file": "careful.md"}}})
    assert done("run", file, "--dry-run", "--limit", 2)["executions"] == 2
    assert workspace.list("experiments") == []
    ran = cli("run", file, "--json")
    assert (ran.code, ran.json) == (0, workspace.show(ran.json["id"]))
    assert (ran.json["received"], ran.json["dataset"]["name"]) == (False, "cases")
    assert entries(ran.json)["A"]["metrics"]["exact_match"] == 1
    assert "question = 'Ask'" in ran.err and "cannot apply to 1 case" in ran.err
    assert {one["case_id"] for one in workspace.list("executions")} == {"007", "8", "9"}
    assert not any(asset["registered"] for asset in workspace.list("assets") if asset["kind"] != "model")


def test_the_same_error_is_worded_for_whoever_asked(workspace):
    problem = "There is no asset 'rules'."
    said = refused("list", "executions", "--uses", "rules")
    assert said == f"Error: {problem} `onrecord list assets` shows what there is.\n"
    with Workspace() as opened, pytest.raises(NotFound) as raised:
        opened.list("executions", uses="rules")
    assert raised.value.problem == problem
    assert raised.value.way_out.view() == {"key": "list", "arguments": {"plural": "assets"}}
    assert str(raised.value) == f"{problem} `workspace.list('assets')` shows what there is."


def test_a_notice_is_worded_for_the_command_line(connected):
    file = saved(connected(2, ["A"]))
    first = short_id(done("run", file)["id"])
    assert f"`--reuse {first}` would save those calls." in cli("run", file).err


def test_a_spent_budget_is_stored_without_an_option_and_shown_with_one(workspace, server):
    workspace.add_connection("m", **model(server), price={"input": 1, "output": 1})
    paused = done("run", saved(definition(server, 2, ["A"], models={"m": "m@1"})), "--budget-usd", 0, code=3)
    assert paused["reason"].endswith("Retry with a higher budget.")
    assert f"onrecord retry {short_id(paused['id'])} --budget-usd USD" in cli("show", paused["id"]).out


def test_a_secret_in_a_prompt_is_never_stored(workspace, connected, monkeypatch):
    monkeypatch.setenv("CALLERS_API_KEY", key := "sk-0123456789abcdefghijklmnop")
    assert "hold a secret" in refused("run", saved(connected() | {"prompts": {"A": key + " {{ question }}"}}))
    assert workspace.list("experiments") == []


def test_a_draft_is_run_compared_ranked_reviewed_and_archived(workspace, connected, server):
    server.script = lambda request: right(request) if request.prompt[0] == "A" else "wrong"
    draft = done("draft", saved(connected(9, "AB")))
    with Workspace() as same:
        same.add_candidate(draft["id"], {"name": "C", "output": "expected"})
    assert done("run", draft["id"], "--dry-run")["executions"] == 27
    key = done("run", draft["id"], "--limit", 8)["id"]
    assert done("compare", "A", "B", "--experiment", key)["a"]["name"] == "A"
    assert done("evaluate", key, "--evaluator", "token_f1")["unfinished"] == []
    assert done("leaderboard", key, "--strategy", "token_f1")["id"] is None
    board = done("leaderboard", key, "--strategy", "token_f1", "--publish")
    assert done("leaderboard", key) == board == workspace.leaderboard(key)
    assert done("review", board["id"], "--accept", "--reason", "Clear")["decision"] == "accept"
    calls = len(server.requests)
    assert (done("run", "experiment.yaml", "--limit", 8, "--reuse", key)["status"], len(server.requests)) == (
        "COMPLETED",
        calls,
    )
    assert done("archive", key)["status"] == "ARCHIVED"
    assert "is ARCHIVED" in refused("retry", key)


def test_a_draft_is_amended_tried_followed_up_and_its_cases_read(workspace, connected, server):
    server.script = right
    draft = done("draft", saved(connected(3, "AB")))["id"]
    assert "--column expected=Gold" in refused("amend", draft, "--column", "Gold")
    changes = "--name", "second", "--remove", "B", "--evaluator", "contains", "--column", "id="
    amended = done("amend", draft, *changes)
    assert (amended["name"], len(amended["candidates"]), "id" in amended["dataset"]["roles"]) == ("second", 1, False)
    trial = done("run", amended["id"], "--limit", 1)["id"]
    assert done("discard", done("follow-up", trial)["id"])["ending"] == "discarded"
    whole = done("run", done("follow-up", trial)["id"])["id"]
    assert len(server.requests) == 3
    assert done("cases", short_id(whole), "--limit", 2) == workspace.cases(whole, limit=2)
    assert done("cases", whole, "--only", "failed")["items"] == []
    assert "wrong_in_all" in refused("cases", whole, "--only", "wrong")
    done("cases", whole, "-o", "cases.jsonl")
    assert [json.loads(line)["question"] for line in Path("cases.jsonl").read_text().splitlines()] == ["q0", "q1", "q2"]


def test_a_blocked_experiment_is_retried_or_cancelled(connected, server):
    server.script = lambda request: error(429, "No credit.", "insufficient_quota")
    first, second = (done("run", saved(connected()), code=3) for _ in range(2))
    assert "No credit." in first["reason"]
    server.script = right
    assert done("retry", first["id"], "--concurrency", 2)["status"] == "COMPLETED"
    assert done("cancel", second["id"], "--reason", "Not needed")["reason"] == "Cancelled: Not needed"


def test_a_blocked_study_is_cancelled(connected, server):
    experiment = done("run", saved(connected()))
    server.script = lambda request: error(429, "No credit.", "insufficient_quota")
    study = done("drift", "--experiment", experiment["id"], "--limit", 3, "--reason", "Quarterly", code=3)
    cancelled = done("cancel", study["id"], "--reason", "Not needed")
    assert (cancelled["status"], cancelled["verdict"], cancelled["size"], cancelled["matched"]) == (
        "CANCELLED",
        None,
        3,
        4,
    )


def test_a_gate_against_the_last_accepted_winner_needs_nothing_else(workspace, connected, server):
    server.script = lambda request: right(request) if request.prompt[0] != "W" else "wrong"
    done("review", done("run", saved(connected(80)))["leaderboard"]["id"], "--accept", "--reason", "Last week")
    for name, code, result in (("B", 0, "passed"), ("W", 1, "regressed")):
        for models in ({"m": "m@1"}, {"m": model(server)}):  # the server's, and the caller's own
            design = connected(80, [name], gate={"candidate": name, "against": "accepted:test"}, models=models)
            board = done("run", saved(design), code=code)["leaderboard"]
            assert (board["gate"]["result"], board["gate"]["against"][:7]) == (result, "A (cand")
    Path("key.pem").write_text(cli("key").out)
    done("export", board["id"], "-o", "gate.zip")
    assert done("verify", "gate.zip", "--key", "key.pem")["recomputed"]
    assert "No experiment is named 'tset'" in refused(
        "run", saved(design | {"gate": design["gate"] | {"against": "accepted:tset"}})
    )


def test_every_kind_is_listed_and_shown_as_the_store_has_it(workspace):
    done("run", saved(from_columns({"a": [1] * 205})))
    done("hold", "--subject", "M-1", "--reason", "Lawsuit")
    done("hold", "--subject", "M-1", "--reason", "Settled", "--release")
    for plural in (*(kind.plural for kind in KINDS), "events"):
        listed = done("list", plural)
        assert listed == workspace.list(plural), plural
        assert cli("list", plural).code == 0
        for row in listed[:1] if plural != "events" else ():
            assert done("show", row["id"][: row["id"].index("_") + 1] + row["id"][-8:]) == workspace.show(row["id"])
    assert len(done("list", "executions", "--candidate", "a", "--limit", 203)) == 203


def test_values_arrive_exactly(workspace):
    row = r'{"id": "007", "expected": "x", "a": "x\u0000\ud83d", "n": 12345678901234567890, "p": 12.50}'
    Path("cases.jsonl").write_text(row)
    done("run", saved(from_columns({"a": [1]}, dataset="cases.jsonl")))
    shown = cli("show", workspace.list("executions")[0]["id"], "--json")
    assert shown.json["input"] == json.loads(row) and "12.50" in shown.out


def test_assets_are_registered_from_their_files(workspace, connected):
    Path("system.md").write_text("Be brief.")
    Path("rubric.md").write_text("Is it polite?")
    Path("cases.csv").write_bytes("question\nCafé?\n".encode("cp1252"))
    made = [
        done("register", "policy", "rules", "system.md"),
        done("register", "prompt", "chat", saved([{"role": "user", "content": {"file": "system.md"}}], "chat.yaml")),
        done(
            "register", "evaluator", "polite", saved({"type": "judge", "model": "m", "rubric": {"file": "rubric.md"}})
        ),
        done("register", "dataset", "cases", "cases.csv", "--encoding", "cp1252"),
    ]
    assert made == [workspace.show(one["id"]) for one in made]
    assert (made[1]["spec"]["messages"][0]["content"], made[2]["spec"]["rubric"]) == ("Be brief.", "Is it polite?")
    assert workspace.rows(made[3]["id"])["items"] == [{"question": "Café?"}]
    assert "gone.md" in refused("register", "policy", "rules", "gone.md")
    assert "cannot be registered" in refused("register", "cat", "rules", "system.md")
    assert done("connection", "list") == workspace.connections()


def test_recorded_decisions_are_replayed_studied_and_backtested(workspace, server):
    server.script = lambda request: "deny"
    workspace.add_connection("m", **model(server))
    set_world(workspace, "march")
    with mock.patch.dict(os.environ, ONRECORD_URL="", ONRECORD_HOME=str(workspace.home)):
        application = load_app(CLAIMS)
        for number in range(3):
            application.decide(f"C-{number}")
    [execution] = done("list", "executions", "--subject", "C-1")
    replay = done("replay", execution["id"], "--reason", "Complaint", "--check")
    assert (replay["result"], replay) == ("reproduced", workspace.show(replay["id"]))
    assert done("drift", "--workflow", "decide", "--reason", "Quarterly")["size"] == 3
    assert done("replay", execution["id"], "--steps", "--reason", "Complaint", "--check")["mode"] == "steps"
    assert done("drift", "--workflow", "decide", "--steps", "--reason", "Quarterly")["stepwise"]
    assert "Pick one" in refused("replay", execution["id"], "--steps", "--playback", "--reason", "Complaint")
    assert done("backtest", execution["id"])["runs"][0]["succeeded"] == 1
    assert "nothing is left to retry" in refused("retry", replay["id"])


def test_traces_are_imported_once(workspace):
    file = saved(as_json(traced_call()), "traces.json")
    assert [done("import", file)[key] for key in ("created", "unchanged")] == [1, 1]
    assert len(workspace.list("executions", subject="C-1")) == 1
    assert "not OTLP JSON" in refused("import", saved({"a": 1}, "other.json"))


def test_a_calibration_that_was_blocked_is_retried(each_database, workspace, connected, server):
    Path("labels.csv").write_text("question,said,good\n" + "q,yes,1\nq,no,0\n" * 3)
    judge = saved({"type": "judge", "model": "m@1", "rubric": "Good?"}, "judge.yaml")
    server.script = lambda request: error(429, "No credit.", "insufficient_quota")
    blocked = done("calibrate", "labels.csv", "--evaluator", judge, "--output", "said", "--label", "good", code=3)
    assert (blocked["dataset"]["name"], "No credit." in blocked["unfinished"][0]) == ("labels", True)
    server.script = lambda request: '{"score": 1, "reason": "Fine."}'
    finished = done("retry", blocked["id"])
    assert (finished["counts"]["scored"], finished) == (6, workspace.show(blocked["id"]))


def test_reports_are_those_of_the_store(workspace):
    key = done("run", saved(from_columns({"a": [1, 0]})))["id"]
    for name in ("report.csv", "report.MD", "report.xml"):
        assert done("report", key, "-o", name) == workspace.report(key, f"own-{name}") | {"file": name}
        assert Path(name).read_bytes() == Path(f"own-{name}").read_bytes()
    assert "must end in" in refused("report", key, "-o", "report.pdf")
    assert not Path("report.pdf").exists()


def test_a_hold_keeps_a_subject_from_erasure_until_it_is_released(workspace):
    design = from_columns({"a": [1, 1]})
    design["dataset"]["rows"][0]["subject"] = "M-1"
    workspace.run(design)
    assert done("hold", "--subject", "M-1", "--reason", "Lawsuit")["known"]
    assert done("hold") == workspace.holds() != []
    assert "hold" in refused("erase", "--subject", "M-1", "--reason", "Asked", "--yes")
    assert done("export", "--subject", "M-1", "-o", "own.zip")["id"] == workspace.list("exports")[0]["id"]
    done("hold", "--subject", "M-1", "--reason", "Settled", "--release")
    assert not done("erase", "--subject", "M-1", "--reason", "Asked")["erased"]
    assert done("erase", "--subject", "M-1", "--reason", "Asked", "--yes")["erased"]
    assert workspace.list("executions", subject="M-1") == []


def test_retention_is_previewed_set_applied_and_turned_off(workspace):
    assert done("retention", "--days", 30, "--reason", "Policy")["id"] is workspace.retention()["days"] is None
    done("retention", "--days", 30, "--reason", "Policy", "--yes")
    assert done("retention")["days"] == workspace.retention()["days"] == 30
    assert done("retention", "--apply")["wiped"]
    assert done("retention", "--off", "--reason", "Ended")["days"] is workspace.retention()["days"] is None


def test_a_changed_record_fails_verify_and_export(workspace):
    board = done("run", saved(from_columns({"a": [1]})))["leaderboard"]["id"]
    Path("key.pem").write_text(cli("key").out)
    done("checkpoint", "-o", "kept.json")
    assert done("verify", "--checkpoint", "kept.json", "--key", "key.pem")["verified"]
    disarm(workspace)
    forged = workspace.store.resolve(board).model_copy(update={"created_by": "forger"}).to_bytes()
    sql(workspace, "UPDATE leaderboards SET body = :body", body=forged)
    for words in (["verify"], ["export", board, "-o", "forged.zip"]):
        failed = done(*words, code=1)
        assert (failed["verified"], failed["record_id"], failed["problem"].count(board)) == (False, board, 1)
    assert not Path("forged.zip").exists()


def test_tokens_are_created_listed_and_revoked(workspace):
    token = done("token", "create", "--role", "viewer", "--name", "auditor", "--expires", "12h")
    assert done("token", "list") == workspace.tokens()
    assert done("token", "revoke", token["id"])["status"] == workspace.show(token["id"])["status"] == "revoked"


def test_the_callers_own_code_and_scorer_run(workspace, server, where):
    set_world(workspace, "march")
    write_app(CLAIMS)
    Path("checks.py").write_text("def score(case):\n    return case.output == 'We deny it.'\n")
    server.script = lambda request: "deny"
    design = {
        "name": "pipeline",
        "dataset": {"rows": [{"claim_id": f"C-{number}"} for number in range(3)]},
        "workflow": "app.py:decide",
        "models": {"m": model(server)},
        "evaluators": [{"type": "python", "function": "checks.py:score"}],
    }
    ran = done("run", saved(design))
    assert (ran["received"], entries(ran)["m"]["score"], ran) == (where == "remotely", 1, workspace.show(ran["id"]))
    [execution] = workspace.list("executions", subject="C-1")
    assert (execution["received"], execution["replayable"]) == (where == "remotely", True)
    assert "rules-march" in server.requests[0].prompt
    assert done("verify")["verified"]
