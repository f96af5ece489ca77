"""Erases content, and leaves a tombstone by which the ledger still verifies."""

from contextlib import ExitStack, suppress
from copy import copy
from typing import cast

from onrecord.domain.calibrations import Calibration
from onrecord.domain.content import Content
from onrecord.domain.errors import Conflict, Forbidden, NotFound
from onrecord.domain.evidence import Erasure, Hold, Places, places_as_content
from onrecord.domain.ids import short_id
from onrecord.domain.replays import DriftStudy, Replay
from onrecord.domain.views import RecordView, copied
from onrecord.domain.ways_out import WayOut
from onrecord.evidence.fences import fences, withhold_quotes
from onrecord.evidence.holds import held_subjects
from onrecord.evidence.mentions import Search, without
from onrecord.evidence.planning import ErasurePlan, Request, exports_of
from onrecord.evidence.views import ErasureOutcome, ErasurePreview
from onrecord.experiments.lifecycle import state_of
from onrecord.intake.erased_subjects import marks_of
from onrecord.intake.staged_spans import erase_staged
from onrecord.store.erasure import ERASED, drop_late_spans, empty, note_unwiped, reserve, unwiped, wipe
from onrecord.store.pinned import Pinned, snapshot
from onrecord.store.store import Store, batches, type_of
from onrecord.store.writing import Write, write
from onrecord.temporary_folders import remove_abandoned
from onrecord.work.records import reserved

_ATTEMPTS = 10


