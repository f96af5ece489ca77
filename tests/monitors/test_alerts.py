import csv
import json
import random
from datetime import UTC, datetime
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.domain.errors import Conflict, Forbidden
from onrecord.domain.ids import timestamp
from onrecord.evidence import retention
from onrecord.monitors import checking, readings, watching
from onrecord.monitors.watch import save_watch, watch_of
from tests.evidence.kit import assert_gone
from tests.support.apps import load_app
from tests.support.kit import cli
from tests.support.monitoring import RISKY, USUAL, WITHOUT_A_MODEL, Claims, signals
from tests.support.otlp import as_json, imported, span, traced_call


@pytest.fixture
def app(workspace):
    """A workflow under a monitor, with a reference in which one claim in five is denied."""
    claims = Claims(workspace)
    claims.decide(200)
    claims.watch()
    return claims


def test_one_change_gives_one_alert_that_stays_open_until_it_is_reviewed(each_database, app, workspace):
    app.decide(100)
    assert (cli("monitor").code, app.state()["reference_size"], app.state()["watched"]) == (0, 200, 100)
    app.decide(80, RISKY)
    [alert] = app.check()
    [move, _] = alert["findings"][0]["moves"]
    assert (move["name"], round(move["before"], 1), move["after"] > 0.7) == ("deny", 0.2, True)
    assert alert["summary"].startswith("The share of the decision “deny” rose from 20")
    app.decide(200, RISKY)
    assert [one["id"] for one in app.check()] == [one["id"] for one in workspace.list("alerts")] == [alert["id"]]
    assert workspace.show(alert["id"])["findings"][0]["since_alert"] == {"count": 200, "mean": 0.8}
    shown = cli("monitor")
    assert (shown.code, "The cause cannot be told" in shown.words) == (1, True)
    assert max(map(len, (shown.out + cli("show", alert["id"]).out).splitlines()[:12])) <= 80

    assert cli("review", alert["id"], "--accept", "--reason", "A storm").code == 0
    app.decide(200, RISKY)
    assert cli("monitor").code == 0
    assert [len(workspace.list("alerts", status=status)) for status in ("open", "accepted")] == [0, 1]
    with pytest.raises(Forbidden, match=r"accepted .* already"):
        app.review(alert, accept=False)
    app.decide(100)
    [back] = app.check()
    assert back["findings"][0]["moves"][0]["name"] == "approve"
    assert workspace.verify()


def test_a_change_soon_after_an_accepted_one_is_noticed(app):
    app.decide(40, verdict="refer")
    app.review(app.check()[0])
    app.decide(40, verdict="refer")
    app.decide(40, verdict="defer")
    assert "“defer” rose" in app.check()[0]["summary"]


def test_the_reference_is_the_last_executions_or_the_last_week_if_that_is_more(workspace, monkeypatch):
    monkeypatch.setattr(readings, "REFERENCE_SIZE", 10)
    claims = Claims(workspace)
    claims.decide(30)
    claims.watch()
    claims.check()
    assert claims.state()["reference_size"] == 30
    store, end = workspace.store, workspace.store.ledger_size()
    start = readings.start_of_reference(store, "decide", end, datetime.now(UTC))
    assert len(list(readings.ended_in(store, "decide", start, end))) == 10


def test_rejecting_keeps_the_old_reference(app):
    app.decide(80, RISKY)
    [alert] = app.check()
    app.decide(100, RISKY)  # before the review, and not yet read
    app.review(alert, accept=False)
    app.decide(200)
    assert app.check() == []
    app.decide(80, RISKY)
    [again] = app.check()
    app.review(again, accept=False)
    app.decide(80, RISKY)
    assert len(app.check()) == 1


def test_a_return_to_the_old_level_is_added_to_the_open_alert(app, workspace):
    app.decide(60, (-1, 0))
    [alert] = app.check()
    assert "failure" in signals(alert)
    app.decide(300)
    [alert] = app.check()
    assert any(one["is_return"] and "fell" in one["text"] for one in alert["findings"])
    workspace.export(alert["id"], output="alert.zip")
    app.review(alert)
    app.decide(200)
    assert app.check() == []
    app.decide(60, (-1, 0))
    assert len(app.check()) == 1


def test_a_change_that_ended_between_two_checks_says_so_at_once(app):
    app.decide(40, (9,))
    app.decide(200)
    [alert] = app.check()
    assert [one["is_return"] for one in alert["findings"]] == [False, True]


def test_a_second_change_gets_an_alert_of_its_own(app):
    app.decide(200, RISKY)
    app.check()
    app.decide(100, (-1, *RISKY))
    assert list(map(signals, app.check())) == [["decision"], ["failure"]]


