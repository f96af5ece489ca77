import json

import pytest

from tests.support.apps import load_app, register_model
from tests.support.model_server import ModelServer, error
from tests.support.monitoring import RISKY, WITHOUT_A_MODEL, Claims, signals
from tests.support.otlp import imported, traced_call

APPROVED = {"type": "regex", "name": "approved", "pattern": "approve"}
JUDGE = {"type": "judge", "name": "kind", "model": "judge", "rubric": "Is it kind?", "range": [1, 5]}
CALL_USD = 15e-6


@pytest.fixture
def app(workspace, server):
    server.script = lambda request: json.dumps({"score": 5, "reason": "Yes"})
    register_model(workspace, server, "judge", price={"input": 1, "output": 1})
    return Claims(workspace)


def test_a_sample_is_scored_once_and_off_the_applications_path(app, workspace, server):
    app.decide(100)
    app.watch(evaluators=[JUDGE], sample=0.5)
    app.decide(100)
    assert server.requests == []
    app.check(), app.check()
    assert 65 < len(server.requests) == len(workspace.list("executions", score="kind = 5")) < 135
    assert app.state()["spent_usd"] == pytest.approx(len(server.requests) * CALL_USD)


def test_a_fall_in_a_score_is_given_on_its_own_scale(app, workspace, server):
    app.decide(100)
    app.watch(evaluators=[JUDGE], sample=1)
    assert app.check() == []
    server.script = lambda request: json.dumps({"score": 2, "reason": "No"})
    app.decide(50)
    [alert] = app.check()
    assert alert["summary"].startswith("The mean of kind fell from 5.000 to about 2.")
    assert len(workspace.list("executions", **alert["findings"][0]["filters"])) == len(alert["affected"]) == 50
    workspace.export(alert["id"], output="alert.zip")


def test_a_score_and_the_decision_behind_it_are_one_alert(app):
    app.decide(200)
    app.watch(evaluators=[APPROVED], sample=1)
    app.decide(100, RISKY)
    assert list(map(signals, app.check())) == [["decision", "score"]]


def test_the_workflows_own_scores_are_watched_and_hand_picked_ones_are_not(app, workspace):
    app.app = load_app(WITHOUT_A_MODEL.replace('decision="verdict"', f"evaluators=[{APPROVED}]"))
    app.decide(200)
    app.watch()
    for execution in workspace.list("executions", limit=3):
        workspace.evaluate(execution["id"], evaluator=APPROVED | {"name": "other"})
    app.decide(100, RISKY)
    assert (list(map(signals, app.check())), "other" in app.state()["watching"]) == ([["score"]], False)


def test_the_budget_holds_for_thirty_days_and_decisions_are_still_watched(app, server):
    app.decide(200)
    app.watch(evaluators=[JUDGE], sample=1, budget_usd=20 * CALL_USD)
    [stuck] = app.check()
    assert (stuck["kind"], "budget" in stuck["problem"], len(server.requests)) == ("stuck", True, 20)
    assert "cannot score" in app.state()["notes"][0]
    app.decide(80, RISKY)
    assert ([one["kind"] for one in app.check(hours=1)], len(server.requests)) == (["stuck", "change"], 20)
    app.decide(5)
    app.check(days=32)
    assert len(server.requests) == 25


def test_a_judge_that_is_down_is_one_alert_and_its_work_waits(app, workspace, server):
    working, server.script = server.script, lambda request: error(401, "Revoked.")
    app.watch(evaluators=[JUDGE, APPROVED], sample=1)
    app.decide(20)
    app.check()
    [stuck] = app.check()
    assert ("Revoked." in stuck["problem"], len(workspace.list("executions", score="approved >= 0"))) == (True, 20)
    app.review(stuck)
    assert (app.check(hours=1), len(app.check(hours=25))) == ([], 1)
    server.script = working
    app.check()
    assert len(workspace.list("executions", score="kind = 5")) == 20


def test_an_evaluator_that_cannot_apply_is_an_alert(app):
    app.watch(evaluators=["groundedness"], sample=1)
    app.decide(12)
    [stuck] = app.check()
    assert "no `context`" in stuck["problem"]


def test_a_traced_workflow_is_scored_and_its_served_model_watched(workspace):
    first = imported(workspace, traced_call(call={"gen_ai.response.model": "m-march"}))
    claims = Claims(workspace)
    claims.watch(workflow=first["workflow"], evaluators=[APPROVED | {"pattern": "Paris"}], sample=1)
    assert claims.check() == []
    imported(workspace, traced_call(call={"gen_ai.response.model": "m-april"}, trace=2))
    [alert] = claims.check()
    assert (alert["cause"]["kind"], len(workspace.list("executions", score="approved = 1"))) == ("served_model", 2)


def test_work_that_recovers_says_so_and_a_relapse_joins_its_alert(app, workspace, server):
    working, failing = server.script, lambda request: error(401, "Revoked.")
    app.watch(evaluators=[JUDGE], sample=1)
    seen = []
    for script, hours in [(failing, 0), (working, 0.1), (failing, 0.2), (working, 0.3), (working, 2)]:
        server.script = script
        app.decide(12)
        [alert] = app.check(hours=hours)
        seen.append(alert["has_ended"])
    assert (seen, "no longer stuck" in alert["summary"]) == ([False, True, False, False, True], True)
    workspace.export(alert["id"], output="alert.zip")


def test_a_judge_that_changed_under_its_name_is_the_cause_and_the_inputs_are_not(workspace, server):
    with ModelServer(lambda request: json.dumps({"score": 5, "reason": "Yes"})) as judge:
        register_model(workspace, judge, "judge")
        app = Claims(workspace, server)
        app.decide(100)
        app.watch(evaluators=[JUDGE], sample=1)
        app.check()
        judge.script = lambda request: json.dumps({"score": 2, "reason": "No"})
        app.decide(50)
        [alert] = app.check()
        workspace.drift(**alert["study_filters"], limit=40, reason="x")
        assert app.check()[0]["cause"]["kind"] == "evaluator"
