"""Puts records, their content and their events into one transaction."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy import Connection, Table

from onrecord.domain.content import Content, extend_chain
from onrecord.domain.errors import Conflict
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.record import Event, Record
from onrecord.domain.values import decode, digest, encode
from onrecord.store.compression import Compressor
from onrecord.store.database import execute
from onrecord.store.tables import TABLES, contents, events, lookups

_FLUSH_ROWS, _FLUSH_BYTES = 2000, 8 << 20
_MAX_KEY_BYTES = 500
_ADVANCE_HEAD = (
    "INSERT INTO ledger_heads (tenant, size) VALUES (?, ?) "
    "ON CONFLICT (tenant) DO UPDATE SET size = ledger_heads.size + excluded.size RETURNING size"
)


@dataclass(frozen=True)
class Write:
    """A new record, or a change to an unsealed one as it was read. `contents` go after those that it has."""

    event: str
    record: Record
    contents: Iterable[Content] = ()
    before: Record | None = None  # as it is stored. Knowing it spares the indexes on what has not changed


def lookup_key(name: str, value: str) -> bytes:
    key = encode([name, value])
    return key if len(key) <= _MAX_KEY_BYTES else digest(key).encode()  # an index entry has a size limit


def pair_in(key: bytes) -> tuple[str, str] | None:
    """Reads a lookup key's name and value. Gives None for a key so long that only its digest is stored."""
    with suppress(ValueError, TypeError, AttributeError):
        name, value = decode(key)
        return str(name), str(value)
    return None


@cache
def _names(table: Table) -> tuple[str, ...]:
    return tuple(table.c.keys())


def columns_of(record: Record, body: bytes) -> dict[str, Any]:
    row = {name: getattr(record, name) for name in _names(TABLES[type(record)])[:-1]}
    if "served_models" in row:
        row["served_models"] = "".join([f"\n{name}\n" for name in row["served_models"]])
    row["body"] = body
    return row


@cache
def _insert(table: Table, count: int) -> str:
    names = ", ".join(f'"{name}"' for name in _names(table))
    return f"INSERT INTO {table.name} ({names}) VALUES " + ", ".join([f"({', '.join('?' * len(table.c))})"] * count)


def _update(connection: Connection, one: Write, row: dict[str, Any]) -> bool:
    old = one.record
    same = columns_of(one.before, b"") if one.before else {"id": old.id, "tenant": old.tenant}
    changed = {name: value for name, value in row.items() if name not in same or same[name] != value}
    settings = ", ".join(f'"{name}" = ?' for name in changed)
    sql = f"UPDATE {TABLES[type(old)].name} SET {settings} WHERE id = ? AND tenant = ? AND revision = ?"
    return bool(execute(connection, sql, (*changed.values(), old.id, old.tenant, old.revision)).rowcount)


class Inserts:
    """Gathers rows into few statements, without holding a whole dataset. A row has the table's columns in order."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.rows: dict[Table, list[tuple[Any, ...]]] = {}
        self.count = self.size = 0

    def add(self, table: Table, row: tuple[Any, ...], size: int = 0) -> None:
        self.rows.setdefault(table, []).append(row)
        self.count, self.size = self.count + 1, self.size + size
        if self.count >= _FLUSH_ROWS or self.size >= _FLUSH_BYTES:
            self.flush()

    def flush(self) -> None:
        # Not executemany, which gives up the interpreter's lock at each row and then waits to get it back.
        for table, rows in self.rows.items():
            while rows:
                count = len(rows) if len(rows) < 4 else min(256, 1 << len(rows).bit_length() - 1)  # few shapes to cache
                execute(self.connection, _insert(table, count), tuple(chain.from_iterable(rows[:count])))
                del rows[:count]
        self.count = self.size = 0


def write(connection: Connection, tenant: str, actor: str, writes: Sequence[Write]) -> list[Record]:
    inserts, stored, digests = Inserts(connection), [], []
    for one in writes:
        old = one.record
        if old.tenant != tenant:
            raise ValueError("a record of another tenant cannot be written")
        head, position = bytes.fromhex(old.content_digest), old.content_count
        compressor = Compressor.continuing(old)
        for piece in one.contents:
            data, lookback = compressor.stored(piece)
            row = old.id, position, tenant, piece.slot, piece.commitment, piece.salt, data, lookback
            inserts.add(contents, row, len(data or b""))
            for name, value in piece.lookups:
                inserts.add(lookups, (tenant, lookup_key(name, value), old.id, position))
            head, position = extend_chain(head, piece.slot, piece.commitment), position + 1
        record = old.model_copy(
            update={"revision": old.revision + 1, "content_count": position, "content_digest": head.hex()}
        )
        table, body = TABLES[type(record)], record.to_bytes()
        if old.revision == 0:
            inserts.add(table, tuple(columns_of(record, body).values()), len(body))
        elif not _update(connection, one, columns_of(record, body)):
            raise Conflict(f"Another process changed {short_id(old.id)} first.")
        compressor.remember(record)
        stored.append(record)
        digests.append(digest(body))
    inserts.flush()

    # The head is locked last, so that writers queue only for the end of a commit, and leaf numbers have no gap.
    size = execute(connection, _ADVANCE_HEAD, (tenant, len(writes))).fetchall()[0][0]
    at = timestamp()
    for sequence, (one, record_digest) in enumerate(zip(writes, digests, strict=True), size - len(writes)):
        change = {"type": one.event, "record_id": one.record.id, "record_digest": record_digest}
        event = Event(tenant=tenant, sequence=sequence, at=at, actor=actor, **change)
        inserts.add(events, (tenant, sequence, one.record.id, event.to_bytes()))
    inserts.flush()
    return stored
