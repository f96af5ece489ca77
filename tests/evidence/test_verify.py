import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from onrecord import Listener, Workspace
from onrecord.domain.errors import Conflict
from onrecord.domain.evidence import VerificationFailed
from onrecord.store.tables import TABLES, contents, events, ledger_heads, lookups
from tests.evidence.kit import copy_database, disarm, sql
from tests.support.kit import cli, from_columns

EVIDENCE = {table.name: table for table in (*TABLES.values(), contents, lookups, events, ledger_heads)}


def altered(value, draw):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    if isinstance(value, bytes) and value:
        at = draw(st.integers(0, len(value) - 1))
        return value[:at] + bytes([value[at] ^ 1]) + value[at + 1 :]
    return value + "0" if isinstance(value, str) else None


def tamper(connection, table, rows, draw):
    """Changes, removes, adds or reorders one row."""
    row, other = (draw(st.sampled_from(rows)) for _ in range(2))
    keys = [column.name for column in table.primary_key]
    name = draw(st.sampled_from(table.c.keys()))

    def at(one):
        return [table.c[key] == one[key] for key in keys]

    match draw(st.sampled_from(["change", "empty", "remove", "add", "reorder"])):
        case "change":
            filler = table.c[name].type.python_type(1)
            value = filler if row[name] is None else altered(row[name], draw)
            connection.execute(table.update().where(*at(row)).values({name: value}))
        case "empty":
            emptied = {key: None for key in ({"salt", "data"} if table is contents else {name}) if row[key] is not None}
            assume(emptied)
            connection.execute(table.update().where(*at(row)).values(emptied))
        case "remove":
            connection.execute(table.delete().where(*at(row)))
        case "add":
            assume(table is not ledger_heads)
            connection.execute(table.insert().values(row | {keys[-1]: altered(row[keys[-1]], draw)}))
        case "reorder":
            moved = [key for key in row if key not in keys] or ["key"]
            swapped = [one | {key: its[key] for key in moved} for one, its in ((row, other), (other, row))]
            assume(any(one not in rows for one in swapped))
            for one in (row, other):
                connection.execute(table.delete().where(*at(one)))
            connection.execute(table.insert(), swapped)


@pytest.fixture
def copy(archive):
    shutil.copytree(archive.home, ".onrecord")
    with Workspace() as workspace:
        disarm(workspace)
        yield workspace


def test_any_one_change_to_the_database_fails(copy, archive):
    database, own = copy.store.database, copy.store.where
    copy.checkpoint("kept.json")
    # The event that records the checkpoint comes after it, so that one is left alone.
    rows = {name: [row._asdict() for row in copy.store.rows(select(t).where(*own(t)))] for name, t in EVIDENCE.items()}
    rows["events"] = sorted(rows["events"], key=lambda row: row["sequence"])[:-1]
    names = [name for name in rows if rows[name]] + ["contents", "lookups", "events"] * 5
    copy_database(".onrecord/onrecord.db", "intact.db")
    assert copy.verify(checkpoint="kept.json")["erased"]

    @settings(max_examples=120, suppress_health_check=list(HealthCheck))
    @given(st.data())
    def check(data):
        name = data.draw(st.sampled_from(names))
        try:
            with database.writing() as connection:
                tamper(connection, EVIDENCE[name], rows[name], data.draw)
        except Conflict:  # the table's own constraints refuse it
            assume(False)
        try:
            with pytest.raises(VerificationFailed):
                copy.verify(checkpoint="kept.json")
        finally:
            copy_database("intact.db", ".onrecord/onrecord.db")

    check()
    assert copy.verify(checkpoint="kept.json")["verified"]


def test_it_names_the_record_and_how(each_database, workspace):
    workspace.run(from_columns({"a": [1, 0, 1]}, dataset={"rows": [{"a": "1", "expected": "1", "subject": "S"}] * 3}))
    third, second, first = (one["id"] for one in workspace.list("executions"))
    disarm(workspace)
    assert cli("verify").code == 0
    # Each fault comes earlier in the ledger than those before it.
    for record, statement, words in (
        (third, "UPDATE contents SET salt = NULL, data = NULL WHERE owner = :id", "no erasure accounts for that"),
        (second, "DELETE FROM lookups WHERE owner = :id", "search entries"),
        (first, "UPDATE executions SET latency_ms = 0.5 WHERE id = :id", "column `latency_ms`"),
        (first, "DELETE FROM executions WHERE id = :id", "it is missing"),
    ):
        sql(workspace, statement, id=record)
        ran = cli("verify", "--json")
        assert (ran.code, ran.json["verified"], ran.json["record_id"]) == (1, False, record)
        assert words in ran.json["problem"]
    assert "NOT VERIFIED" in cli("verify").out


