from pathlib import Path

import pytest

from tests.support.apps import load_app, register, register_model
from tests.support.kit import cli
from tests.support.model_server import error
from tests.support.monitoring import APP, RISKY, Claims, signals

DRIFT = {"every": "7d", "executions": 80}


@pytest.fixture
def app(workspace, server):
    claims = Claims(workspace, server)
    claims.decide(120)
    return claims


def test_a_version_that_went_live(app, workspace):
    app.watch()
    app.decide(30)
    policy = app.set_policy(2)
    app.decide(80)
    [alert] = app.check()
    [version] = alert["cause"]["versions"]
    assert (alert["cause"]["kind"], version["id"], signals(alert)) == ("version", policy["id"], ["action", "decision"])
    used = {one["id"] for one in workspace.list("executions", uses="rules@2", decision="deny")}
    assert {one["execution_id"] for one in alert["affected"]} == used
    assert version["made_live_by"] == policy["created_by"]
    assert "the policy rules@2" in cli("show", alert["id"]).words


def test_the_affected_include_those_under_a_later_version_which_is_named(app, workspace):
    app.watch()
    app.set_policy(2)
    app.decide(60)
    [alert] = app.check()
    app.set_policy("02")
    app.decide(20)
    workspace.report(alert["id"], "affected.jsonl")
    assert len(Path("affected.jsonl").read_text().splitlines()) == 64
    assert workspace.show(alert["id"])["cause"]["text"].endswith("Since the alert, rules@3 went live too.")


def test_a_rejected_change_that_goes_on_keeps_its_cause(app):
    app.watch()
    policy = app.set_policy(2)
    app.decide(100)
    app.review(app.check()[0], accept=False)
    app.decide(60)
    assert [one["id"] for one in app.check()[0]["cause"]["versions"]] == [policy["id"]]


def test_a_rejected_change_of_model_is_not_put_down_to_the_inputs(app, workspace):
    app.watch()
    app.harshness = 6
    app.decide(90)
    app.review(app.check()[0], accept=False)
    app.decide(60)
    [alert] = app.check()
    [finding, *_] = alert["findings"]
    assert workspace.drift(workflow="decide", until=finding["since"], limit=80, reason="x")["verdict"] == "stable"
    assert app.check()[0]["cause"]["kind"] == "unknown"
    assert len(workspace.list("executions", until=alert["study_filters"]["until"])) <= 121


def test_a_version_that_went_live_just_before_the_monitor_started(app):
    app.set_policy(2)
    app.decide(8)
    app.watch()
    app.decide(80)
    assert [one["cause"]["kind"] for one in app.check()] == ["version"]


def test_a_version_from_long_before_the_change_is_not_blamed(app):
    app.watch()
    app.set_policy("08")
    app.decide(120)
    app.decide(80, RISKY)
    [alert] = app.check()
    assert (alert["cause"]["kind"], alert["cause"]["versions"]) == ("unknown", [])


def test_a_prompt_that_only_denials_use_is_not_blamed_and_a_rollback_is(workspace, server):
    app = Claims(workspace, server)
    register(workspace, "prompt", "letter", "We regret")
    app.app = load_app(APP.replace("send_refusal(claim)\n    return", "onrecord.prompt('letter')\n    return"))
    app.set_policy(2)
    app.decide(1)
    app.set_policy(8)
    app.decide(120)
    app.watch()
    app.decide(60, RISKY)
    [alert] = app.check()
    assert (alert["cause"]["kind"], alert["cause"]["versions"]) == ("unknown", [])
    app.review(alert, accept=False)
    app.decide(60)
    app.set_policy(2)
    app.decide(60)
    assert [one["version"] for one in app.check()[0]["cause"]["versions"]] == [2]


def test_another_served_model_at_the_next_check_and_its_effects_in_the_same_alert(app):
    app.watch()
    app.served, app.harshness = "m-april", 6
    app.decide(1)
    [alert] = app.check()
    assert (alert["cause"]["kind"], alert["cause"]["served_models"]) == ("served_model", ["m-april"])
    app.decide(80)
    [same] = app.check()
    assert (same["id"], same["cause"]["kind"]) == (alert["id"], "served_model")
    assert signals(same) == ["action", "decision", "served_model"]
    app.review(alert)
    app.decide(20)
    assert app.check() == []
    app.served = "m-march"
    app.decide(1)
    assert len(app.check()) == 1


def test_a_model_that_a_person_made_live_is_a_version(app, workspace, server):
    app.watch()
    register_model(workspace, server, model="larger")
    app.served = "larger-april"
    app.decide(1)
    [alert] = app.check()
    assert (alert["cause"]["kind"], alert["cause"]["versions"][0]["kind"]) == ("version", "model")


