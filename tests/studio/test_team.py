"""Studio as a team runs it: on PostgreSQL, with workers in processes of their own, and with applications elsewhere."""

import signal
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.domain.ids import timestamp
from onrecord.evidence import retention
from onrecord.server import expiry
from tests.replays.test_retrying import APP, killed_at
from tests.support.apps import CLAIMS, letters, load_app, newest, register_model, set_world, write_app
from tests.support.kit import finish, model, spawn, wait_until
from tests.support.pages import answer, headline, settled, sheet, words
from tests.support.remote_apps import Application
from tests.support.serving import Serving
from tests.support.team import Slow, WorkerProcess


@pytest.fixture
def workspace(postgres, monkeypatch):
    monkeypatch.setenv("ONRECORD_DATABASE_URL", postgres.new_database())
    with Workspace() as opened:
        yield opened


def test_retry_replay_study_and_erasure_are_done_by_workers(workspace, server):
    own = f"/executions/{killed_at(workspace, server, 'sent')}"
    with Serving(work_here=False) as studio, WorkerProcess("first") as first, WorkerProcess("second") as second:
        client = studio.client()
        assert headline(client.get(own)) == "It stopped in the middle of send_letter"
        retried = settled(client, answer(client, f"{own}/retry", assume="done", reason="It is in the post book."))
        assert "Succeeded" in words(retried) and letters() == ["a1"]
        assert headline(settled(client, client.post(f"{own}/replay", data={"reason": "Complaint"}))) == (
            "It comes out the same"
        )

        server.script = lambda request: "deny"
        set_world(workspace, "march")
        app = load_app(CLAIMS.replace("def decide", "def assess"), "assessing")
        for number in range(2, 8):
            app.assess(f"C-{number}")
        server.script, asked = lambda request: "pay", {"reason": "Quarterly", "workflow": "assess"}
        study = settled(client, client.post("/studies/new", data=asked))
        assert "“pay” rose from 0% to 100%" in words(study)

        server.script, calls = Slow(1, lambda request: "pay"), len(server.requests)
        long_one = client.post("/studies/new", data=asked | {"repeats": "10"}).headers["Location"]
        wait_until(lambda: len(server.requests) > calls)
        assert headline(settled(client, client.post(f"{long_one}/cancel"))) == "This study was cancelled"
        wait_until(lambda: workspace.active_job(long_one.rpartition("/")[2]) is None)
        assert len(server.requests) - calls < 60 and not workspace.list("executions", origin="replay", status="RUNNING")

        erased = client.post("/evidence/erase", data={"subject": "C-2", "reason": "Asked", "confirm": 1})
        assert headline(erased) == "The content is erased"
        rows = sheet(client.get(f"/records/{study.url.path.rpartition('/')[2]}/report.csv"))
        assert [row[0] for row in rows if row[0].startswith("C-")] == [f"C-{number}" for number in range(3, 8)]
        assert len(letters()) == 7 and workspace.verify()["verified"]
        assert [job["status"] for job in workspace.list("jobs")] == ["COMPLETED"] * 4
        assert len(first.said("job completed") + second.said("job completed")) == 4


def test_an_execution_from_another_machine_is_read_replayed_and_erased(workspace, server):
    workspace.add_connection("m", **model(server))
    write_app(APP.format(arguments="verdict"))
    with Serving(allow_code=["default"]) as studio:
        client, elsewhere = studio.client(), Application(studio.url, studio.token("recorder"))
        dying = spawn(program=["app.py"], DIE_AT="sent", **elsewhere.environment)
        assert finish(dying).code == -signal.SIGKILL
        elsewhere.cli("outbox", "--send")
        key = newest(workspace)["id"]
        own, page = f"/executions/{key}", client.get(f"/executions/{key}")
        assert "Interrupted" in words(page) and "send_letter" in words(page) and "outcome is unknown" in words(page)
        assert f'href="{own}/retry"' not in page.text and "can be retried only there" in words(page)
        assert client.post(f"{own}/retry").status_code == 409

        assert elsewhere.cli("retry", key, "--assume", "done", "--reason", "It is in the post book.").code == 0
        Path("app.py").unlink()
        page = client.get(own)
        assert "Succeeded" in words(page) and f'href="{own}/backtest"' not in page.text
        replay = settled(client, client.post(f"{own}/replay", data={"reason": "Complaint"}))
        assert (headline(replay), letters()) == ("It comes out the same", ["a1"])
        client.post("/evidence/erase", data={"subject": "C-1", "reason": "Asked", "confirm": 1})
        assert headline(client.get(own)) == "Its content was erased"


def test_the_daily_run_erases_what_has_aged_but_for_a_hold(workspace, server, monkeypatch):
    register_model(workspace, server)
    app = load_app(APP.format(arguments="verdict"))
    for subject in ("C-1", "C-2"):
        app.decide(subject)
    held, aged = (f"/executions/{one['id']}" for one in workspace.list("executions"))
    for name in ("FIRST_S", "DAY_S"):
        monkeypatch.setattr(expiry, name, 0.2)
    with Serving() as studio:
        client = studio.client()
        client.post("/evidence/holds", data={"held": "C-2", "matter": "Suit"})
        client.post("/evidence/retention", data={"days": "30", "grounds": "Policy 7", "confirm": 1})
        assert headline(client.get(aged)) == "a1"
        monkeypatch.setattr(retention, "cutoff", lambda days: timestamp())  # as if the days had passed
        wait_until(lambda: headline(client.get(aged)) == "Its content was erased")
        assert headline(client.get(held)) == "a1" and "What had aged 1 execution" in words(client.get("/evidence"))
        client.post(
            f"/evidence/holds/{(hold := workspace.holds()[0]['id'])}/release", data={f"release_{hold}": "Settled"}
        )
        wait_until(lambda: headline(client.get(held)) == "Its content was erased")
    assert workspace.verify()["verified"]
