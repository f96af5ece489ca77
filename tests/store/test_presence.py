"""The marks by which a running execution is told from an interrupted one."""

import os
import signal

import psycopg

from onrecord import Workspace
from tests.support.kit import spawn, wait_until
from tests.support.postgres import Postgres

HOLDER = """
import os, time
from onrecord import Workspace
presence = Workspace().store.database.presence
for name in ("a", "b", "c"):
    presence.enter(name)
presence.leave("b")
assert not Workspace().store.database.is_at_work("b")  # looking must not drop the others
if (child := os.fork()):
    print(child, flush=True)
time.sleep(120)
"""


def test_marks_die_with_their_process_though_its_fork_lives_on(each_database, workspace):
    at_work = workspace.store.database.is_at_work
    with spawn(program=["-c", HOLDER]) as holder:
        child = int(holder.stdout.readline())
        try:
            assert [at_work(name) for name in "abcd"] == [True, False, True, False]
            holder.kill()
            wait_until(lambda: not at_work("a") and not at_work("c"), 30)
        finally:
            holder.kill()
            os.kill(child, signal.SIGKILL)


def test_a_process_sees_its_own_marks(each_database, workspace):
    workspace.store.database.presence.enter("a")
    with Workspace() as other:
        assert other.store.database.is_at_work("a")
        workspace.store.database.presence.leave("a")
        assert not other.store.database.is_at_work("a")


def test_marks_are_taken_again_after_a_lost_session(postgres):
    with Workspace(database_url=(url := postgres.new_database())) as workspace:
        database = workspace.store.database
        database.presence.enter("a")
        with psycopg.connect(url) as connection:
            own = "SELECT oid FROM pg_database WHERE datname = current_database()"
            holders = f"pg_locks WHERE locktype = 'advisory' AND database = ({own})"
            connection.execute(f"SELECT pg_terminate_backend(pid, 60000) FROM {holders}")
        database.presence.enter("b")
        assert database.is_at_work("a") and database.is_at_work("b")


def test_a_mark_outlasts_a_restart_of_the_database():
    with Postgres() as server, Workspace(database_url=(url := server.new_database())) as holder:
        holder.store.database.presence.enter("a")
        server.stop()
        server.start()
        with Workspace(database_url=url) as other:
            assert other.store.database.is_at_work("a") and not other.store.database.is_at_work("b")
