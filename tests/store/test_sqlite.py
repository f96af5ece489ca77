"""SQLite's settings and locks, and stores that cannot be written."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.domain.errors import StoreUnavailable
from onrecord.store import database, sqlite
from onrecord.store.file_locks import file_lock
from onrecord.store.pinned import snapshot
from tests.support.kit import from_columns
from tests.support.needs import lacking


def without_privileges(*arguments):
    """Runs a command as someone whom file modes bind, which root is only in a user namespace."""
    prefix = ["unshare", "--user"] if os.geteuid() == 0 else []
    if prefix and (not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode):
        lacking("root cannot give up its privileges here")
    command = [*prefix, sys.executable, "-m", "onrecord", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"ONRECORD_HOME": "the copy?"})


def read_only(folder, modes=(0o500, 0o400)):
    for path in (*Path(folder).rglob("*"), Path(folder)):
        path.chmod(modes[path.is_file()])
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("copied", ["closed", "open", "open, without -shm", "backup", "only its files read-only"])
def test_a_read_only_copy_verifies_and_lists_and_refuses_to_write(workspace, copied):
    workspace.run(from_columns({"a": [1, 0, 1]}))
    workspace.checkpoint("kept.json")
    if not copied.startswith("open"):
        workspace.close()
    subprocess.run(["cp", "-R", workspace.home, "the copy?"], check=True)
    if copied == "open, without -shm":
        Path("the copy?/onrecord.db-shm").unlink()
    if copied == "backup":
        Path("the copy?/onrecord.db").unlink()
        with closing(sqlite3.connect(workspace.home / "onrecord.db")) as original:
            original.execute("VACUUM INTO 'the copy?/onrecord.db'")
    before = read_only("the copy?", (0o700 if copied.startswith("only") else 0o500, 0o400))

    verified = without_privileges("verify", "--checkpoint", "kept.json", "--json")
    assert (verified.returncode, json.loads(verified.stdout)["events"]) == (0, workspace.verify()["events"])
    assert json.loads(without_privileges("list", "executions", "--json").stdout) == workspace.list("executions")
    refused = without_privileges("hold", "--subject", "S", "--reason", "test")
    assert (refused.returncode != 0, "is read-only" in " ".join(refused.stderr.split())) == (True, True)
    assert read_only("the copy?") == before


def test_a_read_only_copy_of_an_older_format_says_what_to_do():
    with zipfile.ZipFile(Path(__file__).parents[1] / "formats/1/workspace.zip") as archive:
        archive.extractall("the copy?")
    read_only("the copy?")
    ran = without_privileges("verify")
    assert (ran.returncode not in (0, 1), "Copy the folder" in " ".join(ran.stderr.split())) == (True, True)


def test_a_reader_without_write_access_never_answers_from_a_file_that_changed_under_it(workspace, monkeypatch):
    workspace.close()
    with monkeypatch.context() as patch:
        patch.setattr(database, "is_read_only", lambda path: True)
        reader = Workspace()
    with pytest.raises(StoreUnavailable, match="Try again"), snapshot(reader.store) as now:
        assert now.ledger_size() == 0
        workspace.run(from_columns({"a": [1]}))
        workspace.close()
    assert len(reader.list("executions")) == 1


def test_no_commit_or_checkpoint_overlaps_another(workspace, monkeypatch):
    """Before 3.51.3, SQLite can lose pages when one connection commits while another begins a checkpoint."""
    own, lock_file = workspace.store.database, workspace.home / "locks" / "writer"

    def is_free():
        with file_lock(lock_file, wait=False) as taken:
            return taken

    during = {}
    with own.alone() as connection:
        connection.connection.dbapi_connection.set_trace_callback(lambda sql: during.update({sql: is_free()}))
    workspace.hold(subject="S", reason="test")
    assert own.truncate_log()
    assert (during["COMMIT"], during["PRAGMA wal_checkpoint(TRUNCATE)"], is_free()) == (False, False, True)

    with pytest.raises(ZeroDivisionError), own.writing():
        raise ZeroDivisionError
    assert is_free()
    monkeypatch.setattr(sqlite, "_BUSY_TIMEOUT_S", 0.01)
    with file_lock(lock_file), pytest.raises(StoreUnavailable, match="locked"):
        workspace.hold(subject="T", reason="test")


def test_a_flush_reaches_the_disk_on_macos_too(workspace):
    with workspace.store.database.writing() as connection:
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1


@pytest.mark.parametrize(("outer", "inner", "warns"), [("ext4", "nfs4", True), ("nfs4", "ext4", False)])
def test_a_network_file_system_is_warned_of(tmp_path, monkeypatch, caplog, outer, inner, warns):
    Path("mounts").write_text(f"a / {outer} rw 0 0\nb {tmp_path.resolve()}/a\\040share {inner} rw 0 0\n")
    monkeypatch.setattr(sqlite, "_MOUNTS", Path("mounts"))
    Workspace("a share/home").close()
    assert ("network file system" in caplog.text) == warns
