"""Verifies a workspace: content against records, records against the ledger, the ledger against a checkpoint."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from sqlalchemy import Column, LargeBinary, Row, Table, cast, exists, func, select, type_coerce
from sqlalchemy.types import NullType

from onrecord.domain.content import Content
from onrecord.domain.evidence import Places, VerificationFailed, add_places
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.merkle import Tree
from onrecord.domain.record import Event, Record
from onrecord.domain.secrets import REDACTED
from onrecord.domain.values import digest
from onrecord.evidence.ledger import read_ledger
from onrecord.evidence.pieces import Groups, checked, named, pieces_as_stored, stored_pieces
from onrecord.evidence.registry import kind_of
from onrecord.evidence.signing import check_is_checkpoint, opened_checkpoint
from onrecord.evidence.views import VerifiedWorkspace
from onrecord.store.compression import Piece
from onrecord.store.erasure import tombstones_of, unwiped
from onrecord.store.pinned import Pinned, by_kind, snapshot
from onrecord.store.store import PAGE, Store, load
from onrecord.store.tables import TABLES, contents, events, lookups
from onrecord.store.writing import columns_of, lookup_key
from onrecord.work.listener import Listener, Progress

AnyRow = Row[*tuple[Any, ...]]


def verify_workspace(
    store: Store, checkpoint: bytes | None, keys: Sequence[Ed25519PublicKey], listener: Listener, *, own_keys: bool
) -> VerifiedWorkspace:
    """Verifies a tenant, or raises VerificationFailed. `own_keys` says that the keys are the workspace's own."""
    if checkpoint is not None:
        check_is_checkpoint(checkpoint)
    kept = None if checkpoint is None else opened_checkpoint(checkpoint, keys, store.tenant)
    tree = Tree()
    with snapshot(store) as now:
        audit, total = _Audit(now), now.ledger_size()
        for page in _pages(read_ledger(now, tree, kept), store.tenant):
            audit.check(page)
            listener.progress(Progress("Verifying", tree.size, total))
        audit.check_nothing_else()

    gaps = ["Rankings and drift results were not computed again. Verifying an export does that."]
    if unchecked := audit.counts["unchecked"]:
        gaps.append(f"{unchecked:,} search entries point at intact content, but were not derived from it again.")
    if unwiped(store.database):
        gaps.append("Erased content may still stand in the SQLite files. Repeat the `erase` to finish it.")
    if kept is None:
        gaps.insert(0, _NO_CHECKPOINT if tree.size else f"Tenant {store.tenant!r} has no records in this workspace.")
    else:
        if own_keys:
            gaps.insert(
                0,
                "The checkpoint was checked with this workspace's own keys. A key that you kept proves more.",
            )
        # The event that records a checkpoint always comes after it.
        if (later := tree.size - kept.size) > 1:
            gaps.insert(0, f"{later:,} events came after the checkpoint, and could have been rewritten unnoticed.")
    return {
        "verified": True,
        "tenant": store.tenant,
        "events": tree.size,
        "root": tree.root.hex(),
        "records": audit.counts["records"],
        "pieces": audit.counts["pieces"],
        "erased": audit.counts["erased"],
        "checkpoint": kept.model_dump() if kept else None,
        "not_proved": gaps,
    }


_NO_CHECKPOINT = (
    "No checkpoint was given, so this shows only that the store agrees with itself. "
    "Someone who can write the database could have rewritten or shortened its history."
)


def _pages(rows: Iterator[AnyRow], tenant: str) -> Iterator[list[Event]]:
    """Cuts the ledger into pages. The events before a fault are handed on first, since they may show an earlier one."""
    page: list[Event] = []
    try:
        for row in rows:
            page.append(_event(row, tenant))
            if len(page) == PAGE:
                yield page
                page = []
    except VerificationFailed:
        yield page
        raise
    yield page


def _event(row: AnyRow, tenant: str) -> Event:
    with suppress(ValueError):
        event = Event.model_validate_json(row.body)
        if (event.tenant, event.sequence, event.record_id) == (tenant, row.sequence, row.record_id):
            return event
    raise VerificationFailed(f"Its event, number {row.sequence}, was changed or moved.", str(row.record_id))


def _raw(column: Column[Any]) -> Any:
    """Reads a column as it is stored. SQLite would let a 2 pass for true, which no query finds."""
    return type_coerce(column, NullType()).label(column.name)


