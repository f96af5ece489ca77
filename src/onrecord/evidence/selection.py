"""Which records go into a bundle, and which of their content is disclosed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

from sqlalchemy import select

from onrecord.assets.going_live import WRITABLE
from onrecord.domain.assets import Asset
from onrecord.domain.calibrations import Calibration
from onrecord.domain.errors import BadInput, Forbidden, NotFound
from onrecord.domain.evidence import Places, add_places, overlap
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.ids import short_id
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.record import Record
from onrecord.domain.replays import Review
from onrecord.domain.ways_out import WayOut
from onrecord.evidence.reach import Reach
from onrecord.evidence.registry import KINDS, kind_of
from onrecord.evidence.relations import (
    attached_to,
    linked_from,
    linking_to,
    pieces_left,
    references,
    rows_of,
    subjects_at,
)
from onrecord.store.erasure import tombstones_of
from onrecord.store.pinned import Pinned, records_among
from onrecord.store.store import batches, type_of
from onrecord.store.tables import events


@dataclass
class Selection:
    target: Record | None = None
    subject: str | None = None
    records: set[str] = field(default_factory=set)
    whole: set[str] = field(default_factory=set)  # all their content is disclosed
    parts: Places = field(default_factory=dict)  # what is disclosed of the others

    def discloses(self, owner: str, position: int) -> bool:
        return owner in self.whole or position in self.parts.get(owner, ())

    def add_parts(self, parts: Places) -> None:
        self.records |= parts.keys()
        add_places(self.parts, parts)


def beneath(store: Pinned, target: Record) -> Selection:
    """Selects a record with its reviews, and all that it rests on."""
    if (members := kind_of(target.id).bundle) is None:
        *others, last = (f"{kind.name} ({kind.prefix}_…)" for kind in KINDS if kind.bundle)
        raise BadInput(f"A bundle is of a {', '.join(others)} or {last}.")
    if not target.sealed:
        raise Forbidden(f"{short_id(target.id)} has not ended.", WayOut("retry", id=short_id(target.id)))
    if getattr(target, "status", None) == "CANCELLED":
        raise Forbidden(f"{short_id(target.id)} was cancelled, so it has no result to export.")
    chosen, published = Selection(target), None
    new = {target.id, *store.ids_where(Review, "target_id", [target.id]), *members(store, target)}
    if isinstance(target, Leaderboard):
        [[published]] = store.rows(select(events.c.sequence).where(*store.where(events, record_id=target.id)))
    while new:
        chosen.records |= new
        executions = [key for key in new if type_of(key) is WorkflowExecution]
        found = {key for record in records_among(store, new) for key in _take(chosen, record)}
        found |= _before(store, linking_to(store, new, ["part_of"]), published)
        for page in batches(executions):
            seen = (piece.value for some in store.contents(page, ["artifact"]).values() for piece in some)
            found |= {one["asset"] for one in seen if one and "asset" in one}
        new = found - chosen.records
    return _with_tombstones(store, chosen)


def _take(chosen: Selection, record: Record) -> Iterable[str]:
    """Gives what the record refers to. Above the target, a record is context and its content is others' business."""
    target = chosen.target
    if isinstance(record, WorkflowExecution):
        add_places(chosen.parts, rows_of(record))
    if isinstance(record, Asset) and record.kind in WRITABLE:
        return references(record)  # its only content is why it was written, which may be about anyone
    shared = record.kind == "dataset" if isinstance(record, Asset) else kind_of(record.id).shared
    # A result that was computed from a whole dataset discloses it.
    if not shared or isinstance(target, Leaderboard | Calibration) or (target and record.id == target.id):
        chosen.whole.add(record.id)
    return references(record)


def _before(store: Pinned, ids: Iterable[str], sequence: int | None) -> set[str]:
    """Keeps the records written before an event, since a leaderboard rests on the scores of its own time."""
    if sequence is None:
        return set(ids)
    query = select(events.c.record_id, events.c.sequence)
    rows = (row for page in batches(ids) for row in store.rows(query.where(*store.where(events, record_id=page))))
    return {row.record_id for row in rows if row.sequence < sequence}


def of_subject(store: Pinned, subject: str) -> Selection:
    """Selects a subject's records, without set-ups, code and holds. Withholds what another subject has a share in."""
    reach = Reach(store)
    reach.add_subject(subject)
    theirs = _shared(store, reach, reach.settle())
    chosen = Selection(subject=subject)
    artifacts = {key for key in reach.records if type_of(key) is Asset}
    chosen.records = reach.executions | artifacts | attached_to(store, reach.executions)
    chosen.records = {key for key in chosen.records if kind_of(key).exported}
    chosen.whole = chosen.records - theirs.keys()
    for single in (reach.rows, reach.pieces):
        kept = {key: some for key, some in single.items() if some and kind_of(key).itemised}
        chosen.add_parts({key: some - theirs.get(key, set()) for key, some in kept.items()})
    if not pieces_left(store, chosen.records):
        raise NotFound("That subject was not found.", WayOut("list_subjects"))
    return _with_tombstones(store, chosen)


def _shared(store: Pinned, reach: Reach, places: Places) -> Places:
    """Finds those of a subject's places that name another subject too, and all that stems from them."""
    others = Reach(store, spread=False)
    for owner, position, key in chain(subjects_at(store, places), subjects_at(store, reach.others_rows)):
        if key not in reach.own:
            add_places(others.pieces, {owner: [position]})
    for record in records_among(store, reach.executions | others.pieces.keys()):
        if any(linked_from(record, ["part_of"])):
            others.add_whole(record)
        elif isinstance(record, WorkflowExecution):
            # The subject may be named only in the experiment's row, and not in the one that the candidate read.
            rows = rows_of(record)
            if overlap(others.pieces, rows):
                add_places(others.pieces, rows)
            if record.id in others.pieces or overlap(others.pieces, rows):
                others.add_executions([record.id])
    shared = others.settle()
    return shared | {key: set() for key in others.shared_artifacts}


def _with_tombstones(store: Pinned, chosen: Selection) -> Selection:
    """Adds the erasures that account for what is erased, without their reasons, which may be about anyone."""
    new = set(chosen.records)
    while new:  # a tombstone's reason may have been erased in turn
        found = tombstones_of(store, list(new))
        new = found.keys() - chosen.records
        chosen.add_parts(found)
    return chosen
