"""Recognises what arrives after an erasure, began before it, and would have been taken by it."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from sqlalchemy import ColumnElement, Connection, func, select
from typing_extensions import TypedDict

from onrecord.domain.content import Content
from onrecord.domain.evidence import Erasure, Hold
from onrecord.domain.ids import first_id_at
from onrecord.domain.spellings import SubjectKeys, folded, has_phrase, readings, without_figures
from onrecord.store.marks import MarkingKey
from onrecord.store.store import Store
from onrecord.store.tables import TABLES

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
    """The subjects that were erased since some moment. For all that arrives promptly there are none."""

    def __init__(self, store: Store, since: str) -> None:
        self._store = store
        self._recent: ColumnElement[bool] = _erasures.c.id >= first_id_at(Erasure.prefix, since)
        times = {one.id: one.created_at for one in store.find(Erasure, self._recent)}
        self._count = len(times)
        found = store.contents(times, ["marks"])
        self._marks: list[tuple[str, Marks]] = [(times[key], one.value) for key in times for one in found[key]]

    def __bool__(self) -> bool:
        return bool(self._marks)

    def cover(self, began: str, subjects: Sequence[str], pieces: Iterable[tuple[str, bytes]]) -> bool:
        """Says whether to drop what began then, with these subjects and this content by slot. A hold keeps it.

        Raises MissingKey if that cannot be told on this machine.
        """
        if not (later := [marks for at, marks in self._marks if began <= at]):
            return False
        content = list(pieces)
        by_key = ([one for one in later if one["key"] == name] for name in {one["key"] for one in later})
        if not any(self._recognises(marks, subjects, content) for marks in by_key):
            return False
        return self._held.keys.isdisjoint(subjects) and not any(self._held.in_piece(*piece) for piece in content)

    def are_outdated(self, connection: Connection) -> bool:
        """Says whether an erasure has come since. Ask after writing, when the ledger's head keeps further ones out."""
        return connection.scalar(select(func.count()).where(*self._store.where(_erasures), self._recent)) != self._count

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
