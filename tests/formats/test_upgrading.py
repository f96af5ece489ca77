"""An installation of 0.1.0 goes on under this version. `write_release.py` made the fixtures with its code."""

import json
import os
import subprocess
import zipfile
from itertools import count
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.evaluators.catalog import BUILT_IN, built_in
from onrecord.store.outbox import Outbox
from tests.evidence.kit import stored
from tests.formats.test_formats import holds, replayed
from tests.support.kit import all_bytes, finish, spawn
from tests.support.remote_apps import Application
from tests.support.serving import Serving

KILLED_MIGRATION = """
import os, sys
from pathlib import Path
from onrecord.store.database import Database
from onrecord.store.migrations.schema import Schema

def execute(schema, statement, execute=Schema.execute, done=[]):
    done.append(execute(schema, statement))
    if len(done) == int(sys.argv[1]):
        os.kill(os.getpid(), 9)

Schema.execute = execute
Database(Path(sys.argv[2]), *sys.argv[3:])
"""


def kill_after_each_statement(*store):
    """Migrates again and again, each time killed one statement later, until there is no later one."""
    for statements in count(1):
        ran = finish(spawn(statements, *store, program=["-c", KILLED_MIGRATION]))
        if ran.code != -9:
            assert (ran.code, statements > 2) == (0, True), ran.err
            return


@pytest.fixture(params=["uninterrupted", "killed"])
def old_outbox(each_database, request):
    """Unpacks the installation, and gives the folder of its outbox."""
    with zipfile.ZipFile(Path(__file__).parent / "0.1.0" / f"{each_database}.zip") as archive:
        archive.extractall()
    url = [os.environ["ONRECORD_DATABASE_URL"]] if each_database == "postgresql" else []
    if url:
        psql = request.getfixturevalue("postgres").programs / "psql"
        subprocess.run([psql, "--quiet", "--set=ON_ERROR_STOP=1", "--file=onrecord.sql", *url], check=True)
    [outbox] = Path("application-home/outbox").glob("*/")
    if request.param == "killed":
        kill_after_each_statement(".onrecord", *url)
        kill_after_each_statement(outbox)
    return outbox


def deliver(old_outbox):
    """Sends the outbox to a server on this store. Its folder is named after the server's address, which is new."""
    with Serving() as serving:
        application = Application(serving.url, serving.token("recorder"))
        new = Outbox(Path("elsewhere"), serving.url, "default", "test")
        new.database.close()
        old_outbox.rename(old_outbox.with_name(new.folder.name))
        assert application.waiting() == ["waiting", "waiting"]
        assert (application.cli("outbox", "--send").code, application.waiting()) == (0, [])


def test_a_workspace_and_an_undelivered_outbox_migrate_verify_replay_and_erase(old_outbox, monkeypatch):
    monkeypatch.setattr(built_in(BUILT_IN["decision"]), "revision", 99)
    kept = {"checkpoint": "checkpoint.json", "key": Path("key.pem").read_text()}
    with Workspace(allow_code=True) as workspace:
        for record_id, expected in json.loads(Path("expected.json").read_text()).items():
            assert holds(workspace.show(record_id), expected), record_id
        assert workspace.verify(**kept)["erased"]

        assert b"O-1-private" in all_bytes("application-home")
        deliver(old_outbox)
        assert b"-private" not in all_bytes("application-home")

        for subject in ("C-1", "delivered", "O-1"):
            [execution] = workspace.list("executions", subject=subject)
            assert replayed(workspace, execution["id"]) == "reproduced"
        for subject, other in (("C-1", "C-2"), ("O-1", "O-2")):
            assert workspace.erase(subject=subject, reason="Asked", confirm=True)["wiped"]
            left = stored(workspace)
            assert (f"{subject}-private".encode() in left, f"{other}-private".encode() in left) == (False, True)
        assert workspace.verify(**kept)["verified"]
