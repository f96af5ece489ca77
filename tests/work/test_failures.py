"""Workers and their database are killed, frozen and restarted."""

import signal
import sys
from contextlib import ExitStack
from subprocess import PIPE, Popen

import pytest
from sqlalchemy import select, text

from onrecord import Workspace
from onrecord.domain.jobs import Job
from onrecord.store.tables.jobs import job_strands
from onrecord.work import worker
from onrecord.work.queue import TeamQueue
from onrecord.work.records import mark_running
from onrecord.work.strands import Outcome, Strand, StrandStore, Superseded
from onrecord.workspace.service import Service
from tests.support.kit import entries, from_columns, right, wait_until
from tests.support.postgres import Postgres
from tests.support.team import Slow, WorkerProcess, ended, remote_definition

FREEZES_WITH_THE_LEDGER = """
import os, signal, sys
from contextlib import nullcontext
from pathlib import Path
from onrecord.store import database
database.WORKER_IDLE_LIMIT_S = 1
with database.Database(Path(), os.environ["ONRECORD_DATABASE_URL"], for_worker=True).writing() as connection:
    own = connection.connection.driver_connection
    with own.pipeline() if sys.argv[1] == "in a pipeline" else nullcontext():
        own.execute("SELECT size FROM ledger_heads FOR UPDATE").fetchone()
        print(flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_an_experiment_outlives_a_killed_worker_a_frozen_one_and_a_restart(server, monkeypatch):
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        monkeypatch.setenv("ONRECORD_DATABASE_URL", postgres.new_database())
        workspace, remote = stack.enter_context(Workspace()), stack.enter_context(Service()).workspace("default", "ed")
        workers = [stack.enter_context(WorkerProcess(name, OPENAI_API_KEY="sk-0123456789abcdef")) for name in "abc"]
        wait_until(lambda: all(one.said("worker started") for one in workers))
        server.script = Slow(0.6)
        view = remote.run(remote_definition(workspace, server, 150, "AB", concurrency=6))

        def holder(candidates):
            """Stops a worker that is amid a turn."""
            for one in candidates:
                one.send_signal(signal.SIGSTOP)
                started = {line["ticket"] for line in one.said("turn started") if line["stage"] == "share"}
                if started & {row.ticket for row in workspace.store.rows(select(job_strands))}:
                    return one
                one.send_signal(signal.SIGCONT)
            return None

        def taken_over_from(victim):
            held = {line["ticket"] for line in victim.said("turn started")}
            wait_until(lambda: not held & {row.ticket for row in workspace.store.rows(select(job_strands))})
            before = len(server.requests)
            wait_until(lambda: len(server.requests) > before + 12)

        wait_until(lambda: len(server.requests) > 30)
        killed = wait_until(lambda: holder(workers))
        killed.kill()
        workers.remove(killed)
        taken_over_from(killed)
        frozen = wait_until(lambda: holder(workers))
        taken_over_from(frozen)
        frozen.send_signal(signal.SIGCONT)
        assert workspace.show(view["id"])["runs"][0]["succeeded"] < 150
        postgres.stop()
        wait_until(lambda: all(one.said("the database cannot be used") for one in workers))
        postgres.start()
        server.script = right

        assert [entry["counts"]["scored"] for entry in entries(ended(remote, view)).values()] == [150, 150]
        results = sorted((one["candidate"], int(one["case_id"]), one["output"]) for one in workspace.list("executions"))
        assert results == [(name, case, f"a{case}") for name in "AB" for case in range(150)]
        events = [event["type"] for event in workspace.list("events")]
        once = ("execution.sealed", "evaluation.created", "leaderboard.published", "job.completed")
        assert [events.count(kind) for kind in once] == [300, 300, 1, 1]
        for one in workers:
            one.terminate()
            assert one.wait(60) == 0
            assert not any(word in str(one.said()) for word in ("A q1", "sk-0123456789abcdef"))


def test_a_strand_that_was_taken_over_can_write_nothing(team_database, workspace, remote):
    view, queue = remote.run(from_columns({"a": [1]})), TeamQueue(workspace.store.database)
    [row] = workspace.store.rows(select(job_strands))
    stale = StrandStore(workspace.store, Strand(*row))
    with queue.database.writing() as connection:
        connection.execute(text("DELETE FROM procrastinate_jobs"))
    queue.reissue_lost()
    for attempt in (
        lambda: mark_running(stale, stale.get(Job, view["job_id"])),
        lambda: queue.hand_on(stale, Outcome()),
        lambda: queue.end(stale, None),
        stale.board,
    ):
        with pytest.raises(Superseded):
            attempt()
    assert remote.show(view["job_id"])["status"] == "QUEUED"


@pytest.mark.parametrize("where", ["between statements", "in a pipeline"])
def test_a_frozen_worker_cannot_keep_the_ledger_locked(team_database, service, remote, monkeypatch, where):
    remote.draft(from_columns({"a": [1]}))
    if where == "in a pipeline":
        monkeypatch.setattr(worker, "WORKER_IDLE_LIMIT_S", 1)
        service.start(work_here=True)
    with Popen([sys.executable, "-c", FREEZES_WITH_THE_LEDGER, where], stdout=PIPE) as frozen:
        try:
            assert frozen.stdout.readline()
            with service.database.writing() as connection:
                connection.execute(text("SET LOCAL lock_timeout = '60s'"))
                assert connection.execute(text("SELECT tenant FROM ledger_heads FOR UPDATE")).scalar() == "default"
        finally:
            frozen.kill()


def test_a_job_that_keeps_losing_its_worker_fails(team_database, service, remote):
    view = remote.run(from_columns({"a": [1]}))
    with service.database.writing() as connection:
        connection.execute(job_strands.update().values(takeovers=11))
    service.start(work_here=True)
    assert "lost 11 times" in wait_until(lambda: remote.show(view["job_id"])["error"])
    assert ended(remote, remote.retry(view["id"]))["status"] == "COMPLETED"