def test_a_new_kind_of_decision_is_noticed(app):
    for _ in range(15):
        app.decide(5)
        app.decide(3, verdict="Refer")
    [alert] = app.check()
    assert alert["findings"][0]["moves"][0] | {"after": 0, "after_count": 0, "before_count": 0} == {
        "name": "Refer", "before": 0, "before_count": 0, "after": 0, "after_count": 0,
    }  # fmt: skip


def test_without_a_reference_the_first_executions_are_one(workspace):
    claims = Claims(workspace)
    claims.watch()
    claims.decide(200)
    assert claims.check() == []
    claims.decide(80, RISKY)
    assert len(claims.check()) == 1


def test_only_the_last_level_before_the_start_is_the_reference(workspace):
    claims = Claims(workspace)
    claims.decide(200)
    claims.decide(150, RISKY)
    claims.watch()
    claims.decide(200, RISKY)
    assert claims.check() == []


def test_a_new_version_keeps_the_reference_and_switching_off_forgets_it(app):
    app.decide(10)
    app.check()
    app.decide(80, RISKY)
    app.watch(sample=0.5)
    [alert] = app.check()
    assert alert["monitor"]["version"] == 2
    app.review(alert, accept=False)
    app.watch(enabled=False)
    app.decide(200, RISKY)
    assert (app.check(), app.state()["checked_at"]) == ([], None)
    app.watch()
    app.decide(100, RISKY)
    assert app.check() == []


def test_free_text_decisions_are_not_counted_and_the_monitor_says_so(workspace):
    claims = Claims(workspace)
    claims.watch()
    for number in range(100):
        claims.decide(1, verdict=f"Pay {number}")
    assert claims.check() == []
    assert ("decisions" in claims.state()["watching"], "too varied" in claims.state()["notes"][-1]) == (False, True)


def test_the_report_lists_everyone_affected_up_to_the_review(app):
    app.decide(100, (9,))
    [alert] = app.check()
    app.decide(10, (9, 0))
    app.review(alert)
    app.decide(10, (9,))
    assert cli("report", alert["id"], "--output", "affected.csv").code == 0
    rows = list(csv.DictReader(Path("affected.csv").read_text("utf-8-sig").splitlines()))
    numbers = {int(row["subject"][2:]) for row in rows}
    assert {row["decision"] for row in rows} == {"deny"}
    assert {*range(205, 300), *range(300, 310, 2)} <= numbers <= set(range(180, 310))


def test_no_decision_is_copied_so_none_outlives_an_erasure(workspace):
    claims = Claims(workspace)
    claims.decide(200)
    claims.watch()
    for _ in range(40):
        claims.app.decide("C-gone", 0, "Refuse Ms Quill")
    [alert] = claims.check()
    assert "Refuse Ms Quill" in alert["summary"]
    workspace.erase(subject="C-gone", reason="Asked", confirm=True)
    assert_gone(workspace, "Quill", "quill", "C-gone")
    assert workspace.show(alert["id"])["summary"].startswith("The share of one decision rose")
    workspace.export(alert["id"], output="alert.zip")
    claims.decide(20)
    assert len(claims.check()) == 1


def test_an_erasure_raises_no_alert(app, workspace):
    for _ in range(10):
        app.app.decide("C-gone", 9)
    app.decide(1, (0,))
    app.check()
    workspace.erase(subject="C-gone", reason="Asked", confirm=True)
    app.decide(300)
    assert (app.check(), watch_of(workspace.store, "claims").names["decision"].keys_given) == ([], 2)


def test_after_retention_has_erased_everything_the_reference_starts_anew(app, workspace, monkeypatch):
    app.check()
    monkeypatch.setattr(retention, "cutoff", lambda days: timestamp())
    assert retention.expire(workspace.store, 1, confirm=True)["executions"] == 200
    app.decide(200)
    assert app.check() == []
    app.decide(80, RISKY)
    assert len(app.check()) == 1


def test_latency_alerts_only_with_a_limit_and_not_for_a_rare_outlier(app):
    app.decide(30)
    app.watch(limits={"latency_ms": "< 60000"})
    assert app.check() == []
    app.watch(limits={"latency_ms": "< 0"})
    app.decide(5)
    assert app.check() == []
    app.decide(30)
    [alert] = app.check()
    assert (signals(alert), "broke the limit latency < 0.0 ms" in alert["summary"]) == (["limit"], True)
    app.review(alert)
    app.decide(50)
    assert app.check() == []


def test_breaches_that_ended_say_so_and_accepting_them_loosens_nothing(workspace):
    app = Claims(workspace)
    app.app = load_app("@onrecord.workflow()\ndef decide(claim, slow): time.sleep(slow)")
    app.watch(limits={"latency_ms": "< 100"})
    app.decide(18, (0.1,))
    app.check()
    app.decide(130, (0,))
    [alert] = app.check()
    assert "That has ended" in alert["summary"]
    workspace.export(alert["id"], output="alert.zip")
    app.review(alert)
    app.decide(18, (0.1,))
    assert "where 5% may" in app.check()[0]["summary"]


