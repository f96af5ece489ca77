"""Follows the links that kinds declare, and finds the content at their ends. Erasure and export both use these."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from sqlalchemy import select

from onrecord.domain.assets import Asset
from onrecord.domain.evidence import Places, add_places
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.record import Record
from onrecord.evidence.registry import KINDS, kind_of
from onrecord.store.kinds import Kind, Relation
from onrecord.store.pinned import by_kind
from onrecord.store.store import Store, batches, type_of
from onrecord.store.tables import contents, lookups
from onrecord.store.writing import pair_in

STEMS_FROM: tuple[Relation, ...] = ("part_of", "about")


def linked_from(record: Record, relations: Collection[Relation]) -> Iterator[str]:
    """Gives the records that this one links to in one of these ways."""
    return (key for link in kind_of(record.id).links if link.relation in relations for key in link.ids_in(record))


def linking_to(
    store: Store, ids: Collection[str], relations: Collection[Relation], kinds: Iterable[Kind[Any]] = KINDS
) -> set[str]:
    """Finds the records that link to any of these in one of these ways. Only a link with a column can be searched."""
    found: set[str] = set()
    for kind in kinds:
        for link in kind.links:
            if link.relation in relations and link.path in kind.table.c:
                targets = (key for key in ids if link.to in (Record, type_of(key)))
                found.update(store.ids_where(kind.record, link.path, targets))
    return found


def attached_to(store: Store, ids: set[str]) -> set[str]:
    """Finds the other records that are about these, or about those in turn, such as scores, replays and reviews."""
    found, new = set(ids), ids
    while new := linking_to(store, new, STEMS_FROM) - found:
        found |= new
    return found - ids


def references(record: Record) -> Iterator[str]:
    """Gives the records that a bundle must hold with this one."""
    return linked_from(record, (*STEMS_FROM, "rests_on"))


def rows_of(execution: WorkflowExecution) -> Places:
    """Gives the dataset rows that an execution read and was judged by."""
    rows: Places = {}
    for ref in filter(None, (*execution.saw[:1], execution.judged_by)):
        if type_of(ref.owner) is Asset:
            add_places(rows, {ref.owner: [ref.position]})
    return rows


def pieces_left(store: Store, owners: Iterable[str], *slots: str) -> Places:
    """Finds the pieces that are not erased: in these slots, or else in all that may be personal."""
    query = select(contents.c.owner, contents.c.position).where(contents.c.salt.is_not(None))
    places: Places = {}
    for _, page in by_kind(owners):
        wanted = contents.c.slot.in_(slots) if slots else contents.c.slot.not_in(kind_of(page[0]).slots("impersonal"))
        for owner, position in store.rows(query.where(wanted, *store.where(contents, owner=page))):
            places.setdefault(owner, set()).add(position)
    return places


def may_be_a_subject(key: bytes) -> bool:
    """Says whether a lookup key is a subject's. Of a very long key only the digest is stored, so that may be one."""
    return (pair_in(key) or ["subject"])[0] == "subject"


def subjects_at(store: Store, places: Places) -> Iterator[tuple[str, int, bytes]]:
    """Gives the owner, position and lookup key of each subject that these places name."""
    query = select(lookups.c.owner, lookups.c.position, lookups.c.key)
    for page in batches(places):
        for owner, position, key in store.stream(query.where(*store.where(lookups, owner=page))):
            if position in places[owner] and may_be_a_subject(key):
                yield owner, position, key


def subject_keys(store: Store, places: Places) -> set[bytes]:
    return {key for _, _, key in subjects_at(store, places)}