class Erasing:
    """Previews or carries out one request."""

    def __init__(self, store: Store, request: Request, search: Search | None = None) -> None:
        self.store, self.request, self._search = store, request, search or Search()

    def preview(self) -> ErasurePreview:
        """Raises NotFound if there is nothing to erase, and nothing names the subject."""
        self._read_ahead()
        with snapshot(self.store) as now:
            plan = self._plan(now)
            view = plan.preview()
        if self._is_empty(view):
            way_out = WayOut("finish_erasure") if unwiped(self.store.database) else None
            due = " An earlier erasure is not yet wiped from the files." if way_out else ""
            raise NotFound(f"{self._nothing_found}{due}", way_out)
        return {**view, "exports": list(exports_of(self.store, plan.places))}

    def carry_out(self) -> ErasureOutcome:
        """Erases, wipes the files, and says whether that leaves nothing. Raises NotFound if there was nothing to do."""
        was_due = bool(unwiped(self.store.database))
        erasure, view, places = self.commit()
        if self._is_empty(view) and not was_due:
            later = " Whatever began before now and arrives later about it will be dropped." if erasure else ""
            raise NotFound(f"{self._nothing_found}{later}")
        wiped, is_named = wipe(self.store.database), self._is_named(view)
        outcome = {**view, **(copied(erasure, RecordView) if erasure else {})} | {
            "erased": any(view["counts"].values()) and not is_named,
            "exports": list(exports_of(self.store, places)),
            "wiped": wiped,
            "complete": wiped and not is_named,
        }
        return cast(ErasureOutcome, outcome)

    def commit(self) -> tuple[Erasure | None, ErasurePreview, Places]:
        """Erases all or nothing, and gives any tombstone with what it took. Wiping the files is a later step."""
        self._read_ahead()
        with snapshot(self.store) as now:
            _refuse_if_held(self._plan(now).holds)
        with snapshot(self.store) as now:  # much may have been written while the whole store was read
            self._search.catch_up(now, ())
        for _ in range(_ATTEMPTS):
            with suppress(Conflict):
                done = self._attempt()
                remove_abandoned(self.store.database.home)
                return done
        raise Conflict("These records kept changing while they were being erased. Nothing was erased; try again.")

    @property
    def _nothing_found(self) -> str:
        if self.request.subject:
            return "That subject was not found, or is already erased."
        return "That execution is already erased."

    def _is_named(self, view: ErasurePreview) -> bool:
        """Says whether the subject is still named. Erasing one execution promises nothing about its subject."""
        return bool(self.request.subject and view["mentions"])

    def _is_empty(self, view: ErasurePreview) -> bool:
        return not any(view["counts"].values()) and not self._is_named(view)

    def _read_ahead(self) -> None:
        if self.request.subject:
            with snapshot(self.store) as now:
                held = held_subjects(now)
            self._search.read_ahead(self.store, [self.request.subject, *held.values()])

    def _plan(self, now: Pinned) -> ErasurePlan:
        return ErasurePlan(now, self.request, self._search)

    def _attempt(self) -> tuple[Erasure | None, ErasurePreview, Places]:
        store = self.store
        with ExitStack() as locks, store.database.writing() as connection:
            now = Pinned(store, connection)
            size, plan = now.ledger_size(), self._plan(now)
            _refuse_if_held(plan.holds)
            view = plan.preview()
            if not plan.places and not self.request.subject:
                return None, view, {}
            for record_id in _replaying(plan):
                with reserved(store, record_id, take_over=False):  # refuses while another process or a job is at it
                    pass
            for record_id in _reusing(plan) | _calibrating(plan):
                locks.enter_context(reserved(store, record_id, take_over=False))
            writes = [*fences(now, plan.reach), self._tombstone(plan)]
            # Every writer takes its rows first and the ledger's head last, so that none waits in a circle.
            withhold_quotes(connection, now, plan.reach.experiments)
            erase_staged(connection, now, plan.traces)
            drop_late_spans(connection, store, plan.reach.executions)
            reserve(connection, store, plan.reach.executions)
            stored = write(connection, store.tenant, store.actor, writes)
            # From here on the ledger's head is ours. On PostgreSQL, others may have committed until now.
            if now.ledger_size() != size + len(writes):
                self._check_unchanged(plan, {one.record.id for one in writes if not one.record.revision})
            empty(connection, store, plan.places)
            if plan.places or plan.traces:
                note_unwiped(store.database, stored[-1].id)
            return cast(Erasure, stored[-1]), view, plan.places

    def _tombstone(self, plan: ErasurePlan) -> Write:
        """Makes the tombstone. An unknown subject gets one too, since its records may still be on their way."""
        request = self.request
        # The reason outlives the erasure, and people write "C-1042 asked to be forgotten".
        pieces = [Content.of("reason", without(plan.subjects, request.reason)), *places_as_content(plan.places, ERASED)]
        if request.subject:
            pieces.append(marks_of(self.store, request.subject, mentions=request.mentions))
        return Write("content.erased", self.store.new(Erasure, by=request.by, counts=plan.counts), pieces)

    def _check_unchanged(self, plan: ErasurePlan, own: set[str]) -> None:
        """Raises Conflict if others' commits have changed the plan. `own` are the records that it has just made."""
        again = ErasurePlan(plan.store, self.request, copy(self._search))  # it sees writes that may yet be undone
        _refuse_if_held(again.holds)
        places = {key: at for key, at in again.places.items() if key not in own}
        is_newly_named = self.request.subject and any(one.owner not in own for one in {*again.left} - {*plan.left})
        if places != plan.places or again.traces or is_newly_named or any(fences(plan.store, again.reach)):
            raise Conflict("The records changed while they were being erased.")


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
    studies = plan.reach.studies() | {key for key in plan.places if type_of(key) is DriftStudy}
    return replays | {key for key in studies if not plan.store.get(DriftStudy, key).sealed}


def _calibrating(plan: ErasurePlan) -> set[str]:
    """Finds the calibrations that may have read one of these rows, and not yet stored its verdict."""
    return {one.id for one in plan.store.find(Calibration, sealed=False) if one.dataset.id in plan.reach.rows}


def _reusing(plan: ErasurePlan) -> set[str]:
    """Finds the experiments that may be copying one of these answers into an execution that no fence knows."""
    store, unfinished = plan.store, {one.experiment.id for one in plan.reach.runs if not one.run.sealed}
    sources = {key: reuse for key in unfinished if (reuse := state_of(store, key).options.reuse)}
    return {key for key, source in sources.items() if source in plan.reach.experiments}
