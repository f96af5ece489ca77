"""Sets two candidates side by side, case by case."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy import select

from onrecord.analysis.class_changes import class_changes
from onrecord.analysis.comparison import corrected_change, field_changes, gains, metric_changes, shared_measures
from onrecord.analysis.corrections import Corrected, Corrections
from onrecord.analysis.measurements import Measurements
from onrecord.analysis.measures import Measure
from onrecord.assets.design import Part, StoredParts
from onrecord.domain.comparisons import CaseList, CasePair, Comparison, MetricChange
from onrecord.domain.errors import BadInput, Forbidden, NotFound
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment, ExperimentCandidate
from onrecord.domain.identity import case_ids
from onrecord.domain.ids import short_id
from onrecord.domain.values import as_text, encode
from onrecord.domain.ways_out import WayOut
from onrecord.executions.comparing import compare_executions, describe, results_of
from onrecord.experiments.criteria import criteria_of
from onrecord.experiments.labelling import gather_labels, sampled_labels
from onrecord.experiments.leaderboards import basis_of, gather
from onrecord.experiments.lifecycle import matching_of, runs_of
from onrecord.experiments.slicing import Place, slices_by
from onrecord.store.ledger_order import in_ledger_order
from onrecord.store.store import Store
from onrecord.store.tables import TABLES

_executions = TABLES[WorkflowExecution]
_SHOWN = 100


def compare(store: Store, a: str, b: str, experiment: str | None = None, by: str | None = None) -> Comparison:
    left, right = _sides(store, a, b, experiment)
    if isinstance(left, ExperimentCandidate) and isinstance(right, ExperimentCandidate):
        made = _compare_candidates(store, left, right, by)
    elif by is not None:
        raise BadInput("Only the cases of two candidates can be sliced by a column.", WayOut("drop_slices"))
    elif isinstance(left, WorkflowExecution) and isinstance(right, WorkflowExecution):
        if not all(store.value(one.id, "summary") for one in (left, right)):
            raise Forbidden("An erased execution has nothing left to compare.")
        made = compare_executions(store, left, right, results_of(store, left.id), results_of(store, right.id))
    else:
        raise BadInput("Compare two candidates (cand_… or their names) or two executions (exe_…).")
    return store.save("comparison.created", made)


def _sides(store: Store, a: str, b: str, experiment: str | None) -> list[object]:
    """Finds the two records to compare.

    A name means the candidate of the given experiment, else of the newest that has each name given.
    """
    names = [side for side in (a, b) if not side.startswith(("cand_", "exe_", "exp_", "run_"))]
    found: dict[str, ExperimentCandidate] = {}
    every = in_ledger_order(store, Experiment, newest_first=True)
    experiments = [store.get(Experiment, experiment)] if experiment else every
    for one in experiments if names else []:
        found = {candidate.name: candidate for candidate in store.find(ExperimentCandidate, experiment_id=one.id)}
        if found.keys() >= set(names) and store.last(EvaluationRun, experiment_id=one.id):  # a draft has no answers
            break
    if not found.keys() >= set(names):
        raise NotFound(
            f"{'That experiment does not have' if experiment else 'No experiment has'} candidates named "
            f"{' and '.join(map(repr, names))}.",
            WayOut("show_candidates"),
        )
    return [found[side] if side in names else store.resolve(side) for side in (a, b)]


@dataclass(frozen=True)
class _Case:
    number: int
    places: list[Place]  # the experiment's row, and the one that the candidate read
    row: bytes  # a digest of what the candidate read
    label: bytes  # and of the question and label that it was judged by


@dataclass(frozen=True)
class _Side:
    experiment: Experiment
    run: EvaluationRun
    evidence: Measurements
    cases: dict[str, _Case]
    description: dict[str, Any]


def _side(parts: StoredParts, candidate: ExperimentCandidate) -> _Side:
    store = parts.store
    experiment = store.get(Experiment, candidate.experiment_id)
    run = store.last(EvaluationRun, experiment_id=experiment.id, candidate_id=candidate.id)
    if run is None or not run.sealed:
        raise Forbidden(
            f"{candidate.name} has not finished its run.",
            WayOut("retry" if run else "start", id=short_id(experiment.id)),
        )
    setup, matching = store.get(Setup, candidate.setup_id), matching_of(store, run)
    own, basis = parts[(setup.configuration.dataset or experiment.dataset).id], parts[experiment.dataset.id]
    rows: dict[Part, list[bytes]] = {}
    labels: dict[Part, list[bytes]] = {}
    for part in {own, basis}:
        rows[part], labels[part] = [], []
        for cells in part.rows(store):
            rows[part].append(_digest(sorted(cells.items())))
            labels[part].append(
                _digest([as_text(cells.get(part.roles.get(role, ""))) for role in ("question", "expected")])
            )
    # An erased row is empty. It has no identity left, so it is matched with nothing.
    kept = [row for row, digest in enumerate(rows[own]) if digest != _ERASED]
    ids = dict(zip(kept, case_ids(filter(None, own.rows(store)), own.roles), strict=True))
    evidence = gather(store, candidate, run, experiment.repeats, criteria_of(store, experiment.id))
    cases, ran = {}, set(evidence.ran().tolist())
    for number, (row, label) in enumerate(zip(matching.rows, matching.basis_rows, strict=True)):
        part, position = (own, row) if label is None else (basis, label)
        if row in ids and number in ran:
            cases[ids[row]] = _Case(number, [(part, position), (own, row)], rows[own][row], labels[part][position])
    return _Side(experiment, run, evidence, cases, describe(parts, setup) | {"metadata": candidate.metadata})


def _digest(value: Any) -> bytes:
    return hashlib.sha256(encode(value)).digest()


_ERASED = _digest([])


def _compare_candidates(
    store: Store, first: ExperimentCandidate, second: ExperimentCandidate, by: str | None
) -> Comparison:
    parts = StoredParts(store)
    a, b = _side(parts, first), _side(parts, second)
    shared = [(case, b.cases[key]) for key, case in a.cases.items() if key in b.cases]
    edited = [(left, right) for left, right in shared if (left.row, left.label) != (right.row, right.label)]
    kept = [(left, right) for left, right in shared if left.label == right.label]
    horizon = min((len(side.evidence.failed) for side in (a, b) if side.evidence.stopped_after), default=None)
    evidence_a, evidence_b = (
        replace(side.evidence.subset(np.array([pair[index].number for pair in kept], np.intp)), horizon=horizon)
        for index, side in enumerate((a, b))
    )
    measures = shared_measures(evidence_a, evidence_b, a.experiment.ranking)

    sliced: dict[str, Any] = {}
    if by is not None:
        if not measures or not kept:
            raise BadInput(f"The two share no {'evaluator version' if kept else 'case'}, so there is nothing to slice.")
        places = [left.places + right.places for left, right in kept]
        sliced["sliced_by"], sliced["slices"] = slices_by(store, by, places, measures[0], evidence_a, evidence_b)

    def listing(pairs: list[tuple[_Case, _Case]], differences: list[float] | None = None) -> CaseList:
        ids_a = _execution_ids(store, a.run, [left.number for left, _ in pairs[:_SHOWN]])
        ids_b = _execution_ids(store, b.run, [right.number for _, right in pairs[:_SHOWN]])
        shown = [
            CasePair(
                a=ids_a[left.number],
                b=ids_b[right.number],
                difference=differences[index] if differences else None,
            )
            for index, (left, right) in enumerate(pairs[:_SHOWN])
            if left.number in ids_a and right.number in ids_b
        ]
        return CaseList(count=len(pairs), shown=shown)

    def flips(measure: Measure) -> dict[str, Any]:
        gain = gains(measure, evidence_a, evidence_b)
        order = np.argsort(-np.abs(gain), kind="stable")
        chosen = {"worse": order[gain[order] < 0], "better": order[gain[order] > 0]}
        lists = {key: listing([kept[i] for i in some], gain[some].tolist()) for key, some in chosen.items()}
        return lists | {"flipped_on": measure.name}

    changes, label_ids = _corrected(store, a, b, measures, metric_changes(evidence_a, evidence_b, measures))
    return store.new(
        Comparison,
        a=first.id,
        b=second.id,
        configuration=list(field_changes(a.description, b.description)),
        metrics=[*changes[:-2], *class_changes(evidence_a, evidence_b), *changes[-2:]],  # latency and cost stay last
        classes={side: found for side, one in (("a", evidence_a), ("b", evidence_b)) if (found := one.confusions())},
        label_ids=label_ids,
        edited=listing(edited),
        relabelled=len(shared) - len(kept),
        only_a=len(a.cases) - len(shared),
        only_b=len(b.cases) - len(shared),
        **(flips(measures[0]) if measures else {}),
        **sliced,
    )


def _corrected(
    store: Store, a: _Side, b: _Side, measures: list[Measure], changes: list[MetricChange]
) -> tuple[list[MetricChange], list[str]]:
    """Puts people's labels in the place of the scorers, where one sample holds both candidates.

    The corrected figures take every case, as the leaderboard's do, so that an erasure does not move them.
    """
    experiment = a.experiment
    if experiment.id != b.experiment.id or not (labels := sampled_labels(store, experiment.id)):
        return changes, []
    criteria, sides = criteria_of(store, experiment.id), {a.run.candidate_id, b.run.candidate_id}
    every = [gather(store, one, run, experiment.repeats, criteria) for one, run in runs_of(store, experiment.id)]
    gathered = gather_labels(store, labels, basis_of(criteria).metrics, every)
    corrections = Corrections([one for one in gathered if one.values.keys() >= sides], experiment.ranking.max_missing)
    corrected = {one.name: one for one in map(corrections.applied_to, measures) if isinstance(one, Corrected)}
    return [
        corrected_change(corrected[one.metric], a.evidence, b.evidence) if one.metric in corrected else one
        for one in changes
    ], [label.id for label in labels if corrected]


def _execution_ids(store: Store, run: EvaluationRun, cases: list[int]) -> dict[int, str]:
    first_repeat = store.where(_executions, run_id=run.id, case_number=cases, repeat=0)
    rows = store.rows(select(*_executions.c["case_number", "id"]).where(*first_repeat))
    return {row.case_number: row.id for row in rows}
