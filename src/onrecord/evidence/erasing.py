"""Erases content, and leaves a tombstone by which the ledger still verifies."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal, cast

from onrecord.domain.calibrations import Calibration
from onrecord.domain.content import Content
from onrecord.domain.errors import Conflict, Forbidden
from onrecord.domain.evidence import Erasure, Export, Hold, overlap, places_as_content
from onrecord.domain.ids import short_id
from onrecord.domain.replays import DriftStudy, Replay
from onrecord.domain.views import copied
from onrecord.domain.ways_out import WayOut
from onrecord.evidence.fences import fences
from onrecord.evidence.holds import holds_in_force
from onrecord.evidence.mentions import mentions, without
from onrecord.evidence.reach import Reach
from onrecord.evidence.registry import kind_of
from onrecord.evidence.relations import subject_keys
from onrecord.evidence.views import ErasurePreview, ExportFields, hold_view
from onrecord.experiments.lifecycle import state_of
from onrecord.intake.staged_spans import erase_staged, staged_about
from onrecord.store.erasure import ERASED, drop_late_spans, empty, note_unwiped, reserve
from onrecord.store.pinned import Pinned, snapshot
from onrecord.store.store import Store, batches, type_of
from onrecord.store.writing import Write, lookup_key, pair_in, write
from onrecord.work.records import reserved

_LISTED = 1000
_ATTEMPTS = 10
_COUNTED = ("executions", "evaluations", "replays", "reviews")  # the kinds that a tombstone counts by name


@dataclass(frozen=True)
class Request:
    by: Literal["subject", "execution", "retention"]
    reason: str
    seed: Callable[[Reach], None]
    subject: str | None = None


class ErasurePlan:
    def __init__(self, store: Pinned, request: Request) -> None:
        self.store, self.request = store, request
        self.reach = Reach(store, spread=request.by != "retention")
        request.seed(self.reach)
        self.places = self.reach.settle()
        self.named = subject_keys(store, self.places) | subject_keys(store, self.reach.others_rows) | self.reach.own
        self.holds = [
            hold
            for hold in holds_in_force(store)
            if lookup_key("subject", store.value(hold.id, "subject")) in self.named
        ]

    @cached_property
    def staged(self) -> int:
        return staged_about(self.store, self.request.subject) if self.request.subject else 0

    @property
    def counts(self) -> dict[str, int]:
        """Counts the records that have content to lose."""
        rows = {key: some & self.places.get(key, set()) for key, some in self.reach.rows.items()}
        kinds = (kind_of(key).plural for key in self.places if key not in rows)
        counts = Counter("artifacts" if kind == "assets" else kind if kind in _COUNTED else "other" for kind in kinds)
        counts.update(dataset_rows=sum(map(len, rows.values())), staged_spans=self.staged)
        names = (*_COUNTED, "dataset_rows", "artifacts", "staged_spans", "other")
        return {name: counts[name] for name in names} | {"pieces": sum(map(len, self.places.values()))}

    def subjects(self, *, own: bool) -> list[str]:
        keys = (key for key in self.named if (key in self.reach.own) == own)
        given = [self.request.subject] if own and self.request.subject else []
        return given or sorted(pair[1] for key in keys if (pair := pair_in(key)))

    def undelivered(self) -> list[str]:
        """Lists the experiments that are running on some of these cases on another machine."""
        sent = {
            one.experiment.id for one in self.reach.runs if one.experiment.received and self.reach.cases.get(one.run.id)
        }
        return sorted(key for key in sent if state_of(self.store, key).status == "RUNNING")

    def exports(self) -> Iterator[ExportFields]:
        for export in self.store.find(Export):
            pieces = (self.store.at([(export.id, at)])[export.id, at] for at in range(export.content_count))
            if any(piece.slot == "places" and overlap(self.places, piece.value) for piece in pieces):
                yield copied(export, ExportFields)


def preview(store: Store, request: Request) -> ErasurePreview:
    with snapshot(store) as now:
        plan = ErasurePlan(now, request)
        found = list(islice(mentions(now, plan.subjects(own=True), plan.places), _LISTED + 1))
        return {
            "id": None,
            "erased": False,
            "by": request.by,
            "counts": plan.counts,
            "records": sorted(plan.places, key=lambda key: (key not in plan.reach.executions, key))[:_LISTED],
            "other_subjects": plan.subjects(own=False)[:_LISTED],
            "holds": [hold_view(now, hold) for hold in plan.holds],
            "exports": list(plan.exports()),
            "undelivered": plan.undelivered(),
            "shared_artifacts": sorted(plan.reach.shared_artifacts),
            "mentions": found[:_LISTED],
            "cut_short": max(len(found), len(plan.places), len(plan.named) - 1) > _LISTED,
        }


def erase(store: Store, request: Request) -> Erasure | None:
    """Erases all or nothing, and gives the tombstone unless nothing was left. Wiping the files is a later step."""
    for _ in range(_ATTEMPTS):
        try:
            return _erase(store, request)
        except Conflict:
            continue
    raise Conflict("These records kept changing while they were being erased. Nothing was erased; try again.")


def _erase(store: Store, request: Request) -> Erasure | None:
    with ExitStack() as locks, store.database.writing() as connection:
        now = Pinned(store, connection)
        size, plan = now.ledger_size(), ErasurePlan(now, request)
        _refuse_if_held(plan.holds)
        if not plan.places and not plan.staged:
            return None
        for record_id in _replaying(plan):
            with reserved(store, record_id, take_over=False):  # refuses while another process or a job is at it
                pass
        for record_id in _reusing(plan) | _calibrating(plan):
            locks.enter_context(reserved(store, record_id, take_over=False))
        # The reason outlives the erasure, and people write "C-1042 asked to be forgotten".
        reason = Content.of("reason", without(plan.subjects(own=True), request.reason))
        erasure = store.new(Erasure, by=request.by, counts=plan.counts)
        tombstone = Write("content.erased", erasure, [reason, *places_as_content(plan.places, ERASED)])
        writes = [*fences(now, plan.reach), tombstone]
        # Every writer takes its rows first and the ledger's head last, so that none waits in a circle.
        if request.subject:
            erase_staged(connection, now, request.subject)
        drop_late_spans(connection, store, plan.reach.executions)
        reserve(connection, store, plan.reach.executions)
        stored = write(connection, store.tenant, store.actor, writes)
        # From here on the ledger's head is ours. On PostgreSQL, others may have committed until now.
        if now.ledger_size() != size + len(writes):
            again, own = ErasurePlan(now, request), {one.record.id for one in writes if not one.record.revision}
            _refuse_if_held(again.holds)
            places = {key: at for key, at in again.places.items() if key not in own}
            if places != plan.places or any(fences(now, again.reach)):
                raise Conflict("The records changed while they were being erased.")
        empty(connection, store, plan.places)
        note_unwiped(store.database, erasure.id)
        return cast(Erasure, stored[-1])


def _refuse_if_held(holds: list[Hold]) -> None:
    if holds:
        raise Forbidden(
            f"A legal hold covers some of these records ({', '.join(short_id(one.id) for one in holds[:5])}), so "
            "nothing was erased.",
            WayOut("list_holds"),
        )


def _replaying(plan: ErasurePlan) -> set[str]:
    """Finds the unfinished replays and studies. One that is interrupted is ended; one at work is left to finish."""
    pages = batches(key for key in plan.reach.records if type_of(key) is Replay)
    replays = {one.study_id or one.id for page in pages for one in plan.store.find(Replay, id=page, sealed=False)}
    return replays | {key for key in plan.reach.studies() if not plan.store.get(DriftStudy, key).sealed}


def _calibrating(plan: ErasurePlan) -> set[str]:
    """Finds the calibrations that may have read one of these rows, and not yet stored its verdict."""
    return {one.id for one in plan.store.find(Calibration, sealed=False) if one.dataset.id in plan.reach.rows}


def _reusing(plan: ErasurePlan) -> set[str]:
    """Finds the experiments that may be copying one of these answers into an execution that no fence knows."""
    store, unfinished = plan.store, {one.experiment.id for one in plan.reach.runs if not one.run.sealed}
    sources = {key: reuse for key in unfinished if (reuse := state_of(store, key).options.reuse)}
    return {key for key, source in sources.items() if source in plan.reach.experiments}
