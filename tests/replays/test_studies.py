from pathlib import Path

import pytest

from onrecord.domain.errors import BadInput, NotFound
from tests.support.apps import CLAIMS, letters, load_app, newest, set_world, write_app
from tests.support.kit import cli, definition, right
from tests.support.model_server import answer, error


def test_a_study_names_who_is_affected_and_asks_for_the_alias(workspace, server, claims):
    server.script = lambda request: answer("deny", model="m-march")
    for number in range(20):
        claims.decide(f"C-{number}")
    server.script = lambda request: "approve" if request.prompt[-1] in "13579" else "deny"
    study = workspace.drift(workflow="decide", reason="Audit")
    assert (study["verdict"], study["counts"]["compared"], study["counts"]["diverged"]) == ("drifted", 20, 10)
    assert sorted(study["affected_subjects"]) == sorted(f"C-{number}" for number in range(1, 20, 2))
    assert ({request.body["model"] for request in server.requests}, len(server.requests), len(letters())) == (
        {"m"},
        60,
        20,
    )
    shown = cli("show", study["id"])
    assert "C-19" in shown.out
    assert max(map(len, shown.out.splitlines())) <= 80


def test_stable_needs_enough_executions(workspace, server):
    experiment = workspace.run(definition(server, 80))["id"]
    few = cli("drift", "--experiment", experiment, "--limit", 10, "--repeats", 1, "--reason", "x", "--check", "--json")
    assert (few.code, few.json["verdict"]) == (1, "inconclusive")
    enough = workspace.drift(experiment=experiment, limit=few.json["executions_needed"], repeats=1, reason="x")
    assert enough["verdict"] == "stable"


def test_real_decisions_are_not_mixed_with_experiments_answers(workspace, server, claims):
    claims.decide("C-1")
    experiment = workspace.run(definition(server))["id"]
    real = cli("drift", "--reason", "x", "--repeats", 1, "--limit", 1)
    assert "leaves out 4 executions of experiments" in " ".join((real.out + real.err).split())
    study = workspace.show(workspace.list("studies")[0]["id"])
    assert (study["size"], study["matched"], study["filters"]) == (1, None, {"origin": "production"})
    for asked in ({"origin": "experiment"}, {"experiment": experiment}):
        assert workspace.drift(reason="x", repeats=1, **asked)["size"] == 4


def test_one_subprocess_for_each_version_and_nothing_is_dropped(workspace, capfd):
    source = "print('imported')\n@onrecord.workflow({})\ndef decide(number): return {{'verdict': 1}}"
    for options, count in (("decision='verdict'", 4), ("", 2)):
        app = load_app(source.format(options))
        for number in range(count):
            app.decide(number)
    app.decide(object())
    capfd.readouterr()
    study = workspace.drift(reason="test")
    assert capfd.readouterr().err.count("imported") == 2
    expected = {
        "executions": 7,
        "compared": 4,
        "no_compatible_baseline": 2,
        "not_replayable": 1,
        "incomplete": 0,
        "diverged": 0,
    }
    assert (study["counts"], len(study["not_compared"]), study["verdict"]) == (expected, 3, "inconclusive")


def test_a_cohort_picked_by_outcome_or_by_hand_gets_no_verdict(workspace, server, claims):
    for number in range(10):
        claims.decide(f"C-{number}")
    server.script = lambda request: "approve"
    ids = [one["id"] for one in workspace.list("executions")]
    for study in (workspace.drift(decision="deny", reason="x"), workspace.drift(*ids, reason="x")):
        assert (study["verdict"], study["counts"]["diverged"]) == ("inconclusive", 10)
    with pytest.raises(NotFound, match="No execution"):
        workspace.drift(decision="refer", reason="x")


def test_an_interrupted_study_is_finished_without_doubling(each_database, workspace, server):
    workspace.run(definition(server, 6))
    server.script = lambda request: right(request) if len(server.requests) < 12 else error(401, "Revoked.")
    stopped = workspace.drift(reason="x", concurrency=1)
    assert (stopped["status"], "Revoked." in stopped["explanation"]) == ("RUNNING", True)
    server.script = right
    assert workspace.retry(stopped["id"])["counts"]["compared"] == 6
    assert (len(workspace.list("replays")), len(server.requests)) == (12, 6 + 12 + 1)


def test_a_backtest_is_todays_set_up_on_the_old_facts(workspace, server, claims):
    claims.decide("C-1")
    claims.decide("C-2")
    set_world(workspace, "today")
    write_app(CLAIMS.replace("history(claim_id),", 'history(claim_id), history("new"),'))
    server.script = lambda request: "approve" if request.prompt.endswith("1") else "deny"
    backtest = workspace.backtest(workflow="decide")
    assert (
        server.requests[2].prompt
        == "prompt-today rules-today limit-march tariffs-march history-march history-today C-1"
    )
    assert (backtest["status"], backtest["leaderboard"], len(letters())) == ("COMPLETED", None, 2)
    found = [(one["subjects"], one["then"], one["now"], one["live_reads"]) for one in backtest["backtest"]["cases"]]
    assert found == [(["C-1"], "deny", "approve", ["history"]), (["C-2"], "deny", "deny", ["history"])]
    assert len(workspace.list("executions")) == len(workspace.list("executions", origin="backtest")) == 2
    assert workspace.replay(newest(workspace, origin="backtest")["id"], reason="x")["result"] == "reproduced"
    assert "1 changed, 1 the same" in cli("show", backtest["id"]).out

    Path("app.py").rename("moved.py")
    with pytest.raises(BadInput, match="where it is today with `code="):
        workspace.backtest()
    assert workspace.backtest(subject="C-1", code="moved.py:decide")["backtest"]["changed"] == 1


def test_a_study_says_what_it_could_not_hold(workspace):
    Path("rule.txt").write_text("deny")
    app = load_app("@onrecord.workflow(decision='a')\ndef decide(n): return {'a': Path('rule.txt').read_text()}")
    app.decide(1), app.decide(2)
    assert workspace.drift(reason="x")["changed_conditions"] == []
    Path("rule.txt").write_text("approve")
    [condition] = workspace.drift(reason="x")["changed_conditions"]
    assert condition.endswith("rule.txt (2 executions)")
