"""A workflow's figures over time, on its page and at /metrics."""

import html
import math
import random
import re
from statistics import fmean

import pytest

from onrecord import Workspace
from onrecord.domain.ids import timestamp
from onrecord.domain.values import as_text
from onrecord.executions import kept_tallies
from onrecord.executions.trends import PERIODS, trend
from onrecord.store.assets import make_current, put_asset
from tests.support.monitoring import Claims
from tests.support.pages import scraped, words
from tests.support.production import Production, ago

PAGE = "/workflow?name=decide&period=30d"


def mixed(production, chance, count):
    """Writes executions of every sort, and gives each of the workflow's own with its decision and scores."""
    versions, made = [production.evaluator("fair", revision) for revision in (1, 2)], []
    for number in range(count):
        decision = chance.choice(["pay", "pay", "DENY", "deny", {"refer": "a&b"}, None, f"note {number} {count}"])
        fields = {
            "started_at": ago(hours=chance.choice([chance.uniform(0, 30), chance.uniform(120, 1000)])),
            "status": chance.choice(["SUCCEEDED"] * 5 + ["FAILED", "RUNNING"]),
            "cost_usd": chance.choice([None, 0.0, chance.random()]),
            "latency_ms": chance.choice([None, 1000 * chance.random(), 3000 * chance.random()]),
        }
        execution = production.run(decision, **fields)
        scores = {one.version: chance.choice([None, 0, chance.random()]) for one in versions if chance.random() < 0.4}
        for version, score in scores.items():
            production.score(execution, versions[version - 1], score)
            production.score(execution, versions[version - 1], 1, check_for="rpl_1")
        made.append((execution, None if decision is None else as_text(decision).casefold(), scores))
        production.run(decision, **fields | chance.choice([{"origin": "replay"}, {"workflow": "other"}]))
    production.commit()
    return made


def check(found, made):
    assert {one["text"] for one in found["decisions"]} == {"pay", "deny", '{"refer": "a&b"}'}
    assert sum(one["executions"] for one in found["points"]) == found["total"]["executions"] > 0
    for point in [*found["points"], found["total"]]:
        since, until = point["since"][:-1], point["until"]
        own = [one for one in made if since <= one[0].started_at <= until]
        statuses, decisions = [one.status for one, _, _ in own], [one for _, one, _ in own if one is not None]
        costs = [one.cost_usd for one, _, _ in own if one.cost_usd is not None]
        times = sorted(one.latency_ms for one, _, _ in own if one.latency_ms is not None)
        ended = len(own) - statuses.count("RUNNING")
        assert point["executions"] == len(own)
        assert point["failure_share"] == (statuses.count("FAILED") / ended if ended else None)
        shares = [decisions.count(one["text"]) / len(decisions) if decisions else None for one in found["decisions"]]
        assert point["decision_shares"] == shares
        assert point["other_decisions"] == sum(one.startswith("note") for one in decisions)
        assert point["mean_cost_usd"] == (pytest.approx(fmean(costs)) if costs else None)
        for key, share in (("median_ms", 50), ("p95_ms", 95)):
            assert point[key] == (times[math.ceil(share * len(times) / 100) - 1] if times else None)
        assert sorted(one["evaluator"]["version"] for one in found["scores"]) == [1, 2]
        for score, mean in zip(found["scores"], point["scores"], strict=True):
            given = [value for _, _, some in own if (value := some.get(score["evaluator"]["version"])) is not None]
            assert mean == (pytest.approx(fmean(given)) if given else None)


