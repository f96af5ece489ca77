"""Lines up the candidates of an experiment or a comparison case by case, and picks cases by their results."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from onrecord.analysis.measurements import Mask, Measurements
from onrecord.analysis.statistics import Floats
from onrecord.domain.assets import Asset
from onrecord.domain.comparisons import Comparison
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment, ExperimentCandidate
from onrecord.domain.identity import case_ids
from onrecord.domain.ids import short_id
from onrecord.domain.metrics import Metric
from onrecord.domain.record import Record
from onrecord.domain.values import as_text
from onrecord.domain.ways_out import WayOut
from onrecord.experiments.criteria import criteria_of
from onrecord.experiments.leaderboards import gather_all, latest_by_metric
from onrecord.experiments.lifecycle import matching_of, own_failures, runs_of
from onrecord.experiments.planning import Matching
from onrecord.store.assets import dataset_rows, roles_of
from onrecord.store.store import Store
from onrecord.store.tables import TABLES

_executions = TABLES[WorkflowExecution]
_SAME_SCORE = 1e-9


@dataclass(frozen=True)
class Side:
    """One candidate's column."""

    experiment: Experiment
    candidate: ExperimentCandidate
    run: EvaluationRun
    setup: Setup
    matching: Matching
    metrics: dict[str, tuple[Metric, str]]  # by name, each with its evaluator's version

    @classmethod
    def of(cls, store: Store, experiment: Experiment, candidate: ExperimentCandidate, run: EvaluationRun) -> Self:
        applied = latest_by_metric([one for one in criteria_of(store, experiment.id) if run.id in one.run_ids])
        metrics = {name: (metric, criterion.evaluator_version) for name, (metric, criterion) in applied.items()}
        return cls(experiment, candidate, run, store.get(Setup, candidate.setup_id), matching_of(store, run), metrics)

    def place(self, case: int) -> tuple[str, int]:
        """Returns the dataset and the row that one of its cases is judged by."""
        if (row := self.matching.basis_rows[case]) is not None:
            return self.experiment.dataset.id, row
        return (self.setup.configuration.dataset or self.experiment.dataset).id, self.matching.rows[case]


def sides_of(store: Store, record: Record) -> list[Side]:
    if isinstance(record, Experiment) and record.origin == "experiment":
        if not (runs := runs_of(store, record.id)):
            raise Forbidden(f"{short_id(record.id)} has not been run.", WayOut("show", id=short_id(record.id)))
        return [Side.of(store, record, *one) for one in runs]
    if isinstance(record, Comparison) and record.a.startswith(f"{ExperimentCandidate.prefix}_"):
        return [
            Side.of(store, store.get(Experiment, candidate.experiment_id), candidate, run)
            for candidate in (store.get(ExperimentCandidate, key) for key in (record.a, record.b))
            for run in store.find(EvaluationRun, experiment_id=candidate.experiment_id, candidate_id=candidate.id)
        ]
    raise BadInput("A table of cases is of an experiment, or of a comparison of two candidates.")


def gather_ahead(store: Store, record_id: str) -> None:
    """Reads the scores that the filters need into memory. Those of an experiment that still runs would not be kept."""
    for experiment in {
        side.experiment.id: side.experiment for side in sides_of(store, store.resolve(record_id))
    }.values():
        if all(run.sealed for _, run in runs_of(store, experiment.id)):
            gather_all(store, experiment, remembered=True)