def test_two_changes_at_once_cannot_be_told_apart(app):
    app.watch()
    app.served, app.app = "m-april", load_app(APP.replace("no such claim", "unknown claim"))
    app.decide(80, RISKY)
    [alert] = app.check()
    assert (alert["cause"]["kind"], "the code decide@2 then, and also m-april" in alert["cause"]["text"]) == (
        "unknown",
        True,
    )


def test_the_inputs_where_a_study_of_earlier_executions_is_stable(app, workspace):
    app.watch(drift=DRIFT)
    assert app.check() == []
    [scheduled] = workspace.list("studies")
    assert (scheduled["verdict"], scheduled["created_by"]) == ("stable", "monitor:claims")
    app.decide(80, RISKY)
    [alert] = app.check()
    assert alert["cause"]["kind"] == "inputs"
    assert alert["cause"]["study_id"] not in (None, scheduled["id"])  # one from before the change proves nothing
    app.check(days=6)
    assert len(workspace.list("studies")) == 2


def test_the_model_where_that_study_drifts(app):
    app.watch()
    app.check()
    app.harshness = 6
    app.decide(80)
    app.watch(drift=DRIFT | {"executions": 40})
    [alert] = app.check()
    assert (alert["cause"]["kind"], signals(alert)) == ("model", ["action", "decision", "drift"])
    assert {one["decision"] for one in alert["affected"]} == {"deny"}


def test_a_persons_study_counts_only_if_it_replays_earlier_executions(app, workspace):
    app.watch()
    app.harshness = 6
    app.decide(90)
    [alert] = app.check()
    assert workspace.drift(workflow="decide", limit=80, reason="x")["verdict"] == "stable"
    assert app.check()[0]["cause"]["kind"] == "unknown"
    workspace.drift(workflow="decide", until=alert["findings"][0]["since"], limit=30, reason="x")
    assert app.check()[0]["cause"]["kind"] == "model"


def test_a_study_that_ran_after_a_change_had_ended_does_not_blame_the_inputs(app, workspace):
    app.watch()
    app.harshness = 7
    app.decide(50)
    [alert] = app.check()
    app.harshness = 0
    app.decide(160)
    assert app.check()[0]["study_filters"] is None
    assert workspace.drift(**alert["study_filters"], limit=80, reason="x")["verdict"] == "stable"
    assert app.check()[0]["cause"]["kind"] == "unknown"


def test_drift_in_the_other_direction_is_not_the_cause(app, workspace):
    app.watch()
    app.harshness = -2
    app.decide(60, (12,))
    [alert] = app.check()
    assert workspace.drift(**alert["study_filters"], limit=80, reason="x")["verdict"] == "drifted"
    cause = app.check()[0]["cause"]
    assert (cause["kind"], "does not account for" in cause["text"]) == ("unknown", True)


def test_a_change_of_model_that_was_accepted_is_not_blamed_for_the_next(app, workspace):
    app.watch()
    app.harshness = 4
    app.decide(100)
    app.review(app.check()[0])
    app.decide(200)
    app.check()
    app.decide(80, (9,))
    [alert] = app.check()
    workspace.drift(**alert["study_filters"], limit=80, reason="x")
    assert app.check()[0]["cause"]["kind"] == "inputs"


def test_a_study_that_is_too_small_settles_nothing(app):
    app.watch(drift=DRIFT | {"executions": 10})
    app.decide(80, RISKY)
    [alert] = app.check()
    assert (alert["cause"]["kind"], "is inconclusive" in alert["cause"]["text"]) == ("unknown", True)


def test_a_scheduled_study_finds_drift_that_the_mix_does_not_show(app, workspace):
    app.watch(drift=DRIFT | {"executions": 40})
    app.harshness = 5
    [alert] = app.check()
    assert (signals(alert), alert["cause"]["kind"], len(alert["affected"])) == (["drift"], "model", 20)
    workspace.export(alert["id"], output="alert.zip")
    app.review(alert)
    app.decide(20, (0, 1, 2, 2, 9))
    app.check(days=7, minutes=1)
    assert [one["verdict"] for one in workspace.list("studies")] == ["inconclusive", "drifted"]


def test_a_study_that_cannot_run_is_an_alert_and_is_finished_later(app, workspace, server):
    app.watch(drift=DRIFT | {"executions": 20})
    working, server.script = server.script, lambda request: error(401, "Revoked.")
    [alert] = app.check()
    assert (alert["kind"], "Revoked." in alert["problem"]) == ("stuck", True)
    server.script = working
    app.check(hours=2)
    assert [one["status"] for one in workspace.list("studies")] == ["COMPLETED"]


def test_studies_stay_within_the_budget(app, server):
    before = len(server.requests)
    app.watch(drift=DRIFT, budget_usd=30 * 15e-6)
    [alert] = app.check()
    app.check(hours=2)
    assert ("budget" in alert["problem"], len(server.requests) - before) == (True, 30)
    assert app.state()["spent_usd"] == pytest.approx(30 * 15e-6)