@pytest.mark.parametrize(
    ("verdicts", "said"), [("None", "with no decision"), ("f'No. {claim}'", "free-text decisions")]
)
def test_decisions_that_go_missing_are_named_and_listed(app, workspace, verdicts, said):
    app.decide(40)
    app.check()
    decide, lost = app.app.decide, load_app(WITHOUT_A_MODEL.replace('"verdict": verdict', f'"verdict": {verdicts}'))
    for number in range(50):
        lost.decide(f"L-{number}", 0), decide(f"K-{number}", number % 10)
    [alert] = app.check()
    assert f"{said} rose from 0%" in alert["summary"]
    assert {one["subjects"][0] for one in alert["affected"]} == {f"L-{number}" for number in range(50)}
    workspace.export(alert["id"], output="alert.zip")


def test_every_decision_that_rose_is_named_and_listed(app, workspace):
    for _ in range(50):
        app.decide(1, verdict="refer"), app.decide(2, (9,))
    [alert] = app.check()
    assert {one["decision"] for one in alert["affected"]} == {"refer", "deny"}
    assert ("“refer” rose" in alert["summary"], "“deny” rose" in alert["summary"]) == (True, True)


def traces(workspace, decisions, start_s):
    """Imports a trace for each decision, a second apart from a moment in March, in a shuffled order."""
    spans = []
    for number, decision in enumerate(decisions, start_s):
        root = span(1, None, {"onrecord.workflow": "decide", "onrecord.decision": decision}, trace=number)
        spans.append(root | {key: str(int(root[key]) + number * 10**9) for key in root if key.endswith("Nano")})
    random.Random(0).shuffle(spans)
    Path("traces.json").write_text(json.dumps(as_json(spans)))
    workspace.import_traces("traces.json")


def test_traces_that_arrive_together_are_dated_by_the_first_and_old_ones_are_left_out(workspace):
    app, day = Claims(workspace), 86_400
    traces(workspace, ["keep"] * 100, 5 * day)
    app.watch()
    traces(workspace, ["remove"] * 60, day)
    assert (app.check(), "left out 60" in app.state()["notes"][-1]) == ([], True)
    traces(workspace, ["remove"] * 60, 6 * day)
    [alert] = app.check()
    assert len(workspace.list("executions", **alert["findings"][0]["filters"])) == len(alert["affected"]) == 60


def test_a_workflow_that_falls_silent_raises_one_alert_for_each_gap(app):
    assert app.check(minutes=10) == []
    [alert] = app.check(days=9)
    assert (alert["kind"], alert["cause"]) == ("silence", None)
    app.review(alert, accept=False)
    assert app.check(days=20) == []
    app.decide(1)
    assert len(app.check(days=9)) == 1


def test_a_misspelt_workflow_is_pointed_out_and_then_alerts(workspace):
    claims = Claims(workspace)
    claims.decide(1)
    Path("monitor.yaml").write_text("workflow: decid")
    assert "Did you mean 'decide'?" in cli("register", "monitor", "claims", "monitor.yaml").err
    assert (claims.check(hours=2), [one["kind"] for one in claims.check(hours=25)]) == ([], ["silence"])


def test_an_unexpected_failure_is_an_alert_and_loses_no_execution(app, monkeypatch):
    app.decide(80, RISKY)
    with monkeypatch.context() as broken:
        broken.setattr(watching, "readings_of", None)
        [stuck] = app.check()
        assert (stuck["kind"], "TypeError" in stuck["problem"], len(app.check())) == ("stuck", True, 1)
    assert [one["kind"] for one in app.check()] == ["stuck", "change"]


def test_a_check_that_lost_its_lock_cannot_commit(each_database, app, workspace):
    app.check()
    stale = watch_of(workspace.store, "claims")
    app.check()
    with pytest.raises(Conflict), workspace.store.database.writing() as connection:
        save_watch(connection, workspace.tenant, "claims", stale)


def test_an_idle_check_adds_nothing_to_the_ledger(app, workspace):
    app.check()
    size = workspace.store.ledger_size()
    checking.check_monitors(workspace.store, workspace.listener)
    assert workspace.store.ledger_size() == size


def test_other_tenants_replays_and_workflows_are_not_counted(app, workspace):
    app.decide(10, USUAL)
    workspace.drift(workflow="decide", decision="deny", limit=5, reason="x")
    imported(workspace, traced_call())
    with Workspace(tenant="other") as other:
        assert other.monitor() == {"monitors": [], "alerts": []}
    assert (app.check(), app.state()["watched"]) == ([], 10)