class _Audit:
    def __init__(self, store: Pinned) -> None:
        self.store = store
        self.counts: Counter[str] = Counter()

    def check(self, page: list[Event]) -> None:
        """Checks each record at its last event, which is the one that commits to it as it stands."""
        store, newest = self.store, {event.record_id: event for event in page}
        query = select(events.c.record_id, func.max(events.c.sequence), func.count()).group_by(events.c.record_id)
        history = store.rows(query.where(*store.where(events, record_id=list(newest))))
        written = {key: count for key, last, count in history if last == newest[key].sequence}
        ids = sorted(written)
        rows = {row.id: row for kind, some in by_kind(ids) for row in self._rows(TABLES[kind], some)}
        kinds = {key: kind for kind, some in by_kind(ids) for key in some}
        pieces, keys, erased = stored_pieces(store, ids), self._keys(ids), self._erased(ids)
        faults = {}
        for key in ids:
            try:
                if key not in rows:
                    raise VerificationFailed(f"Event {newest[key].sequence} records it, and it is missing.", key)
                record = _record(kinds[key], rows[key], newest[key], written[key])
                self._check_content(record, pieces.of(key), keys.of(key), erased.get(key, set()))
            except VerificationFailed as fault:
                faults[newest[key].sequence] = fault
        if faults:
            raise faults[min(faults)]
        self.counts["records"] += len(ids)

    def _rows(self, table: Table, ids: list[str]) -> Iterator[AnyRow]:
        columns = [*map(_raw, list(table.c)[:-1]), cast(table.c.body, LargeBinary).label("body")]
        return self.store.stream(select(*columns).where(*self.store.where(table, id=ids)), at_once=PAGE + 1)

    def _keys(self, ids: list[str]) -> Groups[AnyRow]:
        query = select(lookups.c.owner, lookups.c.position, _raw(lookups.c.key))
        query = query.where(*self.store.where(lookups, owner=ids))
        ordered = query.order_by(self.store.bytewise(lookups.c.owner), lookups.c.position)
        return Groups(self.store.stream(ordered), lambda row: row.owner)

    def _erased(self, ids: list[str]) -> Places:
        """Reads what the tombstones say was erased. They are checked themselves at their own events."""
        places: Places = {}
        wanted = set(ids)
        for owner, positions in tombstones_of(self.store, ids).items():
            for piece in pieces_as_stored(self.store, owner=owner, position=list(positions), slot="places"):
                try:
                    value = piece.content.value
                    add_places(places, {key: value[key] for key in wanted.intersection(value)})
                except (ValueError, TypeError):
                    raise VerificationFailed("Its list of what it erased was changed.", owner) from None
        return places

    def _check_content(self, record: Record, pieces: Iterator[Piece], keys: Iterator[AnyRow], erased: set[int]) -> None:
        entry, fault, earlier = next(keys, None), None, set[bytes]()
        for position, piece in checked(record, ((one.position, one.content) for one in pieces)):
            found = set()
            while entry and entry.position == position:
                found.add(entry.key)
                entry = next(keys, None)
            if problem := self._problem(record, piece, found, earlier, position in erased):
                # Raised at the end, since content that was replaced would show here first, under the wrong name.
                fault = fault or f"{named(position, piece)} {problem}."
            if isinstance(record, WorkflowExecution):  # it is erased whole, so it needs each entry once
                earlier |= found
        if fault or entry:
            raise VerificationFailed(fault or "A search entry was added that points at none of its content.", record.id)

    def _problem(
        self, record: Record, piece: Content, keys: set[bytes], earlier: set[bytes], erased: bool
    ) -> str | None:
        self.counts["erased" if piece.erased else "pieces"] += 1
        if piece.erased != erased:
            return "is empty, and no erasure accounts for that" if piece.erased else "was erased, and is there again"
        if piece.erased:
            return "was erased, and can still be found by a search" if keys else None
        derive = kind_of(record.id).lookups
        try:
            expected = {lookup_key(name, value) for name, value in derive(record, piece)} if derive else set()
        except (ValueError, KeyError, TypeError, AttributeError):
            return "is not what such a piece holds"
        if expected - earlier <= keys <= expected:
            return None
        # In format 1 a search entry was made before secrets were left out of the content, so the two may differ.
        redacted = REDACTED.encode() in (piece.data or b"") and len(keys) >= len(expected)
        if derive and not redacted:
            return "has other search entries than it was stored with, so lists, holds and erasure would go wrong"
        self.counts["unchecked"] += len(keys - expected)
        return None

    def check_nothing_else(self) -> None:
        """Checks that no row of the tenant's stands outside the ledger."""
        owners = [(table, table.c.id, kind.prefix) for kind, table in TABLES.items()]
        for table, column, prefix in [*owners, (contents, contents.c.owner, ""), (lookups, lookups.c.owner, "")]:
            recorded = exists().where(*self.store.where(events, record_id=column))
            strays = [~recorded, *([~column.startswith(f"{prefix}_", autoescape=True)] if prefix else [])]
            for stray in strays:
                # In order of id, so that the index of events is read from end to end and not at random.
                for (key,) in self.store.rows(self.store.in_order(table, column).where(stray).limit(1)):
                    raise VerificationFailed(f"It has a row in `{table.name}` that no event records.", str(key))


def _record(kind: type[Record], row: AnyRow, event: Event, written: int) -> Record:
    if digest(row.body) != event.record_digest:
        raise VerificationFailed(f"It differs from what event {event.sequence} recorded.", row.id)
    try:
        record = load(kind, row.body)
    except ValueError:
        raise VerificationFailed("It is not a record of its kind.", row.id) from None
    if record.revision != written:
        raise VerificationFailed(f"It was written {record.revision} times, and has {written} events.", row.id)
    for stored, (name, value) in zip(row, columns_of(record, row.body).items(), strict=True):
        if stored != value:
            raise VerificationFailed(f"Its column `{name}` differs from the record, so queries misread it.", row.id)
    return record
