"""A change that ends, and what comes after it."""

import json
import random
from pathlib import Path

import pytest

from tests.support.apps import load_app
from tests.support.monitoring import RISKY, WITHOUT_A_MODEL, Claims, signals
from tests.support.production import Production

APPROVED = {"type": "regex", "name": "approved", "pattern": "approve"}


@pytest.fixture
def app(workspace):
    claims = Claims(workspace)
    claims.decide(200)
    claims.watch()
    return claims


def claims_in(workspace, alert):
    workspace.report(alert["id"], "affected.jsonl")
    return {int(json.loads(line)["subject"][2:]) for line in Path("affected.jsonl").read_text().splitlines()}


@pytest.mark.parametrize("per_check", [10, 60, 420])
def test_a_second_incident_has_its_own_alert_however_often_the_monitor_checks(app, workspace, per_check):
    risks = [(9,)] * 6 + [(0, 8, 1, 2, 3, 4, 9, 5, 6, 7)] * 30 + [(9,)] * 6
    for tens, some in enumerate(risks, 1):
        app.decide(10, some)
        if 10 * tens % per_check == 0:
            app.check()
    first, second = app.check()
    assert (first["has_ended"], second["has_ended"]) == (True, False)
    assert set(range(205, 255)) <= claims_in(workspace, first) <= set(range(180, 290))
    assert set(range(565, 620)) <= claims_in(workspace, second) <= set(range(540, 620))
    for alert in (first, second):
        workspace.export(alert["id"], output=f"{alert['id']}.zip")


@pytest.mark.parametrize(
    ("phases", "have_ended"),
    [([(1000, 0.35), (1200, 0.2)], [True]), ([(600, 0.6), (1200, 0.4)], [False, False])],
    ids=["all the way", "half of the way"],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_fall_ends_a_change_only_if_it_goes_all_the_way(workspace, phases, have_ended, seed):
    app, production, chance = Claims(workspace), Production(workspace.store), random.Random(seed)
    app.watch()
    for count, share in [(1000, 0.2), *phases]:
        for _ in range(count):
            production.run("deny" if chance.random() < share else "pay")
        production.commit()
        alerts = app.check()
    assert [one["has_ended"] for one in alerts] == have_ended


@pytest.mark.parametrize("lead", [3, 10, 17])
def test_everyone_is_listed_wherever_in_a_block_an_incident_begins_and_ends(app, workspace, lead):
    app.decide(lead)
    app.decide(60, (9,))
    app.decide(200)
    [alert] = app.check()
    assert set(range(200 + lead, 260 + lead)) <= claims_in(workspace, alert) <= set(range(170, 300))


@pytest.mark.parametrize("accept", [True, False])
def test_reviewing_a_change_that_has_ended_leaves_a_later_one_alone(app, accept):
    app.decide(60, (9,))
    app.decide(300)
    app.decide(60, (9,))
    ended, later = app.check()
    app.review(ended, accept=accept)
    app.decide(100, (9,))
    assert [one["id"] for one in app.check()] == [later["id"]]
    app.decide(200)
    assert [one["has_ended"] for one in app.check()] == [True]


def test_a_change_is_not_filed_under_breaches_that_have_ended(workspace):
    app = Claims(workspace)
    slow = WITHOUT_A_MODEL.replace("verdict=None):", "verdict=None, slow=0):\n    time.sleep(slow)")
    app.app = load_app(slow.replace('decision="verdict"', f"evaluators=[{APPROVED}]"))
    app.decide(200)
    app.watch(limits={"latency_ms": "< 100"})
    app.decide(18, slow=0.1)
    app.check()
    app.decide(130)
    app.check()
    app.decide(100, RISKY)
    assert [(signals(one), one["has_ended"]) for one in app.check()] == [(["limit"], True), (["score"], False)]


def test_a_silence_says_that_it_ended_and_the_next_gap_has_its_own_alert(app, workspace):
    [alert] = app.check(days=9)
    app.decide(1)
    [ended] = app.check()
    assert (ended["id"], ended["has_ended"], "came again" in ended["summary"]) == (alert["id"], True, True)
    workspace.export(alert["id"], output="alert.zip")
    assert [one["has_ended"] for one in app.check(days=9)] == [True, False]
