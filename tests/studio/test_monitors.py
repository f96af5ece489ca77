"""An editor starts a monitor, reads its alert and closes it, without a terminal."""

import csv
import time
from datetime import datetime
from pathlib import Path

from onrecord.channels.defining import add_channel, remove_channel
from tests.support.kit import wait_until
from tests.support.monitoring import RISKY, Claims
from tests.support.pages import scraped, words
from tests.support.production import Production, ago

FORM = "/workflow/monitor"
TYPED = {"name": "decide", "new": "claims", "sample": "20", "budget_usd": "20"}


def test_a_monitor_is_started_and_its_alert_is_followed_to_its_cause_and_closed(workspace, server, studio, visitor):
    claims, page = Claims(workspace, server), visitor.page
    add_channel(workspace.store, "ops", f"{studio.url}/hook", None, None, [])
    claims.decide(100)
    visitor.sign_in(studio.sign_in_link())
    visitor.follow("Workflows")
    visitor.follow("decide")
    visitor.follow("Start a monitor")
    page.get_by_label("ops").check()
    assert visitor.serious_findings() == []
    visitor.press("Start the monitor")
    visitor.sees("decide@1")
    assert scraped(studio.client("viewer"))["alerts_open", "decide"] == 0

    claims.set_policy(1)
    claims.decide(50)
    [alert] = wait_until(claims.check)
    assert scraped(studio.client("viewer"))["alerts_open", "decide"] == 1
    checked = scraped(studio.client("viewer"))["monitor_checked_timestamp_seconds", "decide", "decide"]
    assert datetime.fromisoformat(alert["created_at"]).timestamp() - 600 < checked <= time.time()
    assert "Close the alert" not in studio.client("viewer").get(f"/alerts/{alert['id']}").text
    page.goto("/")
    visitor.follow(alert["summary"])
    visitor.sees("What changed")
    assert "Policy rules@2, made live by" in visitor.text and "ops" in visitor.text
    assert visitor.serious_findings() == []
    with page.expect_download() as download:
        visitor.follow("Download all, with their subjects")
    rows = list(csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines()))
    assert "C-149" in {one["subject"] for one in rows} and {one["decision"] for one in rows} == {"deny"}

    visitor.follow("See the charts")
    visitor.sees("Alerts in this period")
    assert page.locator("figure").first.locator(".moment.bad").count() == 1 and "Open since" in visitor.text
    page.locator("figure", has_text="Decisions").locator(".series-1 a").last.dispatch_event("click")
    visitor.sees("Executions")
    page.wait_for_url("**decision=*")
    assert "executions of decide found" in visitor.text

    page.goto(f"/alerts/{alert['id']}")
    page.get_by_label("The new level is right").check()
    visitor.fill("Your reason", "The new rules are meant to be strict.")
    visitor.press("Close the alert")
    page.get_by_text("Accepted").first.wait_for()
    page.goto("/")
    assert "Open since" not in visitor.text and visitor.faults == []
    assert scraped(studio.client("viewer"))["alerts_open", "decide"] == 0


def test_the_form_keeps_what_a_file_said_and_stops_a_monitor_whose_channel_is_gone(workspace, studio, visitor):
    claims = Claims(workspace)
    claims.decide(3)
    add_channel(workspace.store, "ops", f"{studio.url}/hook", None, None, [])
    first = claims.watch(
        evaluators=["groundedness", "contains"],
        sample=0.07,
        limits={"latency_ms": "< 4000", "cost_usd": "<= 0.00005"},
        drift={"every": "36h", "executions": 50},
        notify=["ops"],
    )
    visitor.sign_in(studio.sign_in_link())
    visitor.page.goto("/workflow?name=decide")
    visitor.follow("Change or stop")
    visitor.press("Save the changes")
    visitor.sees("claims@1")

    remove_channel(workspace.store, "ops")
    visitor.follow("Change or stop")
    visitor.press("Stop the monitor")
    visitor.sees("claims@2")
    assert claims.state()["settings"] == first["spec"] | {"enabled": False, "notify": []}
    visitor.follow("Start again")
    visitor.press("Start the monitor")
    visitor.sees("claims@3")
    assert claims.state()["enabled"]


def test_bad_settings_are_refused_with_the_form_as_it_was_typed(workspace, studio):
    Claims(workspace).decide(1, RISKY)
    workspace.define("monitor", "taken", {"workflow": "another"})
    editor = studio.client("editor")
    for field, value, why in [
        ("new", "taken", "is named 'taken' already"),
        ("sample", "250", "at most 100"),
        ("latency_ms", "nan", "0 or more"),
        ("cost_usd", "cheap", "must be a number"),
        ("budget_usd", "-1", "Budget"),
        ("notify", "nowhere", "no channel"),
    ]:
        refused = editor.post(FORM, data=TYPED | {field: value})
        assert 400 <= refused.status_code < 500 and why in words(refused) and 'value="20"' in refused.text, field
    assert editor.post(FORM, data=TYPED | {"monitor": "taken"}).status_code == 404
    assert [one["name"] for one in workspace.monitoring()["monitors"]] == ["taken"]


def test_each_sort_of_alert_has_a_page_that_says_what_a_review_does(workspace, server, studio):
    claims, editor = Claims(workspace, server), studio.client("editor")
    add_channel(workspace.store, "ops", f"{studio.url}/hook", None, None, [])
    claims.decide(2)
    claims.watch(notify=["ops"])
    claims.served = "m-april"
    claims.decide(2)
    remove_channel(workspace.store, "ops")
    production = Production(workspace.store, "steady")
    for hours in range(24 * 30, 24 * 5, -1):
        production.run(started_at=ago(hours=hours))
    production.commit()
    workspace.define("monitor", "steady", {"workflow": "steady"})

    def all_three():
        claims.check()
        return len(found := {one["kind"]: one["id"] for one in claims.check(days=9)}) == 3 and found

    pages = {kind: words(editor.get(f"/alerts/{key}")) for kind, key in wait_until(all_three, 20).items()}
    assert "Served model m-april" in pages["change"] and "The new model is expected" in pages["change"]
    assert "The pause is expected" in pages["silence"] and "What changed" not in pages["silence"]
    assert "The channel has been removed" in pages["stuck"]


def test_the_study_that_an_alert_offers_keeps_its_exact_period(workspace, server, studio, visitor):
    claims = Claims(workspace, server)
    claims.decide(100)
    claims.watch()
    claims.decide(40, (9,))
    [alert] = wait_until(claims.check)
    visitor.sign_in(studio.sign_in_link())
    visitor.page.goto(f"/alerts/{alert['id']}")
    visitor.follow("study the earlier executions for drift")
    visitor.sees("New drift study")
    assert visitor.page.get_by_label("To", exact=True).input_value() == alert["study_filters"]["until"]