def test_bytes_cannot_move_from_the_data_into_the_salt(copy, archive):
    moved = "salt = CAST(salt || substr(data, 1, 1) AS BLOB), data = substr(data, 2)"
    sql(copy, f"UPDATE contents SET {moved} WHERE owner = :id AND slot = 'input'", id=archive.other)
    with pytest.raises(VerificationFailed, match=r"\(input\) was changed"):
        copy.verify()


@pytest.mark.parametrize("events_after", [0, 3])
def test_a_history_cut_short_or_rewritten_fails_only_against_a_checkpoint(events_after):
    with Workspace() as workspace:
        workspace.run(from_columns({"a": [1, 0]}))
        copy_database(".onrecord/onrecord.db", "backup.db")
        workspace.run(from_columns({"embarrassing": [0, 0]}))
        assert cli("checkpoint", "-o", "kept.json").code == cli("verify", "--checkpoint", "kept.json").code == 0
        copy_database("backup.db", ".onrecord/onrecord.db")
        for _ in range(events_after):
            workspace.run(from_columns({"flattering": [1, 1]}))
    alone, kept = cli("verify"), cli("verify", "--checkpoint", "kept.json")
    assert (alone.code, kept.code) == (0, 1)
    assert "could have rewritten or shortened its history" in alone.words
    assert ("was rewritten" if events_after else "was cut short") in kept.words


def test_rotation_keeps_old_checkpoints_and_a_foreign_key_or_tenant_fails(workspace, tmp_path):
    workspace.hold(subject="S", reason="test")
    Path("old.pem").write_text(cli("key").out)
    cli("checkpoint", "-o", "kept.json")
    Path("new.pem").write_text(cli("key", "--rotate").out)
    Path("all.pem").write_text(cli("key", "--all").out)
    codes = [cli("verify", "--checkpoint", "kept.json", "--key", f"{name}.pem").code for name in ("old", "new", "all")]
    assert codes == [0, 1, 0]
    assert "own keys" in cli("verify", "--checkpoint", "kept.json").words
    assert cli("verify", "--checkpoint", "kept.json", "--tenant", "other").code == 1
    assert cli("verify", "--checkpoint", "missing.json").code == cli("verify", "--key", "old.pem").code == 2
    private = workspace.home / "keys" / "signing.pem"
    assert private.stat().st_mode & 0o777 == 0o600
    assert [path for path in workspace.home.rglob("*.*") if b"PRIVATE KEY" in path.read_bytes()] == [private]


@pytest.mark.parametrize(
    ("signing", "signed_by"),
    [(("checkpoint", "-o", "first.json"), "other"), (("export", "--subject", "S", "-o", "first.zip"), "default")],
)
def test_a_lost_key_is_replaced_only_on_request(each_database, workspace, signing, signed_by):
    for tenant in {"default", signed_by}:
        with Workspace(tenant=tenant) as own:
            own.run(from_columns({"a": [1]}, dataset={"rows": [{"a": "1", "expected": "1", "subject": "S"}]}))
    assert cli(*signing, "--tenant", signed_by).code == 0
    shutil.rmtree(workspace.home / "keys")
    export = "export", "--subject", "S", "-o", "second.zip"
    for command in (export, ("checkpoint", "-o", "second.json"), ("key",)):
        ran = cli(*command)
        said = " ".join(ran.err.split())
        assert (ran.code != 0, "has signed before" in said, "key --rotate" in said) == (True, True, True)
    assert [*Path().glob("second.*"), *workspace.home.glob("keys/*.pem")] == []
    Path("new.pem").write_text(cli("key", "--rotate").out)
    assert cli(*export).code == cli("verify", "second.zip", "--key", "new.pem").code == 0


def test_no_checkpoint_is_signed_over_a_rewritten_ledger(copy):
    sql(copy, 'UPDATE events SET body = CAST(replace(body, \'"at":"2\', \'"at":"1\') AS BLOB) WHERE sequence = 2')
    ran = cli("checkpoint", "-o", "new.json")
    assert (ran.code, Path("new.json").exists()) == (1, False)
    assert "rewritten" in ran.out


def test_it_reads_one_state_while_others_write(each_database, workspace):
    workspace.run(from_columns({"a": [1] * 300}, dataset={"rows": [{"a": "1", "expected": "1"}] * 300}))
    last, size = workspace.list("executions", limit=1)[0]["id"], workspace.verify()["events"]

    class Meddling(Listener):
        def progress(self, progress):
            if progress.done < 300:
                with pytest.MonkeyPatch.context() as patch:
                    patch.setattr("onrecord.store.erasure._READERS_WAIT_MS", 1)
                    workspace.erase(execution=last, reason="test", confirm=True)

    with Workspace(listener=Meddling()) as reader:
        during = reader.verify()
    assert (during["events"], during["erased"]) == (size, 0)
    assert workspace.verify()["erased"]