def test_the_figures_equal_a_plain_count_as_executions_arrive_late_end_and_are_scored(each_database, workspace):
    store, chance = workspace.store, random.Random(1)
    production = Production(store)
    made = mixed(production, chance, 150)
    for _ in range(2):
        for period in PERIODS:
            check(trend(store, "decide", period), made)
        check(trend(store, "decide", "30d", ago(days=9)), made)
        for place, (execution, decision, scores) in enumerate(made):
            if execution.status == "RUNNING" and place % 2:
                ended = store.get(type(execution), execution.id).model_copy(update={"status": "FAILED"})
                made[place] = store.save("execution.sealed", ended), decision, scores
            elif place % 7 == 0 and 1 not in scores:
                scores[1] = 0.25
                production.score(execution, production.evaluator("fair"), 0.25)
        production.commit()
        check(trend(store, "decide", "30d"), made)
        made += mixed(production, chance, len(made) // 5)


def test_a_declared_decision_is_not_charted_as_a_score(workspace):
    Claims(workspace).decide(30)
    found = trend(workspace.store, "decide", "30d")
    assert (len(found["decisions"]), found["scores"]) == (2, [])


def test_only_the_hours_that_changed_are_counted_again(workspace, monkeypatch):
    production, counted, count = Production(workspace.store), [], kept_tallies.tally_hours
    mixed(production, random.Random(2), 40)
    trend(workspace.store, "decide", "30d")
    monkeypatch.setattr(kept_tallies, "tally_hours", lambda *given: counted.append(given[2:]) or count(*given))
    late = production.run(started_at=ago(days=3))
    production.commit()
    trend(workspace.store, "decide", "30d")
    assert [(len(hours), ids) for hours, ids in counted] == [(1, (late.id, late.id))]


def test_each_link_finds_as_many_executions_as_its_figure_says(each_database, workspace, studio):
    mixed(Production(workspace.store), random.Random(3), 60)
    client = studio.client("viewer")
    charts, _, table = client.get("/workflow?name=decide&period=13w").text.partition("<table>")
    cells = re.findall(r'<a href="(/executions[^"]+)">([^<]+)</a>(?: <small>\((\d+)\))?', table)
    assert set(re.findall(r'<a href="(/executions[^"]+)" tabindex', charts)) == {href for href, _, _ in cells}
    for kind in ("status=FAILED", "decision=deny", "decision=%7B", "score=fair%40", "score=cost", "score=latency"):
        assert any(kind in href for href, _, _ in cells)
    for href, count in {href: count or text for href, text, count in cells}.items():
        assert re.search(rf" {count} executions? of decide found", words(client.get(html.unescape(href)))), href


def test_an_empty_day_is_a_gap_and_an_unknown_cost_is_not_zero(workspace, studio):
    production = Production(workspace.store)
    for days in (5, 4, 2):
        production.run(started_at=ago(days=days))
    production.commit()
    page = studio.client("viewer").get(PAGE)
    assert [path.count("M") for path in re.findall(r' class="path" d="([^"]*)"', page.text)] == [2, 2]
    assert "No execution's cost is known" in words(page) and "$" not in words(page) and "UTC" in words(page)
    assert "It did not run in this period" in words(studio.client("viewer").get(f"{PAGE}&until=2020-01-01"))
    for bad in ("until=March", "until=0001-01-01", "period=1y"):
        assert 400 <= studio.client("viewer").get(f"/workflow?name=decide&{bad}").status_code < 500


def test_versions_are_marked_if_the_workflow_uses_their_asset(workspace):
    store, production = workspace.store, Production(workspace.store)
    first, second = (put_asset(store, "policy", "rules", {"text": text}) for text in "ab")
    for asset in (first, put_asset(store, "policy", "unrelated", {"text": "c"}), second):
        make_current(store, asset)
    production.use(first)
    production.run()
    production.run(started_at=ago(days=3))
    production.commit()
    marks = trend(store, "decide")["went_live"]
    assert [(one["version"]["id"], one["is_used"]) for one in marks] == [(first.id, True), (second.id, False)]
    assert trend(store, "decide", "7d", ago(days=2))["went_live"] == []


def test_metrics_have_the_pages_figures_and_no_decision_that_may_name_someone(workspace, studio):
    production = Production(workspace.store)
    fair = production.evaluator("fair")
    for number in range(25):
        production.score(production.run("pay", latency_ms=100.0 * number), fair, number % 2)
        production.run("pay Jane Roe", subject="C-1")
        production.run(f"call customer {number % 12}", status="FAILED")
    production.run(started_at=ago(hours=25))
    production.commit()
    scorer = sorted(["decide", "fair", "fair@1", fair.digest[7:19]])
    assert scraped(studio.client("viewer")) == {
        ("workflow_executions", "decide", "succeeded"): 50,
        ("workflow_executions", "decide", "failed"): 25,
        ("workflow_executions", "decide", "running"): 0,
        ("workflow_decisions", "decide", "pay"): 25,
        ("workflow_other_decisions", "decide"): 50,
        ("workflow_score_mean", *scorer): 0.48,
        ("workflow_scored_executions", *scorer): 25,
        ("workflow_priced_executions", "decide"): 0,
        ("workflow_latency_seconds", "50", "decide"): 1.2,
        ("workflow_latency_seconds", "95", "decide"): 2.3,
    }
    assert len(trend(workspace.store, "decide", "24h")["decisions"]) == 5


def test_an_erased_decision_is_gone_and_its_execution_still_counts(each_database, workspace, studio):
    production, client = Production(workspace.store), studio.client("viewer")
    for decision, subject in [("pay Jane Roe", "C-1"), ("deny", "C-2"), ("deny", "C-1")] * 2:
        production.run(decision, subject)
    production.commit()
    assert "jane roe" in client.get(PAGE).text
    workspace.erase(subject="C-1", reason="Asked to be forgotten", confirm=True)
    page = client.get(PAGE)
    assert "jane" not in page.text and "Executions 6 " in words(page)
    assert "Share of the 2 that have a decision. deny 100%" in words(page)


def test_tenants_are_apart(workspace, studio):
    with Workspace(tenant="other") as other:
        for store, count in ((workspace.store, 2), (other.store, 3)):
            production = Production(store)
            for _ in range(count):
                production.run(f"of {store.tenant}", started_at=timestamp())
            production.commit()
    for tenant, count, foreign in (("default", 2, "of other"), ("other", 3, "of default")):
        client = studio.client("viewer", tenant)
        assert f"of {tenant}" in client.get(PAGE).text and foreign not in client.get(PAGE).text
        assert scraped(client)["workflow_executions", "decide", "succeeded"] == count
    third = studio.client("viewer", "third")
    assert third.get(PAGE).status_code == 404 and scraped(third) == {}
