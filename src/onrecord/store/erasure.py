"""Empties content, and then clears the copies that the database's own files keep of it."""

import time
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import Connection, bindparam, select

from onrecord.domain.evidence import Erasure, Places, add_places
from onrecord.store.database import Database
from onrecord.store.sqlite_pages import clear_stale_copies
from onrecord.store.store import Store, batches
from onrecord.store.tables import contents, lookups
from onrecord.store.tables.intake import staged_spans, traces
from onrecord.store.writing import lookup_key

ERASED = "erased"  # the lookup that finds a tombstone by the records that it emptied
_READERS_WAIT_MS = 5000
_WRITERS_TURN_S = 0.05


def reserve(connection: Connection, store: Store, executions: set[str]) -> None:
    """Locks their summaries, which a writer that adds to a sealed execution reads under a lock of its own."""
    for page in () if store.database.is_sqlite else batches(sorted(executions)):
        summaries = store.where(contents, owner=page, slot="summary")
        connection.execute(select(contents.c.position).where(*summaries).order_by(contents.c.owner).with_for_update())


def any_erased(connection: Connection, store: Store, executions: Iterable[str]) -> bool:
    """Says whether one of these executions is erased. If none is, none can be until this transaction ends."""
    for page in batches(sorted(executions)):
        salts = select(contents.c.salt).where(*store.where(contents, owner=page, slot="summary"))
        if None in connection.scalars(salts.order_by(contents.c.owner).with_for_update(read=True)).all():
            return True
    return False


def empty(connection: Connection, store: Store, places: Places) -> None:
    """Erases these pieces and their search entries."""
    rows = [{"of": owner, "at": sorted(some)} for owner in places for some in batches(places[owner], 10_000)]
    emptying = contents.update().values(salt=None, data=None, lookback=None)
    for table, change in ((contents, emptying), (lookups, lookups.delete())):
        own = *store.where(table, owner=bindparam("of")), table.c.position.in_(bindparam("at", expanding=True))
        statement = change.where(*own)
        for row in rows:
            connection.execute(statement, row)
    _check_nothing_refers_to(places, connection, store)


def _check_nothing_refers_to(places: Places, connection: Connection, store: Store) -> None:
    """Raises if a compressed piece would outlive one that it may refer to, and so become unreadable."""
    query = select(contents.c.owner, contents.c.position).where(contents.c.lookback > 0)
    for page in batches(key for key in places if places[key]):
        for owner, position in connection.execute(query.where(*store.where(contents, owner=page))):
            if position > min(places[owner]):
                raise ValueError(f"{owner} can only be erased whole, since its pieces are compressed together")


def drop_late_spans(connection: Connection, store: Store, executions: set[str]) -> None:
    """Deletes the spans that wait to amend these executions, since no server may be running to discard them."""
    waiting = select(staged_spans.c.trace_id).where(*store.where(staged_spans))
    sealed = select(*traces.c["trace_id", "execution_id"]).where(*store.where(traces), traces.c.trace_id.in_(waiting))
    for page in batches(sorted(row.trace_id for row in connection.execute(sealed) if row.execution_id in executions)):
        connection.execute(staged_spans.delete().where(*store.where(staged_spans, trace_id=page)))


def tombstones_of(store: Store, owners: list[str]) -> Places:
    """Finds the pieces of erasures that name these records."""
    found: Places = {}
    query = select(lookups.c.owner, lookups.c.position)
    for page in batches(owners):
        for row in store.rows(query.where(*store.where(lookups, key=[lookup_key(ERASED, one) for one in page]))):
            if row.owner.startswith(f"{Erasure.prefix}_"):
                add_places(found, {row.owner: [row.position]})
    return found


def erased_positions(store: Store, owner: str, slot: str) -> list[int]:
    query = select(contents.c.position).where(*store.where(contents, owner=owner, slot=slot), contents.c.salt.is_(None))
    return sorted(row.position for row in store.rows(query))


def _notes(database: Database) -> Path:
    return database.home / "unwiped"


def note_unwiped(database: Database, erasure_id: str) -> None:
    """Notes that the files need wiping. Call it before the commit, so that a crash cannot lose the duty."""
    if database.is_sqlite:
        _notes(database).mkdir(exist_ok=True)
        (_notes(database) / erasure_id).touch()


def unwiped(database: Database) -> list[str]:
    """Lists the erasures whose content may still stand in the SQLite files."""
    return sorted(path.name for path in _notes(database).glob("*")) if database.is_sqlite else []


def wipe(database: Database) -> bool:
    """Clears erased content from the files. Gives False if a reader of an older state keeps the old pages alive."""
    if not database.is_sqlite:
        with database.writing() as connection:
            connection.exec_driver_sql("ANALYZE lookups")  # the planner's statistics hold samples of the keys
        return True
    if not (due := unwiped(database)):
        return True
    # The first truncation finds out whether a reader is in the way, and keeps the second one short.
    if not _truncate_log(database):
        return False
    with database.alone() as connection:
        clear_stale_copies(connection)
    if not _truncate_log(database):
        return False
    for name in due:
        (_notes(database) / name).unlink(missing_ok=True)
    return True


def _truncate_log(database: Database) -> bool:
    """Tries until the readers have had their time, and lets the writers go on before each try."""
    deadline = time.monotonic() + _READERS_WAIT_MS / 1000
    while True:
        time.sleep(_WRITERS_TURN_S)
        if (done := database.truncate_log()) or time.monotonic() >= deadline:
            return done
