"""Finds where subjects' keys stand in a tenant's content, in its records' own fields and in its staged spans."""

import base64
import re
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from sqlalchemy import select

from onrecord.domain.assets import Asset
from onrecord.domain.evidence import Erasure, Places, add_places
from onrecord.domain.record import Record
from onrecord.domain.spellings import SubjectKeys, file_readings
from onrecord.domain.values import encode
from onrecord.evidence.registry import KINDS, kind_of
from onrecord.evidence.views import MentionView
from onrecord.intake.staged_spans import staged_data, staged_rows
from onrecord.store.pinned import Pinned, by_kind, records_among, snapshot
from onrecord.store.store import Store, load, type_of
from onrecord.store.tables import TABLES, contents, events

_EVENTS_AT_ONCE = 2000
_CHECKPOINTS_TURN_S = 0.02
_WITHHELD = "The reason is not kept, since it named the subject."
_OUR_FIELDS = {"id", "tenant", "created_at", "started_at", "finished_at", "released_at", "counts"}


@dataclass(frozen=True)
class Mention:
    """A key in a piece of a record's content, in one of its fields, or in a staged trace, which has neither."""

    key: str
    owner: str
    slot: str | None = None
    position: int | None = None
    field: str | None = None

    @property
    def is_staged(self) -> bool:
        return self.slot is None and self.field is None


class Search:
    """Reads the whole store once, and after that only what has changed, so that an erasure holds writers up briefly."""

    def __init__(self) -> None:
        self.keys = SubjectKeys([])
        self._size: int | None = None  # of the ledger when it last looked
        self._in_records: list[Mention] = []
        self._in_staged: dict[str, list[Mention]] = {}  # by staged row

    def read_ahead(self, store: Store, keys: Collection[str]) -> None:
        """Does the whole reading in short snapshots, in the ledger's order, and leaves the end to `catch_up`.

        SQLite cannot reuse its log during a snapshot, so one long snapshot would let a busy application fill the disk.
        """
        if self.keys.keys.issuperset(keys):
            return
        self.keys, self._in_records, self._in_staged = SubjectKeys([*self.keys.keys, *keys]), [], {}
        self._size = start = 0
        while True:
            with snapshot(store) as now:
                if now.ledger_size() < start + _EVENTS_AT_ONCE:
                    return
                these = events.c.sequence.between(start, start + _EVENTS_AT_ONCE - 1)
                ids = now.rows(select(events.c.record_id).where(*now.where(events), these))
                self._read_again(now, {row.record_id for row in ids})
            self._size = start = start + _EVENTS_AT_ONCE
            time.sleep(_CHECKPOINTS_TURN_S)

    def catch_up(self, store: Pinned, keys: Collection[str]) -> None:
        """Brings it up to date for these keys. One that it has not looked for yet takes a whole reading."""
        if not self.keys.keys.issuperset(keys):
            self.keys, self._size, self._in_staged = SubjectKeys([*self.keys.keys, *keys]), None, {}
        if not self.keys.keys:
            return
        size = store.ledger_size()
        if self._size is None:
            self._in_records = [*self._in_content(store)]
            self._in_records += (one for kind in TABLES for one in self._in_fields(store, kind))
        elif size != self._size:
            since = select(events.c.record_id).where(*store.where(events), events.c.sequence >= self._size)
            self._read_again(store, {row.record_id for row in store.rows(since)})
        self._size, staged = size, staged_rows(store)
        self._in_staged = {row: found for row, found in self._in_staged.items() if row in staged}
        for row, data in staged_data(store, staged.keys() - self._in_staged.keys()):
            self._in_staged[row] = [Mention(key, staged[row]) for key in self.keys.in_piece("spans", data)]

    def of(self, keys: Iterable[str]) -> list[Mention]:
        """Gives the mentions of these keys: those in fields first, and then in the order of their records."""
        wanted, staged = set(keys), (one for some in self._in_staged.values() for one in some)
        found = {one for one in (*self._in_records, *staged) if one.key in wanted}
        return sorted(found, key=lambda one: (one.field is None, one.owner, one.position or 0, one.field or ""))

    def _read_again(self, store: Pinned, changed: set[str]) -> None:
        if any(type_of(key) is Erasure for key in changed):  # what it emptied has no event of its own
            changed |= {one.owner for one in self._in_records}
        self._in_records = [one for one in self._in_records if one.owner not in changed]
        for kind, page in by_kind(changed):
            self._in_records += [*self._in_content(store, owner=page), *self._in_fields(store, kind, id=page)]

    def _in_content(self, store: Pinned, **equal: Any) -> Iterator[Mention]:
        impersonal = {(kind.prefix, slot) for kind in KINDS for slot in kind.slots("impersonal")}
        pieces = store.scan(contents.c.salt.is_not(None), **equal)
        for (owner, slot), some in groupby(pieces, lambda one: (one.owner, one.content.slot)):
            if slot == "bytes":  # a key may lie across two of a file's chunks
                file = b"".join(base64.b64decode(one.content.value) for one in some)
                yield from (Mention(key, owner, slot, 0) for key in self.keys.among(file_readings(file)))
            elif (owner.partition("_")[0], slot) not in impersonal:
                for _, position, piece in some:
                    yield from (
                        Mention(key, owner, slot, position) for key in self.keys.in_piece(slot, piece.data or b"")
                    )

    def _in_fields(self, store: Pinned, kind: type[Record], **equal: Any) -> Iterator[Mention]:
        table = TABLES[kind]
        for key, body in store.stream(select(table.c.id, table.c.body).where(*store.where(table, **equal)), 256):
            if self.keys.may_be_in(body) and not _lists_packages(record := load(kind, body)):
                for field, value in record.model_dump(exclude=_OUR_FIELDS).items():
                    if written := value if field == "metadata" else [*_texts_in(value)]:
                        yield from (Mention(one, key, field=field) for one in self.keys.in_piece("", encode(written)))


