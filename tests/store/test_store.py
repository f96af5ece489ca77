import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from onrecord import Workspace
from onrecord.domain.assets import Registration
from onrecord.domain.content import Content, commit_to, extend_chain
from onrecord.domain.errors import BadInput, Conflict, Forbidden, NotFound, OnrecordError
from onrecord.domain.experiments import EvaluationRun
from onrecord.domain.ids import short_id
from onrecord.domain.values import decode, encode
from onrecord.store.assets import put_asset
from onrecord.store.tables import TABLES, contents, metadata
from onrecord.store.writing import Write, write
from tests.support.kit import definition

pytestmark = pytest.mark.usefixtures("each_database")


def some_record(store):
    return store.new(Registration, kind="policy", name="p", asset_id="asset_0")


def execute(store, statement):
    with store.database.writing() as connection:
        connection.execute(text(statement))


def test_the_migrations_build_the_tables_that_the_code_uses(workspace):
    def ours(name, kind, _):
        return kind != "table" or not name.startswith(("onrecord_version", "procrastinate"))

    with workspace.store.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts={"include_name": ours}), metadata) == []


def test_a_store_from_a_later_release_is_refused(workspace):
    execute(workspace.store, "UPDATE onrecord_version SET format = 9999")
    with pytest.raises(BadInput, match="Upgrade onrecord"):
        Workspace()


def test_values_come_back_exactly(workspace):
    written = b'["007",9007199254740993,12.50,1e5,"\\u0000","\\ud83d",{"b":1,"a":2}]'
    record = workspace.store.save("test", some_record(workspace.store), [Content.of("value", decode(written))])
    assert encode(workspace.store.value(record.id, "value")) == written


def test_the_database_itself_refuses_to_change_evidence(workspace, server):
    workspace.run(definition(server))
    store = workspace.store
    filled = [table.name for table in TABLES.values() if store.rows(select(table.c.id))]
    assert {"executions", "evaluations", "leaderboards", "candidates", "assets", "runs"} <= set(filled)
    statements = [f"UPDATE {name} SET tenant = 'x'" for name in [*filled, "events", "contents", "ledger_heads"]]
    statements += [f"DELETE FROM {name}" for name in [*filled, "events", "contents", "ledger_heads"]]
    statements += ["UPDATE contents SET data = salt", "UPDATE ledger_heads SET size = 1"]
    statements += ["REPLACE INTO events SELECT * FROM events" if store.database.is_sqlite else "TRUNCATE events"]
    for statement in statements:
        with pytest.raises(OnrecordError) as refusal:
            execute(store, statement)
        assert "sealed evidence" in str(refusal.value.__cause__), statement


def test_the_ledger_commits_to_every_record_and_its_content_even_once_erased(workspace, server):
    workspace.run(definition(server))
    store = workspace.store
    for _, _, piece in store.scan():
        assert commit_to(piece.salt, piece.data) == piece.commitment
    execute(store, "UPDATE contents SET salt = NULL, data = NULL")
    events = list(store.events())
    assert [event.sequence for event in events] == list(range(len(events)))[::-1]
    latest = {event.record_id: event.record_digest for event in reversed(events)}
    rows = [row for table in TABLES.values() for row in store.rows(select(table))]
    assert {row.id: "sha256:" + hashlib.sha256(row.body).hexdigest() for row in rows} == latest
    for row in rows:
        head = b""
        for piece in store.pieces(row.id):
            head = extend_chain(head, piece.slot, piece.commitment)
        assert json.loads(row.body)["content_digest"] == head.hex()


def test_nothing_personal_stands_outside_content(workspace, server):
    server.script = lambda request: "CANARY answer"
    rows = [{"id": "CANARY id", "question": "CANARY q", "expected": "CANARY e", "subject": "CANARY s"}]
    workspace.run(definition(server, dataset={"rows": rows}))
    for name, table in metadata.tables.items():
        holds_it = "CANARY" in repr(workspace.store.rows(select(table)))
        assert holds_it == (name in ("contents", "lookups")), name