class CaseGrid:
    """`numbers[side, line]` is the side's own number for the case on that line, or -1 if it has no such case."""

    def __init__(self, store: Store, sides: list[Side]) -> None:
        self.store, self.sides = store, sides
        lines = _lines_of(store, sides)
        self.numbers = np.full((len(sides), max(int(some.max()) for some in lines) + 1), -1)
        for numbers, some in zip(self.numbers, lines, strict=True):
            numbers[some] = np.arange(len(some))

    @property
    def shared_metrics(self) -> list[Metric]:
        """Lists the metrics that one evaluator version gave every side, since only those scores compare."""
        first = self.sides[0].metrics
        return [own[0] for name, own in first.items() if all(side.metrics.get(name) == own for side in self.sides)]

    def failed(self) -> Mask:
        """Marks the lines on which any execution failed."""
        marked = np.zeros(self.numbers.shape[1], bool)
        for n, side in enumerate(self.sides):
            marked |= self._by_line(n, self._failures(side), False).any(axis=1)
        return marked

    def wrong_in_all(self, metrics: list[Metric]) -> Mask:
        """Marks the lines on which every answer failed or is in the worse half of one of these metrics."""
        marked = np.zeros(self.numbers.shape[1], bool)
        for shares, ran in self._shares(metrics):
            marked |= ((shares < 0.5) | ~ran).all(axis=(0, 2)) & ran.any(axis=(0, 2))
        return marked

    def differing(self, metrics: list[Metric]) -> Mask:
        """Marks the lines on which two sides differ on one of these metrics, with their repeats averaged."""
        marked = np.zeros(self.numbers.shape[1], bool)
        for shares, _ in self._shares(metrics):
            known = (~np.isnan(shares)).sum(axis=2)
            means = np.nansum(shares, axis=2) / np.where(known, known, np.nan)
            marked |= np.fmax.reduce(means) - np.fmin.reduce(means) > _SAME_SCORE
        return marked

    def _shares(self, metrics: list[Metric]) -> list[tuple[Floats, Mask]]:
        """Gives each metric by side, line and repeat, from 0 (worst, or failed) to 1, and which of those have ended."""
        measured: dict[str, Measurements] = {}
        for experiment in {side.experiment.id: side.experiment for side in self.sides}.values():
            measured |= {one.candidate_id: one for one in gather_all(self.store, experiment, remembered=True)[0]}
        shape = *self.numbers.shape, max(side.experiment.repeats for side in self.sides)
        ran, shares = np.zeros(shape, bool), [np.full(shape, np.nan) for _ in metrics]
        for n, side in enumerate(self.sides):
            evidence, failed = measured[side.candidate.id], self._failures(side)
            own = n, slice(None), slice(side.experiment.repeats)
            ran[own] = self._by_line(n, failed | ~evidence.failed, False)
            for metric, values in zip(metrics, shares, strict=True):
                scores = evidence.scores[metric.name]
                scaled = (scores.values - metric.worst) / (metric.best - metric.worst)
                values[own] = self._by_line(n, np.where(failed & scores.applies[:, None], 0.0, scaled), np.nan)
        return [(values, ran) for values in shares]

    def _failures(self, side: Side) -> Mask:
        failed = np.zeros((side.run.cases, side.experiment.repeats), bool)
        query = select(*_executions.c["case_number", "repeat"]).where(*own_failures(self.store, side.run))
        for case, repeat in self.store.stream(query):
            failed[case, repeat] = True
        return failed

    def _by_line(self, side: int, by_case: NDArray[Any], absent: float) -> NDArray[Any]:
        values: NDArray[Any] = by_case[self.numbers[side]]
        values[self.numbers[side] < 0] = absent
        return values


def _lines_of(store: Store, sides: list[Side]) -> list[NDArray[np.intp]]:
    """Gives the line of each side's cases. A case whose question or label was changed gets a line of its own."""
    datasets = {side.experiment.dataset.id for side in sides}
    if len(datasets) == 1 and all(side.run.on_basis for side in sides):
        return [np.arange(side.run.cases) for side in sides]
    keys = {key: _identities(store, store.get(Asset, key)) for key in datasets if len(datasets) > 1}
    lines: dict[object, int] = {}

    def line(dataset_id: str, row: int) -> int:
        key = keys[dataset_id][row] if dataset_id in keys else None
        return lines.setdefault(key or (dataset_id, row), len(lines))

    # A side that has all of its experiment's cases goes first, so that their order is kept.
    placed = {
        side.run.id: np.array([line(*side.place(case)) for case in range(side.run.cases)])
        for side in sorted(sides, key=lambda side: not side.run.on_basis)
    }
    return [placed[side.run.id] for side in sides]


def _identities(store: Store, dataset: Asset) -> list[tuple[str, int] | None]:
    """Gives each row's id with a hash of its question and label, or None if it was erased."""
    roles = roles_of(dataset)
    ids = case_ids(filter(None, dataset_rows(store, dataset)), roles)
    judged_by = [roles.get(role, "") for role in ("question", "expected")]
    return [
        (next(ids), hash(tuple(as_text(row.get(name)) for name in judged_by))) if row else None
        for row in dataset_rows(store, dataset)
    ]
