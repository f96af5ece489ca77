"""Puts records, their content and their events into one transaction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Table, bindparam, text

from onrecord.domain.content import Content, extend_chain
from onrecord.domain.errors import Conflict
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.record import Event, Record
from onrecord.domain.values import digest, encode
from onrecord.store.tables import TABLES, contents, events, lookups

_FLUSH_ROWS, _FLUSH_BYTES = 2000, 8 << 20
_MAX_KEY_BYTES = 500
_ADVANCE_HEAD = text(
    "INSERT INTO ledger_heads (tenant, size) VALUES (:tenant, :count) "
    "ON CONFLICT (tenant) DO UPDATE SET size = ledger_heads.size + :count RETURNING size"
)
_UPDATES = {
    table: table.update().where(table.c.id == bindparam("old_id"), table.c.revision == bindparam("old_revision"))
    for table in TABLES.values()
}


@dataclass(frozen=True)
class Write:
    """A new record, or a change to an unsealed one as it was read. `contents` go after those that it has."""

    event: str
    record: Record
    contents: Iterable[Content] = ()


def lookup_key(name: str, value: str) -> bytes:
    key = encode([name, value])
    return key if len(key) <= _MAX_KEY_BYTES else digest(key).encode()  # an index entry has a size limit


def columns_of(record: Record, body: bytes) -> dict[str, Any]:
    row = {name: getattr(record, name) for name in TABLES[type(record)].c.keys()[:-1]}
    if "served_models" in row:
        row["served_models"] = "".join(f"\n{name}\n" for name in row["served_models"])
    return row | {"body": body}


class _Inserts:
    """Gathers rows into few statements, without holding a whole dataset."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.rows: dict[Table, list[dict[str, Any]]] = {}
        self.count = self.size = 0

    def add(self, table: Table, row: dict[str, Any], size: int = 0) -> None:
        self.rows.setdefault(table, []).append(row)
        self.count, self.size = self.count + 1, self.size + size
        if self.count >= _FLUSH_ROWS or self.size >= _FLUSH_BYTES:
            self.flush()

    def flush(self) -> None:
        for table, rows in self.rows.items():
            self.connection.execute(table.insert(), rows)
        self.rows, self.count, self.size = {}, 0, 0


def write(connection: Connection, tenant: str, actor: str, writes: Sequence[Write]) -> list[Record]:
    inserts, stored, digests = _Inserts(connection), [], []
    for one in writes:
        old = one.record
        if old.tenant != tenant:
            raise ValueError("a record of another tenant cannot be written")
        head, position = bytes.fromhex(old.content_digest), old.content_count
        for piece in one.contents:
            place: dict[str, Any] = {"tenant": tenant, "owner": old.id, "position": position}
            sealed = {
                "slot": piece.slot,
                "commitment": piece.commitment,
                "salt": piece.salt,
                "data": piece.data,
            }
            inserts.add(contents, place | sealed, len(piece.data or b""))
            for name, value in piece.lookups:
                inserts.add(lookups, place | {"key": lookup_key(name, value)})
            head, position = extend_chain(head, piece.slot, piece.commitment), position + 1
        record = old.model_copy(
            update={"revision": old.revision + 1, "content_count": position, "content_digest": head.hex()}
        )
        table, body = TABLES[type(record)], record.to_bytes()
        row = columns_of(record, body)
        if old.revision == 0:
            inserts.add(table, row)
        elif not connection.execute(_UPDATES[table], row | {"old_id": old.id, "old_revision": old.revision}).rowcount:
            raise Conflict(f"Another process changed {short_id(old.id)} first.")
        stored.append(record)
        digests.append(digest(body))
    inserts.flush()

    # The head is locked last, so that writers queue only for the end of a commit, and leaf numbers have no gap.
    size = connection.execute(_ADVANCE_HEAD, {"tenant": tenant, "count": len(writes)}).scalar_one()
    at = timestamp()
    for sequence, (one, record_digest) in enumerate(zip(writes, digests, strict=True), size - len(writes)):
        place = {"tenant": tenant, "sequence": sequence, "record_id": one.record.id}
        entry = Event(**place, type=one.event, at=at, actor=actor, record_digest=record_digest)
        inserts.add(events, place | {"body": entry.to_bytes()})
    inserts.flush()
    return stored
