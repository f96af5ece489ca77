"""A store whose reads all go through one transaction, and a scratch one for records from elsewhere."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, create_engine, select

from onrecord.domain.record import Record
from onrecord.store.database import Database, execute
from onrecord.store.store import Store, batches, type_of
from onrecord.store.tables import metadata


def by_kind(ids: Iterable[str]) -> Iterator[tuple[type[Record], list[str]]]:
    """Pages of ids of one kind, in the order of their bytes. Ids of no known kind are left out."""
    groups: dict[type[Record] | None, list[str]] = {}
    for record_id in sorted(ids):
        groups.setdefault(type_of(record_id), []).append(record_id)
    return ((kind, page) for kind, group in groups.items() if kind for page in batches(group))


def records_among(store: Store, ids: Iterable[str]) -> Iterator[Record]:
    return (record for kind, page in by_kind(ids) for record in store.find(kind, id=page))


class Pinned(Store):
    def __init__(self, store: Store, connection: Connection) -> None:
        super().__init__(store.database, store.tenant, store.actor)
        self.connection = connection

    def rows(self, query: Select[*tuple[Any, ...]]) -> Sequence[Row[*tuple[Any, ...]]]:
        return self.connection.execute(query).all()

    def fetch(self, sql: str, values: Sequence[Any]) -> list[Any]:
        return list(execute(self.connection, sql, values))

    glance = fetch

    def stream(self, query: Select[*tuple[Any, ...]], at_once: int = 2000) -> Iterator[Row[*tuple[Any, ...]]]:
        yield from self.connection.execute(query.execution_options(yield_per=at_once))

    def bytewise(self, column: ColumnElement[str]) -> ColumnElement[str]:
        """Sorts as Python does, whatever the database's locale."""
        return column if self.database.is_sqlite else column.collate("C")

    def in_order(self, table: Table, column: ColumnElement[str]) -> Select[str]:
        """Selects a column of all the tenant's rows, in the order of that column's own index."""
        return select(column).where(self._own(table, among_others=True)).order_by(column)


@contextmanager
def snapshot(store: Store) -> Iterator[Pinned]:
    """Reads the store as it is now, while others go on writing."""
    with store.database.reading() as connection:
        if store.database.is_sqlite:
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
        yield Pinned(store, connection)


class _Scratch(Database):
    """A nameless database, which SQLite keeps in memory and spills to a file that no other process can open."""

    def __init__(self) -> None:
        import sqlite3

        self.engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(""), hide_parameters=True)
        self.is_sqlite, self._writer = True, None

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def scratch(tenant: str) -> Iterator[Pinned]:
    """Gives empty tables that belong to no workspace and are gone afterwards."""
    database = _Scratch()
    try:
        with database.engine.connect() as connection:
            metadata.create_all(connection)
            yield Pinned(Store(database, tenant, "verifier"), connection)
    finally:
        database.close()
