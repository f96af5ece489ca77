"""One tenant's view of the database. Nothing here can reach another tenant's rows."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NoReturn, TypeVar, cast

from sqlalchemy import ColumnElement, Row, Select, Table, Text, UnaryExpression, custom_op, func, select

from onrecord.domain.assets import Asset
from onrecord.domain.content import Content, ContentRef
from onrecord.domain.errors import BadInput, NotFound, StoreUnavailable
from onrecord.domain.executions import Setup
from onrecord.domain.ids import SHORT_DIGITS, is_whole, new_id, short_id, timestamp
from onrecord.domain.record import Event, Record, check_name
from onrecord.domain.ways_out import WayOut
from onrecord.store.compression import Piece, StoredRow, decompressed
from onrecord.store.database import Database, execute
from onrecord.store.tables import TABLES, contents, events, ledger_heads, lookups
from onrecord.store.writing import Write, lookup_key, write

R = TypeVar("R", bound=Record)
T = TypeVar("T")
PAGE = 256
_REMEMBERED = 1024
_OF_A_PIECE = "owner", "position", "slot", "commitment", "salt", "data", "lookback"
_PIECES = select(*contents.c[_OF_A_PIECE]).order_by(contents.c.owner, contents.c.position)
_BY_PREFIX = {kind.prefix: kind for kind in TABLES}


def batches(items: Iterable[T], size: int = PAGE) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def type_of(record_id: str) -> type[Record] | None:
    return _BY_PREFIX.get(record_id.partition("_")[0])


def load(kind: type[R], body: bytes) -> R:
    return kind.model_validate_json(body) if kind.all_printable else kind.model_validate(json.loads(body))


class Store:
    def __init__(self, database: Database, tenant: str, actor: str) -> None:
        self.database, self.tenant, self.actor = database, check_name(tenant, "a tenant"), actor
        self.allow_code = False  # whether Python that arrived over HTTP may run for this tenant
        self._governing: dict[str, Record] = {}  # they never change, and each execution asks for them

    def new(self, kind: type[R], /, **fields: Any) -> R:
        """Makes a record that is stamped but not yet stored."""
        stamp: dict[str, Any] = {"id": new_id(kind.prefix), "created_by": self.actor, "created_at": timestamp()}
        return kind(tenant=self.tenant, **(stamp | fields))

    def commit(self, writes: Sequence[Write]) -> list[Record]:
        """Stores all of the writes or none. Raises Conflict if another writer was first."""
        return self._commit(writes, flushed=True) if writes else []

    def commit_unflushed(self, writes: Sequence[Write]) -> list[Record]:
        return self._commit(writes, flushed=False)

    def _commit(self, writes: Sequence[Write], *, flushed: bool) -> list[Record]:
        with self.database.turn, self.database.transaction(flushed=flushed) as connection:
            return write(connection, self.tenant, self.actor, writes)

    def save(self, event: str, record: R, pieces: Iterable[Content] = ()) -> R:
        return cast(R, self.commit([Write(event, record, pieces)])[0])

    def rows(self, query: Select[*tuple[Any, ...]]) -> Sequence[Row[*tuple[Any, ...]]]:
        with self.database.reading() as connection:
            return connection.execute(query).all()

    def glance(self, sql: str, values: Sequence[Any]) -> list[Any]:
        return self.database.glance(sql, values)

    def fetch(self, sql: str, values: Sequence[Any]) -> list[Any]:
        """Runs a query that is asked so often that building it with SQLAlchemy would cost more than answering it."""
        with self.database.reading() as connection:
            return list(execute(connection, sql, values))

    def stream(self, query: Select[*tuple[Any, ...]], at_once: int = 2000) -> Iterator[Row[*tuple[Any, ...]]]:
        with self.database.reading() as connection:
            for page in connection.execute(query.execution_options(yield_per=at_once)).partitions():
                yield from page

    def _own(self, table: Table, *, among_others: bool, by_id: bool = False) -> ColumnElement[bool]:
        """Gives the condition on the tenant, with the hints that SQLite needs since it plans without statistics."""
        tenant: ColumnElement[bool] = table.c.tenant == self.tenant
        if not (among_others and self.database.is_sqlite):
            return tenant
        if by_id:  # a plus sign keeps it off every index. With `likely`, a list of ids would scan the table
            return UnaryExpression(table.c.tenant, operator=custom_op("+"), type_=Text()) == self.tenant
        return func.likely(tenant)  # or it would be taken for the most telling condition

    def where(self, table: Table, /, **equal: Any) -> list[ColumnElement[bool]]:
        """Gives conditions on columns, the tenant's first. A list means any of its values."""
        return [
            self._own(table, among_others=bool(equal), by_id="id" in equal),
            *(
                table.c[name].in_(value) if isinstance(value, list) else table.c[name] == value
                for name, value in equal.items()
            ),
        ]

    def find(
        self, kind: type[R], /, *conditions: ColumnElement[bool], newest_first: bool = False, **equal: Any
    ) -> Iterator[R]:
        """Finds records in order of id, a page at a time, so that no read stays open while the caller works."""
        table = TABLES[kind]
        query = select(table.c.id, table.c.body).where(*self.where(table, **equal), *conditions)
        query = query.order_by(table.c.id.desc() if newest_first else table.c.id).limit(PAGE)
        page = self.rows(query)
        while page:
            yield from (load(kind, row.body) for row in page)
            beyond = table.c.id < page[-1].id if newest_first else table.c.id > page[-1].id
            page = self.rows(query.where(beyond)) if len(page) == PAGE else []

    def last(self, kind: type[R], /, *conditions: ColumnElement[bool], by: str = "id", **equal: Any) -> R | None:
        table = TABLES[kind]
        query = select(table.c.body).where(*self.where(table, **equal), *conditions)
        found = self.rows(query.order_by(table.c[by].desc()).limit(1))
        return load(kind, found[0].body) if found else None

    def having(self, kind: type[R], /, **equal: str) -> list[R]:
        """Reads the few records with these values in indexed columns, in a fifth of the time that `find` takes."""
        conditions, values = self.where_as_sql({column: [value] for column, value in equal.items()})
        rows = self.glance(f"SELECT id, body FROM {TABLES[kind].name} WHERE {conditions}", values)
        return [load(kind, body) for _, body in sorted(rows)]

    def where_as_sql(self, among: Mapping[str, Sequence[Any]]) -> tuple[str, list[Any]]:
        """Gives the conditions that columns are among some values, the tenant's first, for `fetch` and `glance`."""
        tenant = "likely(tenant = ?)" if self.database.is_sqlite else "tenant = ?"
        conditions = (f"{column} IN ({', '.join('?' * len(some))})" for column, some in among.items())
        return " AND ".join([tenant, *conditions]), [self.tenant, *chain.from_iterable(among.values())]

    def ids_where(self, kind: type[Record], column: str, values: Iterable[Any], /, **equal: Any) -> Iterator[str]:
        """Finds the ids of the records that have any of these values in a column, however many values there are."""
        table = TABLES[kind]
        for page in batches(values):
            query = select(table.c.id).where(*self.where(table, **{column: page}, **equal))
            yield from (row.id for row in self.rows(query))

    def resolve(self, reference: str) -> Record:
        """Finds any record by its id or the short form of it."""
        match = re.fullmatch(r"([a-z]+)_([0-9a-f]+)", reference)
        if not match or (kind := type_of(reference)) is None or len(match[2]) < SHORT_DIGITS:
            raise NotFound(f"{reference[:80]!r} is not an id. Ids look like exp_1a2b3c4d.", WayOut("list_any"))
        table = TABLES[kind]
        ids = [reference]
        if not is_whole(reference):
            ending = select(table.c.id).where(*self.where(table), table.c.id.endswith(match[2]))
            ids = [row.id for row in self.rows(ending.limit(5))]
        if len(ids) > 1:
            raise BadInput(f"{reference} is short for several ids. Use one of {', '.join(ids)}.")
        if found := ids and self.having(kind, id=ids[0]):
            return found[0]
        raise NotFound(f"{reference} was not found for tenant {self.tenant!r}.", WayOut("list_any"))

    def get(self, kind: type[R], reference: str) -> R:
        record = self._governing.get(reference) or self.resolve(reference)
        if isinstance(record, Asset | Setup) and len(self._governing) < _REMEMBERED:
            self._governing[record.id] = record
        if not isinstance(record, kind):
            raise BadInput(f"{reference} is the wrong kind of record here. Give an id that starts {kind.prefix}_.")
        return record

    def contents(self, owners: Iterable[str], slots: Sequence[str] = ()) -> dict[str, list[Content]]:
        """Reads each owner's pieces in order: all of them, or those in some slots."""
        found: dict[str, list[Content]] = {owner: [] for owner in owners}
        for batch in batches(found):
            rows = self._stored(owner=batch, slot=slots) if slots else self._stored(owner=batch)
            for owner, _, piece in decompressed(rows, self._stored_of, _refuse):
                found[owner].append(piece)
        return found

    def scan(self, *conditions: ColumnElement[bool], **equal: Any) -> Iterator[Piece]:
        """Streams the plain pieces whose rows meet these conditions, in order of owner and position.

        A condition on `contents.c.data` holds for the stored bytes, which are plain only where `lookback` is NULL.
        """
        query = _PIECES.where(*self.where(contents, **equal), *conditions)
        return decompressed(self.stream(query, at_once=32), self._stored_of, _refuse)

    def _stored(self, **among: Sequence[Any]) -> list[StoredRow]:
        conditions, values = self.where_as_sql(among)
        sql = f"SELECT {', '.join(_OF_A_PIECE)} FROM contents WHERE {conditions} ORDER BY owner, position"
        return self.fetch(sql, values)

    def _stored_of(self, owner: str) -> Sequence[StoredRow]:
        return self._stored(owner=[owner])

    def pieces(self, owner: str, *slots: str) -> list[Content]:
        return self.contents([owner], slots)[owner]

    def value(self, owner: str, slot: str) -> Any:
        """Reads the last value in a slot. Gives None if there is none or it was erased."""
        pieces = self.pieces(owner, slot)
        return pieces[-1].value if pieces else None

    def at(self, places: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Content]:
        """Reads pieces by owner and position."""
        found = {}
        for batch in batches(sorted(set(places))):
            owners, positions = (list({place[part] for place in batch}) for part in (0, 1))
            wanted = set(batch)
            rows = (row for row in self._stored(owner=owners, position=positions) if row[:2] in wanted)
            for owner, position, piece in decompressed(rows, self._stored_of, _refuse):
                found[owner, position] = piece
        return found

    def seen(self, references: Sequence[ContentRef]) -> list[Content]:
        found = self.at((reference.owner, reference.position) for reference in references)
        return [found[reference.owner, reference.position] for reference in references]

    def owners_by(self, name: str, value: str) -> Select[str]:
        """Selects the ids of the records with content that this lookup finds."""
        return select(lookups.c.owner).where(lookups.c.tenant == self.tenant, lookups.c.key == lookup_key(name, value))

    def ledger_size(self) -> int:
        return sum(row.size for row in self.rows(select(ledger_heads.c.size).where(*self.where(ledger_heads))))

    def events(self, *conditions: ColumnElement[bool]) -> Iterator[Event]:
        """Reads the tenant's events, newest first."""
        own = self._own(events, among_others=bool(conditions))
        query = select(events.c.body).where(own, *conditions).order_by(events.c.sequence.desc())
        return (Event.model_validate_json(row.body) for row in self.stream(query))


def _refuse(row: StoredRow) -> NoReturn:
    raise StoreUnavailable(
        f"Piece {row[1]} of the content of {short_id(row[0])} is damaged. "
        "Verify the store, and restore it from a backup."
    )