def test_a_commit_is_all_or_nothing(workspace):
    store = workspace.store
    first = some_record(store)
    store.save("test", first)
    with pytest.raises(Conflict):
        store.commit([Write("test", some_record(store), [Content.of("x", 1)]), Write("test", first)])
    assert (len(list(store.find(Registration))), len(list(store.events())), store.rows(select(contents))) == (1, 1, [])


def test_an_unflushed_commit_leaves_later_ones_flushed(workspace):
    database = workspace.store.database
    query, full = ("PRAGMA synchronous", 2) if database.is_sqlite else ("SHOW synchronous_commit", "on")

    def is_flushed(opened):
        with opened as connection:
            return connection.exec_driver_sql(query).scalar() == full

    always = not database.is_sqlite
    assert [is_flushed(database.transaction(flushed=one)) for one in (False, True, False)] == [always, True, always]
    with pytest.raises(ZeroDivisionError), database.transaction(flushed=False):
        raise ZeroDivisionError
    assert is_flushed(database.reading()) and is_flushed(database.writing())


def test_a_transaction_that_was_abandoned_is_rolled_back_and_blocks_nobody(workspace):
    store = workspace.store
    abandoned = store.database.transaction()
    connection = abandoned.__enter__()
    if store.database.is_sqlite:  # PostgreSQL would hold the ledger's head until it is collected
        write(connection, "default", "test", [Write("test", some_record(store))])
    with ThreadPoolExecutor(1) as pool:
        kept = [pool.submit(store.save, "test", some_record(store)).result(timeout=60)]
    with store.database.writing() as connection:
        del abandoned
        kept += write(connection, "default", "test", [Write("test", some_record(store))])
    assert list(store.find(Registration)) == kept


def test_a_glance_sees_what_others_committed_and_nothing_uncommitted(workspace):
    store, count = workspace.store, "SELECT count(*) FROM registrations WHERE tenant = ?"
    store.save("test", some_record(store))
    with Workspace() as other:
        other.store.save("test", some_record(store))
    assert store.database.glance(count, ["default"]) == [(2,)]
    with store.database.writing() as connection:
        write(connection, "default", "test", [Write("test", some_record(store))])
        assert store.database.glance(count, ["default"]) == [(2,)]
    assert store.database.glance(count, ["default"]) == [(3,)]


def test_a_stale_writer_is_fenced_off(workspace):
    store = workspace.store
    fields = {"experiment_id": "e", "candidate_id": "c", "cases": 1, "on_basis": True, "started_at": "now"}
    run = store.save("test", store.new(EvaluationRun, **fields))
    store.save("test", run.model_copy(update={"succeeded": 1}))
    with pytest.raises(Conflict):
        store.save("test", run.model_copy(update={"succeeded": 2}))
    assert store.get(EvaluationRun, run.id).succeeded == 1


def test_writers_at_once_leave_no_gap_in_versions_or_the_ledger(workspace):
    def write(number):
        with Workspace() as own:
            return put_asset(own.store, "policy", "rules", {"text": str(number % 12)}).version

    with ThreadPoolExecutor(6) as pool:
        versions = list(pool.map(write, range(24)))
    assert versions[:12] == versions[12:]
    assert sorted(versions[:12]) == list(range(1, 13))
    assert sorted(event.sequence for event in workspace.store.events()) == list(range(12))


def test_another_tenant_sees_nothing(workspace, server):
    experiment = workspace.run(definition(server))
    ids = {event["record_id"] for event in workspace.list("events")}
    with Workspace(tenant="other") as other:
        for kind in ("experiments", "executions", "leaderboards", "assets", "events"):
            assert other.list(kind) == []
        for record_id in [*ids, short_id(experiment["id"])]:
            with pytest.raises(NotFound):
                other.show(record_id)
        assert not any(other.store.contents(ids).values())


def test_one_process_at_a_time_works_on_a_record(workspace):
    with Workspace() as second:
        held = workspace.store.database.exclusive("exp_1")
        with held, pytest.raises(Forbidden, match="another process"), second.store.database.exclusive("exp_1"):
            pass
        with second.store.database.exclusive("exp_1"):
            pass
