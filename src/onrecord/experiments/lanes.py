"""What is left of each run, and the order in which the candidates take turns at it."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select

from onrecord.assets.design import StoredParts
from onrecord.domain.assets import Asset
from onrecord.domain.cases import Row
from onrecord.domain.content import ContentRef
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment, ExperimentCandidate
from onrecord.domain.identity import case_ids
from onrecord.domain.ids import timestamp
from onrecord.domain.values import subjects_in
from onrecord.executions.recorded import derived_journal
from onrecord.experiments.criteria import criteria_of
from onrecord.experiments.lifecycle import matching_of, tally
from onrecord.scoring.scorers import Scorer
from onrecord.store.assets import dataset_rows, roles_of
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES
from onrecord.workflows.journal import Journal, Summary

_executions = TABLES[WorkflowExecution]
_COMPARISONS = ("exact_match", "contains")


class Lane:
    """One run's share of a pass."""

    def __init__(
        self, parts: StoredParts, experiment: Experiment, candidate: ExperimentCandidate, run: EvaluationRun
    ) -> None:
        store, design = parts.store, parts.of_candidate(candidate)
        assert design.dataset
        self.experiment, self.candidate, self.run = experiment, candidate, run
        self.setup, self.adapter = store.get(Setup, candidate.setup_id), design.build()
        self.models = [design.model(key) for key in design.models]
        self.dataset, self.matching = design.dataset.save(store), matching_of(store, run)
        self.done = bytearray(run.cases * experiment.repeats)  # by case and repeat
        self.begun: dict[int, str] = {}  # executions that an earlier pass left unfinished
        columns = _executions.c["id", "case_number", "repeat", "sealed"]
        for row in store.stream(select(*columns).where(*store.where(_executions, run_id=run.id))):
            if row.sealed:
                self.done[row.case_number * experiment.repeats + row.repeat] = 1
            else:
                self.begun[row.case_number * experiment.repeats + row.repeat] = row.id
        self.succeeded, self.left = tally(store, run).succeeded, self.done.count(0)
        self.rejected, self.stopped = 0, False
        # Until a request is accepted they go one at a time, so that a bad set-up costs a few calls.
        self.proven, self.first = False, asyncio.Lock()
        # Comparing two short texts takes less than reading them back later would, and too little to delay a call.
        self.comparisons = [
            (Scorer.of(store.get(Asset, one.evaluator.id)), set(one.left_out))
            for one in criteria_of(store, experiment.id)
            if run.id in one.run_ids and one.evaluator_type in _COMPARISONS
        ]


@dataclass(slots=True)
class Unit:
    """One execution that is still to be made."""

    lane: Lane
    case: int
    repeat: int
    place: ContentRef
    row: Row | None  # None if it was erased
    judged_by: ContentRef | None
    interrupted: Journal | None = None  # its journal, once this pass has stored it unfinished


def units_of(store: Store, lanes: list[Lane], wanted: Iterable[int]) -> Iterator[Unit]:
    for cases in batches(wanted if lanes else (), 64):
        repeats, basis = lanes[0].experiment.repeats, lanes[0].experiment.dataset.id
        todo = [
            (lane, case, repeat)
            for case in cases
            for repeat in range(repeats)
            for lane in _in_turn(lanes, case + repeat)
            if not lane.stopped and case < lane.run.cases and not lane.done[case * repeats + repeat]
        ]
        places = [(lane.dataset.id, lane.matching.rows[case]) for lane, case, _ in todo]
        labels = [(basis, row) for lane, case, _ in todo if (row := lane.matching.basis_rows[case]) is not None]
        pieces = store.at([*places, *labels])
        refs = {
            key: ContentRef(owner=key[0], position=key[1], commitment=one.commitment.hex())
            for key, one in pieces.items()
        }
        rows = {place: pieces[place].value for place in set(places)}
        for (lane, case, repeat), place in zip(todo, places, strict=True):
            row = lane.matching.basis_rows[case]
            label = None if row is None or (basis, row) == place else refs[basis, row]
            yield Unit(lane, case, repeat, refs[place], rows[place], label)


def _in_turn(lanes: list[Lane], turn: int) -> list[Lane]:
    """Rotates which lane goes first, since the second to send a passage may find it cached."""
    first = turn % len(lanes)
    return lanes[first:] + lanes[:first]


@dataclass
class Opener:
    """Gives each unit its journal: a new one, or the one that an earlier pass left."""

    store: Store
    _case_ids: dict[str, list[str]] = field(default_factory=dict)

    def open(self, unit: Unit) -> Journal:
        store, lane, experiment = self.store, unit.lane, unit.lane.experiment
        begun = lane.begun.get(unit.case * experiment.repeats + unit.repeat)
        if begun := unit.interrupted.execution.id if unit.interrupted else begun:
            return Journal.reopen(store, store.get(WorkflowExecution, begun))
        code = lane.setup.configuration.code
        fields: dict[str, Any] = {
            "origin": experiment.origin,
            "workflow": code.name if code else None,
            "experiment_id": experiment.id,
            "run_id": lane.run.id,
            "case_number": unit.case,
            "repeat": unit.repeat,
        }
        if experiment.origin == "backtest" and unit.row:
            source = store.get(WorkflowExecution, unit.row["id"])
            return derived_journal(store, source, lane.setup, saw=source.saw[:2], **fields)
        execution = store.new(
            WorkflowExecution,
            setup_id=lane.setup.id,
            saw=[unit.place],
            judged_by=unit.judged_by,
            started_at=timestamp(),
            **fields,
        )
        summary, roles = Summary(of_workflow=code is not None), roles_of(lane.dataset)
        if unit.row is not None:
            summary.case_id = self._case_id(lane.dataset, unit.row, unit.place.position)
            summary.subjects = subjects_in(unit.row.get(roles["subject"])) if "subject" in roles else []
        return Journal(execution, lane.setup, summary)

    def _case_id(self, dataset: Asset, row: Row, position: int) -> str:
        if "id" in (roles := roles_of(dataset)):
            return next(case_ids([row], roles))
        if dataset.id not in self._case_ids:  # it counts the occurrences of each question, and so needs every row
            self._case_ids[dataset.id] = list(case_ids(dataset_rows(self.store, dataset), roles))
        return self._case_ids[dataset.id][position]
