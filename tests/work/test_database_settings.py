"""Team mode works behind a pooler in session mode, and on a database that ends idle sessions."""

import psycopg
import pytest

from onrecord import Workspace
from onrecord.domain.errors import Forbidden
from onrecord.store.database import Database
from onrecord.workspace.service import Service
from tests.support.kit import cli, entries, wait_until
from tests.support.team import ended, remote_definition


@pytest.fixture(params=["directly", "through PgBouncer"])
def url(request, postgres):
    direct = postgres.new_database(idle_session_timeout="1s")
    if request.param == "directly":
        yield direct
    else:
        with postgres.behind_pgbouncer(direct) as pooled:
            yield pooled


def outlast_an_idle_session(url):
    """Returns once the database has ended a session that fell idle after all the others."""

    def is_alive(pid):
        with psycopg.connect(url) as asking:
            return asking.execute("SELECT 1 FROM pg_stat_activity WHERE pid = %s", [pid]).fetchone()

    idle = psycopg.connect(url, autocommit=True)
    (pid,) = idle.execute("SELECT pg_backend_pid()").fetchone()
    wait_until(lambda: not is_alive(pid))
    idle.close()


def test_a_lock_has_one_holder_however_long_it_is_idle(url, tmp_path):
    first, second = Database(tmp_path, url), Database(tmp_path, url)
    with first.exclusive("exp_1"):
        outlast_an_idle_session(url)
        with pytest.raises(Forbidden), second.exclusive("exp_1"):
            pass
    with second.exclusive("exp_1"), pytest.raises(Forbidden), first.exclusive("exp_1"):
        pass
    first.close()
    second.close()


def test_a_worker_does_a_job_after_it_has_been_idle(url, server, monkeypatch, caplog):
    monkeypatch.setenv("ONRECORD_DATABASE_URL", url)
    with Workspace() as workspace, Service() as service:
        service.start(work_here=True)
        remote = service.workspace("default", "editor")
        for prompt in "AB":
            view = ended(remote, remote.run(remote_definition(workspace, server, 8, prompts=prompt)))
            assert entries(view)[prompt]["counts"]["scored"] == 8
            outlast_an_idle_session(url)
    assert "cannot be used" not in caplog.text
    assert cli("verify").code == 0
