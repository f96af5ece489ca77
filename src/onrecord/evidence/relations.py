"""How records and their content hang together."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel
from sqlalchemy import select

from onrecord.domain.assets import Asset, Pin
from onrecord.domain.content import ContentRef
from onrecord.domain.evidence import Export, Places, add_places
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.jobs import Job
from onrecord.domain.record import Record
from onrecord.evidence.lookups import pair_in
from onrecord.store.pinned import kind_of
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES, contents, lookups

# Ids and numbers alone, which results and tombstones are checked by. They are never erased.
IMPERSONAL = ("rows", "cohort", "observations", "metrics", "places")
_LINKS = ("execution_id", "source_execution_id", "produced_execution_id", "target_id", "record_id")


def ids_where(store: Store, kind: type[Record], column: str, values: Iterable[Any], **equal: Any) -> Iterator[str]:
    table = TABLES[kind]
    for page in batches(values):
        yield from (
            row.id for row in store.rows(select(table.c.id).where(*store.where(table, **{column: page}, **equal)))
        )


def attached_to(store: Store, ids: set[str]) -> set[str]:
    """The records of any kind that are about these, or about those in turn: scores, replays, reviews, jobs."""
    kinds = [kind for kind in TABLES if kind not in (WorkflowExecution, Export)]
    links = [(kind, name) for kind in kinds for name in _LINKS if name in TABLES[kind].c]
    found: set[str] = set()
    while ids:
        executions = {key for key in ids if kind_of(key) is WorkflowExecution}
        about = (ids_where(store, kind, name, executions if "execution" in name else ids) for kind, name in links)
        ids = {key for some in about for key in some} - found
        found |= ids
    return found


def references(value: Any) -> Iterator[str]:
    """The records that a record names in its own fields. A job is how work was done, and is no evidence."""
    if isinstance(value, Pin):
        yield value.id
    elif isinstance(value, ContentRef):
        yield value.owner
    elif isinstance(value, BaseModel):
        for name, item in vars(value).items():
            if item and name.endswith(("_id", "_ids")) and name != "trace_id":
                yield from (
                    key for key in ([item] if isinstance(item, str) else item) if kind_of(key) not in (None, Job)
                )
            elif isinstance(item, BaseModel | list | dict):
                yield from references(item)
    else:
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, BaseModel):
                yield from references(item)


def rows_of(execution: WorkflowExecution) -> Places:
    """The dataset rows that it read and was judged by."""
    rows: Places = {}
    for ref in filter(None, (*execution.saw[:1], execution.judged_by)):
        if kind_of(ref.owner) is Asset:
            add_places(rows, {ref.owner: [ref.position]})
    return rows


def pieces_left(store: Store, owners: Iterable[str], *slots: str) -> Places:
    """Those that are not erased: in these slots, or else in all that may be personal."""
    wanted = contents.c.slot.in_(slots) if slots else contents.c.slot.not_in(IMPERSONAL)
    query = select(contents.c.owner, contents.c.position).where(wanted, contents.c.salt.is_not(None))
    places: Places = {}
    for page in batches(owners):
        for owner, position in store.rows(query.where(*store.where(contents, owner=page))):
            places.setdefault(owner, set()).add(position)
    return places


def subjects_at(store: Store, places: Places) -> Iterator[tuple[str, int, bytes]]:
    """The owner, position and lookup key of each subject that these places name."""
    query = select(lookups.c.owner, lookups.c.position, lookups.c.key)
    for page in batches(places):
        for owner, position, key in store.stream(query.where(*store.where(lookups, owner=page))):
            # Of a very long key only the digest is stored, so it may be a subject.
            if position in places[owner] and (pair_in(key) or ["subject"])[0] == "subject":
                yield owner, position, key


def subject_keys(store: Store, places: Places) -> set[bytes]:
    return {key for _, _, key in subjects_at(store, places)}
