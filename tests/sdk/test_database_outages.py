"""An application's calls wait while PostgreSQL is away, and then nothing is lost or stored twice."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg
import pytest

from onrecord import Workspace
from onrecord.domain.content import Content
from onrecord.domain.errors import Conflict, StoreUnavailable
from onrecord.domain.evidence import Hold
from onrecord.store import patient
from onrecord.store.patient import Patience, PatientStore
from tests.support.apps import letters, load_app, newest, replay_newest
from tests.support.kit import cli, wait_until
from tests.support.postgres import Postgres

WAITING = "Recording waits up to"


@pytest.fixture(scope="module")
def postgres():
    """Its log is written late, so that a crash loses whatever was committed without a flush."""
    with Postgres() as server:
        with psycopg.connect(server.new_database(), autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET wal_writer_delay = '10s'")
            connection.execute("SELECT pg_reload_conf()")
        yield server


@pytest.fixture
def workspace(postgres, monkeypatch):
    monkeypatch.setenv("ONRECORD_DATABASE_URL", postgres.new_database(synchronous_commit="off"))
    with Workspace() as opened:
        yield opened


@pytest.fixture
def restart(postgres, caplog):
    """Stops PostgreSQL, and starts it again once a call waits for it."""
    starters = []

    def start():
        try:
            wait_until(lambda: WAITING in caplog.text)
        finally:
            postgres.start()

    def stop(mode="immediate"):
        postgres.stop(mode)
        starters.append(threading.Thread(target=start))
        starters[-1].start()

    yield stop
    for starter in starters:
        starter.join()


@contextmanager
def losing_a_commit(monkeypatch, number, *, went_through, meanwhile=lambda: None):
    """Ends the connection at the COMMIT of the write with this number. Gives a list that then holds the number."""
    commit, numbers, lost = psycopg.Connection.commit, count(), []

    def cut(connection):
        wrote = connection.execute("SELECT txid_current_if_assigned()").fetchone()[0]
        if not wrote or next(numbers) != number:
            return commit(connection)
        if went_through:
            commit(connection)
        connection.close()
        lost.append(number)
        meanwhile()
        raise psycopg.OperationalError("server closed the connection unexpectedly")

    with monkeypatch.context() as patch:
        patch.setattr(psycopg.Connection, "commit", cut)
        yield lost


def assert_whole(workspace, claim_ids):
    executions = [workspace.show(one["id"]) for one in workspace.list("executions", limit=1000)]
    assert sorted(one["subjects"][0] for one in executions) == sorted(claim_ids)
    assert sorted(letters()) == sorted(f"{claim_id} deny" for claim_id in claim_ids)
    for one in executions:
        assert (one["status"], one["replayable"]) == ("SUCCEEDED", True)
        assert [step["kind"] for step in one["steps"]] == ["tool", "model", "tool"]
    assert cli("verify").code == 0


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_concurrent_calls_outlast_a_restart(workspace, claims, restart, mode):
    claim_ids = [f"C-{number}" for number in range(24)]
    with ThreadPoolExecutor(4) as threads:
        verdicts = threads.map(claims.decide, claim_ids)
        wait_until(letters)
        restart(mode)
        assert [one["verdict"] for one in verdicts] == ["deny"] * 24
    assert_whole(workspace, claim_ids)


def test_a_crash_takes_no_step_that_the_execution_has_gone_past(workspace, claims, server, restart):
    server.script = lambda request: restart() or "deny"
    claims.decide("C-1")
    assert_whole(workspace, ["C-1"])
    server.script = lambda request: "deny"
    assert replay_newest(workspace)["result"] == "reproduced"


def test_an_applications_first_call_waits_too(workspace, claims, restart):
    restart()
    claims.decide("C-1")
    assert_whole(workspace, ["C-1"])


@pytest.mark.parametrize("went_through", [True, False])
def test_each_commit_is_stored_once_when_its_answer_is_lost(workspace, claims, monkeypatch, went_through):
    claims.decide("C-first")
    claim_ids = ["C-first"]
    for number in count():
        Path("tariffs.csv").write_text(f"edition {number}")
        claim_ids.append(f"C-{number}")
        with losing_a_commit(monkeypatch, number, went_through=went_through) as lost:
            claims.decide(claim_ids[-1])
        if not lost:
            break
    assert number >= 6
    assert_whole(workspace, claim_ids)
    assert replay_newest(workspace)["result"] == "reproduced"


def test_content_that_can_be_read_only_once_survives_a_repeat(workspace, monkeypatch):
    store = PatientStore(workspace.store, Patience())
    with losing_a_commit(monkeypatch, 0, went_through=False) as lost:
        hold = store.save("hold.placed", store.new(Hold), iter([Content.of("reason", "Audit")]))
    assert (lost, store.value(hold.id, "reason")) == ([0], "Audit")


def test_another_writers_commit_is_not_taken_for_the_lost_one(workspace, monkeypatch):
    store = PatientStore(workspace.store, Patience())
    hold = store.save("hold.placed", store.new(Hold))

    def change(writer, reason):
        writer.save("hold.placed", hold, [Content.of("reason", reason)])

    with (
        losing_a_commit(monkeypatch, 0, went_through=False, meanwhile=lambda: change(workspace.store, "theirs")),
        pytest.raises(Conflict),
    ):
        change(store, "ours")
    assert store.value(hold.id, "reason") == "theirs"


def test_the_wait_is_limited_and_later_calls_do_not_wait_again(workspace, postgres, monkeypatch):
    app = load_app("@onrecord.workflow\ndef echo(text):\n    return text")
    app.echo("before")
    monkeypatch.setattr(patient, "WAIT_S", 0.3)
    postgres.stop()
    try:
        with pytest.raises(StoreUnavailable, match=r"not come back within 0\.3 s"):
            app.echo("during")
        with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
            patch.setattr(patient.random, "uniform", lambda *_: pytest.fail("It paused."))
            app.echo("still")
    finally:
        postgres.start()
    assert (app.echo("after"), newest(workspace)["output"], len(workspace.list("executions"))) == ("after", "after", 2)