def _lists_packages(record: Record) -> bool:
    """Says whether it holds only the names and versions of installed packages, in which a key stands by chance."""
    return isinstance(record, Asset) and record.kind == "packages"


def _texts_in(value: Any) -> Iterator[str]:
    """Gives the text in a field. Its numbers are counts and scores, which name nobody."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def places_of(mentions: Iterable[Mention]) -> Places:
    """Gives the pieces of content that these mentions stand in."""
    places: Places = {}
    for one in mentions:
        if one.position is not None:
            add_places(places, {one.owner: [one.position]})
    return places


def traces_of(mentions: Iterable[Mention]) -> set[str]:
    """Gives the staged traces that these mentions stand in."""
    return {one.owner for one in mentions if one.is_staged}


def mention_views(store: Pinned, mentions: list[Mention]) -> list[MentionView]:
    assets = records_among(store, {one.owner for one in mentions if type_of(one.owner) is Asset})
    names = {one.id: _asset_name(one) for one in assets if isinstance(one, Asset)}

    def where(one: Mention) -> str:
        if one.is_staged:
            return "a trace that is not yet sealed"
        record = names.get(one.owner) or kind_of(one.owner).name
        if one.slot == "row" and one.owner in names:
            return f"{record}, row {(one.position or 0) + 1:,}"
        return record if one.slot == "bytes" else f"{record}, {one.slot or one.field}"

    return [
        {"id": one.owner, "slot": one.slot, "position": one.position, "where": where(one), "erasable": not one.field}
        for one in mentions
    ]


def _asset_name(asset: Asset) -> str:
    return "file" if asset.kind == "artifact" else f"{asset.kind} {asset.pin}"


def without(subjects: list[str], text: str) -> str:
    """Gives a text in which none of these keys can be found."""
    for subject in sorted(subjects, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(subject)}(?![^\W_])", "[subject]", text, flags=re.IGNORECASE)
    return _WITHHELD if SubjectKeys(subjects).in_piece("reason", encode(text)) else text
