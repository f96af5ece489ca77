"""The ledger's order decides which record stands, and a time that cannot be right dates nothing."""

import time
import zipfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest import mock

import pytest

from onrecord import Workspace
from onrecord.domain import ids
from onrecord.domain.errors import NotFound
from onrecord.domain.ids import timestamp
from onrecord.evidence import retention
from onrecord.experiments import browsing
from onrecord.intake.outbox import recorder
from onrecord.providers.routing import connections_of
from onrecord.store.assets import find_asset, put_asset
from tests.readers.traces.kit import MARCH_NS
from tests.support.apps import load_app, newest, register
from tests.support.kit import cli, definition
from tests.support.otlp import imported, traced_call
from tests.support.remote_apps import Application
from tests.support.serving import Serving

pytestmark = pytest.mark.usefixtures("each_database")
HOUR, YEAR = timedelta(hours=1), timedelta(days=365)
READS_RULES = """
MEANWHILE = []

@onrecord.workflow
def read():
    first = onrecord.policy("rules")
    for act in MEANWHILE:
        act()
    return [first, onrecord.policy("rules"), onrecord.policy("limits")]

@onrecord.workflow
def rules():
    return onrecord.policy("rules")
"""


@contextmanager
def clock_off_by(error):
    """Gives the ids and times of records the error of a machine's clock."""

    class Wrong(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + error

    wrong = SimpleNamespace(time_ns=lambda: time.time_ns() + int(error.total_seconds() * 1e9))
    with mock.patch.multiple(ids, time=wrong, datetime=Wrong):
        yield


def register_second_of_three_on_a_fast_clock(workspace):
    register(workspace, "policy", "rules", "v1")
    with clock_off_by(HOUR):
        register(workspace, "policy", "rules", "v2")
    register(workspace, "policy", "rules", "v3")


def test_the_version_that_was_registered_last_stays_live(workspace):
    app = load_app(READS_RULES)
    register_second_of_three_on_a_fast_clock(workspace)
    assert app.rules() == "v3"
    with clock_off_by(2 * HOUR):
        assert app.rules() == "v3"
    assert [one["version"] for one in workspace.list("assets") if one["registered"]] == [3]
    register(workspace, "policy", "rules", "v2")
    assert app.rules() == "v2"


def test_an_application_with_a_slow_clock_gets_what_was_just_registered(workspace):
    register(workspace, "policy", "rules", "v1")
    with clock_off_by(-timedelta(minutes=1)):
        assert load_app(READS_RULES).rules() == "v1"


@pytest.mark.parametrize("error", [-HOUR, timedelta(0), HOUR])
def test_an_execution_sees_the_versions_from_before_it_began(workspace, error):
    def register_both(text):
        for name in ("rules", "limits"):
            register(workspace, "policy", name, text)

    def on_another_machine():
        with clock_off_by(error):
            register_both("new")

    app = load_app(READS_RULES)
    register_both("old")
    app.MEANWHILE.append(on_another_machine)
    assert [app.read(), app.read()] == [["old"] * 3, ["new"] * 3]


def test_the_outbox_follows_the_servers_ledger_whatever_either_clock_says(workspace, monkeypatch):
    monkeypatch.setattr(recorder, "FRESH_S", 0)
    app = load_app(READS_RULES)
    register_second_of_three_on_a_fast_clock(workspace)
    with Serving() as serving, Application(serving.url, serving.token("recorder")).here():
        with clock_off_by(HOUR):
            assert app.rules() == "v3"
        for text in ("v4", "v3", "v2"):  # the application's clock has been put back
            register(workspace, "policy", "rules", text)
            assert app.rules() == text


def test_a_name_that_is_not_registered_means_its_highest_own_version(workspace):
    with clock_off_by(HOUR):
        put_asset(workspace.store, "policy", "rules", {"text": "v1"})
    put_asset(workspace.store, "policy", "rules", {"text": "v2"})
    put_asset(workspace.store, "policy", "rules", {"text": "v3"}, received=True)
    assert find_asset(workspace.store, "policy", "rules").version == 2


def test_the_connection_that_was_added_last_stands(workspace, server):
    add = "connection", "add", "claims", "--provider", "openai", "--base-url", server.url, "--model"
    with clock_off_by(HOUR):
        assert cli(*add, "old").code == 0
    assert cli(*add, "new").code == 0
    assert [one.model.model for one in connections_of(workspace.store)] == ["new"]


def test_retention_that_was_turned_off_stays_off(workspace):
    with clock_off_by(HOUR):
        workspace.set_retention(1, reason="Policy", confirm=True)
    workspace.set_retention(None, reason="A mistake", confirm=True)
    assert workspace.retention()["days"] is None


def test_a_hold_outlasts_the_release_of_one_with_a_later_time(workspace):
    with clock_off_by(HOUR):
        workspace.release_hold(workspace.hold(subject="C-1", reason="Audit")["id"], reason="Done")
    standing = workspace.hold(subject="C-1", reason="Audit")
    assert [one["id"] for one in workspace.holds()] == [standing["id"]]


def test_the_last_review_stands(workspace, server):
    experiment = workspace.run(definition(server))
    board = experiment["leaderboard"]["id"]
    with clock_off_by(HOUR):
        workspace.review(board, accept=True, reason="It looks fine")
    workspace.review(board, accept=False, reason="On second thoughts")
    assert [one["decision"] for one in workspace.show(board)["reviews"]] == ["accept", "reject"]
    assert [one["decision"] for one in browsing.snapshots_of(workspace.store, experiment["id"])] == ["reject"]
    gate = {"candidate": "A", "against": f"accepted:{experiment['name']}"}
    with pytest.raises(NotFound, match="stands accepted"):
        workspace.run(definition(server, gate=gate))
    workspace.export(board, output="bundle.zip")
    assert Workspace.verify_bundle("bundle.zip", key=workspace.public_key()["pem"])["recomputed"]
    with zipfile.ZipFile("bundle.zip") as bundle:
        [page] = [bundle.read(name).decode() for name in bundle.namelist() if name.endswith(".html")]
    assert page.index("On second thoughts") < page.index("later replaced") < page.index("It looks fine")


def test_the_leaderboard_that_was_published_last_is_the_experiments(workspace, server):
    with clock_off_by(HOUR):
        key = workspace.run(definition(server))["id"]
    last = workspace.leaderboard(key, publish=True)["id"]
    assert (workspace.leaderboard(key)["id"], workspace.show(key)["leaderboard"]["id"]) == (last, last)


def with_times(spans, wrong):
    return [one | {key: str(wrong(int(one[key]))) for key in ("startTimeUnixNano", "endTimeUnixNano")} for one in spans]


def erased_by_retention(workspace):
    workspace.set_retention(30, reason="Policy", confirm=True)
    return workspace.apply_retention()["erased"]["executions"]


@pytest.mark.parametrize(
    "wrong",
    [lambda ns: 0, lambda ns: ns // 10**9, lambda ns: ns // 10**6, lambda ns: ns // 10**3, lambda ns: 2**64 - 1],
    ids=["zero", "seconds", "milliseconds", "microseconds", "far future"],
)
def test_a_trace_whose_times_cannot_be_right_is_dated_by_its_arrival(workspace, wrong):
    before = timestamp()
    execution = imported(workspace, spans := with_times(traced_call(), wrong))
    assert before <= execution["started_at"] == execution["finished_at"] <= timestamp()
    assert (execution["trace"]["dated_by"], execution["latency_ms"], execution["replayable"]) == ("arrival", None, True)
    assert {(one["started_at"], one.get("latency_ms")) for one in execution["steps"]} == {
        (execution["started_at"], None)
    }
    assert {str(one["start_ns"]) for one in execution["trace"]["spans"]} == {one["startTimeUnixNano"] for one in spans}
    assert "its arrival" in cli("show", execution["id"]).words
    assert erased_by_retention(workspace) == 0


def test_a_trace_that_ends_before_it_starts_has_no_latency(workspace):
    root, call = traced_call()
    swapped = {"startTimeUnixNano": root["endTimeUnixNano"], "endTimeUnixNano": root["startTimeUnixNano"]}
    assert imported(workspace, [root | swapped, call])["latency_ms"] is None


@pytest.mark.parametrize("time_ns", [0, 2**63])
def test_one_spans_wrong_time_does_not_date_its_trace(workspace, time_ns):
    root, call = traced_call()
    execution = imported(workspace, [root, *with_times([call], lambda _: time_ns)])
    assert datetime.fromisoformat(execution["started_at"]).timestamp() == pytest.approx(MARCH_NS / 1e9, abs=1)
    assert (execution["trace"]["dated_by"], execution["latency_ms"]) == ("spans", 9998)
    assert {one["name"]: one.get("latency_ms") for one in execution["steps"]} == {"span 1": 9998, "m": None}
    assert "its arrival" not in cli("show", execution["id"]).words
    assert erased_by_retention(workspace) == 1


@pytest.mark.parametrize("error", [-50 * YEAR, 50 * YEAR], ids=["decades slow", "decades fast"])
def test_retention_counts_from_arrival_for_an_application_whose_clock_is_unset(workspace, monkeypatch, error):
    register(workspace, "policy", "rules", "v1")
    monkeypatch.setattr("onrecord.intake.recording.timestamp", lambda: timestamp(datetime.now(UTC) + error))
    with Serving() as serving, Application(serving.url, serving.token("recorder")).here():
        load_app(READS_RULES).rules()
    assert abs(datetime.fromisoformat(newest(workspace)["started_at"]) - datetime.now(UTC)) > 49 * YEAR
    assert erased_by_retention(workspace) == 0
    monkeypatch.setattr(retention, "cutoff", lambda days: timestamp())
    assert erased_by_retention(workspace) == 1
