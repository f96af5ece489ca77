"""Recognises what arrives after an erasure, began before it, and would have been taken by it."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from sqlalchemy import Connection, func, select
from typing_extensions import TypedDict

from onrecord.domain.content import Content
from onrecord.domain.errors import StoreUnavailable
from onrecord.domain.evidence import Erasure, Hold
from onrecord.domain.ids import first_id_at
from onrecord.domain.spellings import SubjectKeys, folded, has_phrase, readings, without_figures
from onrecord.store.marks import MarkingKey
from onrecord.store.store import Store
from onrecord.store.tables import TABLES
from onrecord.store.writing import Write, write

_erasures = TABLES[Erasure]


class Marks(TypedDict):
    """What a tombstone keeps of its subject. It has a `mention`, with its length, if mentions were erased too."""

    key: str
    subject: str
    mention: str | None
    length: int | None


def marks_of(store: Store, subject: str, *, mentions: bool) -> Content:
    key, form = MarkingKey.current(store.database.home), folded(subject) if mentions else ""
    marks: Marks = {
        "key": key.name,
        "subject": key.mark(store.tenant, subject),
        "mention": key.mark(store.tenant, form) if form else None,
        "length": len(form) or None,
    }
    return Content.of("marks", marks)


class ErasedSubjects:
    """A tenant's erased subjects. It reads them only for what began before the last erasure, which is rare."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tally = select(func.count(), func.max(_erasures.c.id)).where(*store.where(_erasures))
        [[self._count, self._newest]] = store.rows(self._tally)

    def may_cover(self, began: str) -> bool:
        """Says whether there has been any erasure since about this time."""
        return self._newest is not None and self._newest >= first_id_at(Erasure.prefix, began)

    def cover(self, began: str, subjects: Sequence[str], pieces: Iterable[tuple[str, bytes]]) -> bool:
        """Says whether to drop what began then, with these subjects and this content by slot. A hold keeps it.

        Raises MissingKey if that cannot be told on this machine.
        """
        if not self.may_cover(began):
            return False
        later, content = [marks for at, marks in self._marks if began <= at], list(pieces)
        by_key = ([one for one in later if one["key"] == name] for name in {one["key"] for one in later})
        if not any(self._recognises(marks, subjects, content) for marks in by_key):
            return False
        return self._held.keys.isdisjoint(subjects) and not any(self._held.in_piece(*piece) for piece in content)

    def are_outdated(self, connection: Connection) -> bool:
        """Says whether an erasure has come since. Ask after writing, when the ledger's head keeps further ones out."""
        return bool(connection.scalar(self._tally) != self._count)

    def commit(self, writes: Sequence[Write]) -> None:
        """Stores what was checked against these subjects, unless an erasure has come since."""
        if writes:
            with self._store.database.writing() as connection:
                write(connection, self._store.tenant, self._store.actor, writes)
                if self.are_outdated(connection):
                    raise StoreUnavailable("An erasure came while this was being stored. Send it again.")

    @cached_property
    def _marks(self) -> list[tuple[str, Marks]]:
        times = {one.id: one.created_at for one in self._store.find(Erasure) if one.by == "subject"}
        found = self._store.contents(times, ["marks"])
        return [(times[key], piece.value) for key in times for piece in found[key]]

    def _recognises(self, marks: list[Marks], subjects: Sequence[str], content: list[tuple[str, bytes]]) -> bool:
        key, tenant = MarkingKey.named(self._store.database.home, marks[0]["key"]), self._store.tenant
        if {key.mark(tenant, one) for one in subjects} & {one["subject"] for one in marks}:
            return True
        mentions, lengths = {one["mention"] for one in marks}, {one["length"] for one in marks if one["length"]}
        texts = (text for piece in content if lengths for text in readings(without_figures(*piece)))
        return any(has_phrase(text, lengths, lambda phrase: key.mark(tenant, phrase) in mentions) for text in texts)

    @cached_property
    def _held(self) -> SubjectKeys:
        holds = self._store.contents((one.id for one in self._store.find(Hold, sealed=False)), ["subject"])
        return SubjectKeys(piece.value for pieces in holds.values() for piece in pieces)
