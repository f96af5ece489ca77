"""Which records go into a bundle, and which of their content is disclosed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

from sqlalchemy import select

from onrecord.domain.assets import Asset
from onrecord.domain.errors import BadInput, Forbidden, NotFound
from onrecord.domain.evidence import Places, add_places, overlap
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.experiments import ExperimentState
from onrecord.domain.ids import short_id
from onrecord.domain.intake import Amendment
from onrecord.domain.jobs import Job
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.record import Record
from onrecord.domain.replays import DriftStudy, Replay, Review
from onrecord.evidence.relations import attached_to, ids_where, pieces_left, references, rows_of, subjects_at
from onrecord.evidence.scope import Scope
from onrecord.store.erasure import tombstones_of
from onrecord.store.pinned import Pinned, kind_of, records_among
from onrecord.store.store import batches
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
    if not isinstance(target, Leaderboard | Replay | DriftStudy | WorkflowExecution):
        raise BadInput(
            "A bundle is of a leaderboard (lb_…), a replay (rpl_…), a drift study (study_…) or an execution (exe_…)."
        )
    if not target.sealed:
        raise Forbidden(f"{short_id(target.id)} has not ended. `onrecord retry` continues it.")
    chosen, published = Selection(target), None
    new = {target.id, *ids_where(store, Review, "target_id", [target.id])}
    if isinstance(target, Leaderboard):
        [[published]] = store.rows(select(events.c.sequence).where(*store.where(events, record_id=target.id)))
        new |= {*ids_where(store, WorkflowExecution, "run_id", target.run_ids)}
        new |= {*ids_where(store, ExperimentState, "experiment_id", [target.experiment_id])}
    elif isinstance(target, DriftStudy):
        new |= {*ids_where(store, Replay, "study_id", [target.id])}
    while new:
        chosen.records |= new
        executions = [key for key in new if kind_of(key) is WorkflowExecution]
        found = {key for record in records_among(store, new) for key in _take(chosen, record)}
        found |= {*ids_where(store, Amendment, "execution_id", executions)}
        found |= _before(store, ids_where(store, EvaluationResult, "execution_id", executions), published)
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
    shared = record.kind == "dataset" if isinstance(record, Asset) else record.prefix in ("run", "study")
    if not shared or isinstance(target, Leaderboard) or (target and record.id == target.id):
        chosen.whole.add(record.id)
    return references(record)


def _before(store: Pinned, ids: Iterable[str], sequence: int | None) -> set[str]:
    """A leaderboard rests on the scores that there were when it was published."""
    if sequence is None:
        return set(ids)
    query = select(events.c.record_id, events.c.sequence)
    rows = (row for page in batches(ids) for row in store.rows(query.where(*store.where(events, record_id=page))))
    return {row.record_id for row in rows if row.sequence < sequence}


def of_subject(store: Pinned, subject: str) -> Selection:
    """Without set-ups, code and holds. Content that another subject has a share in is withheld."""
    scope = Scope(store)
    scope.add_subject(subject)
    theirs = _shared(store, scope, scope.settle())
    chosen = Selection(subject=subject)
    artifacts = {key for key in scope.records if kind_of(key) is Asset}
    chosen.records = scope.executions | artifacts | attached_to(store, scope.executions)
    chosen.records -= {key for key in chosen.records if kind_of(key) is Job}
    chosen.whole = chosen.records - theirs.keys()
    for single in (scope.rows, scope.pieces):
        kept = {key: some for key, some in single.items() if some and kind_of(key) not in (Job, DriftStudy)}
        chosen.add_parts({key: some - theirs.get(key, set()) for key, some in kept.items()})
    if not pieces_left(store, chosen.records):
        raise NotFound("That subject was not found. `onrecord list executions` shows each one's subjects.")
    return _with_tombstones(store, chosen)


def _shared(store: Pinned, scope: Scope, places: Places) -> Places:
    """Of a subject's places, those that name another subject too, and all that stems from them."""
    others = Scope(store, spread=False)
    for owner, position, key in chain(subjects_at(store, places), subjects_at(store, scope.others_rows)):
        if key not in scope.own:
            add_places(others.pieces, {owner: [position]})
    for record in records_among(store, scope.executions | others.pieces.keys()):
        if isinstance(record, Amendment):
            others.add_executions([record.execution_id])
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
    """They account for what is erased. Their reasons are withheld, since those may be about anyone."""
    chosen.add_parts(tombstones_of(store, list(chosen.records)))
    return chosen
