"""Gathers an experiment's evidence and ranks it."""

import threading
from contextlib import nullcontext
from dataclasses import replace
from weakref import WeakValueDictionary

import numpy as np
from pydantic_core import from_json
from sqlalchemy import func, select

from onrecord.analysis.confusion import NO_CLASS, Classes
from onrecord.analysis.measurements import Mask, Measurements, Scores, evidence_digest
from onrecord.analysis.ranking import Basis, rank
from onrecord.analysis.sampling import random_order
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.experiments import Criterion, EvaluationRun, Experiment, ExperimentCandidate
from onrecord.domain.leaderboards import Incumbent, Leaderboard, Ranking
from onrecord.domain.metrics import Metric
from onrecord.evaluators.scorer_errors import error_of
from onrecord.experiments.criteria import criteria_of
from onrecord.experiments.incumbents import incumbents_of, pin_ranking, title_of
from onrecord.experiments.labelling import gather_labels, sampled_labels
from onrecord.experiments.lifecycle import runs_of
from onrecord.experiments.shapes import unusable_metrics
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES

_executions, _evaluations = TABLES[WorkflowExecution], TABLES[EvaluationResult]
_REMEMBERED_FIGURES = 8_000_000  # about 64 MB
_remembered: dict[tuple[object, ...], tuple[list[Measurements], str]] = {}  # oldest first; numbers, and no content
_remembering = threading.Lock()
_turns: WeakValueDictionary[tuple[object, ...], threading.Lock] = WeakValueDictionary()


def latest_by_metric(criteria: list[Criterion]) -> dict[str, tuple[Metric, Criterion]]:
    """Returns each metric's criterion, by name. An evaluator that was added later takes over the name."""
    return {metric.name: (metric, criterion) for criterion in criteria for metric in criterion.metrics}


def _version(criterion: Criterion) -> str:
    return f"{criterion.evaluator_type} {criterion.evaluator_version}"


def basis_of(criteria: list[Criterion]) -> Basis:
    latest = latest_by_metric([criterion for criterion in criteria if criterion.basis])
    return Basis([metric for metric, _ in latest.values()], {name: _version(one) for name, (_, one) in latest.items()})


def gather(
    store: Store, candidate: ExperimentCandidate, run: EvaluationRun, repeats: int, criteria: list[Criterion]
) -> Measurements:
    shape, seed = (run.cases, repeats), store.get(Experiment, run.experiment_id).order_seed
    evidence = Measurements(
        candidate.name,
        candidate.id,
        failed=np.ones(shape, bool),
        latency=np.full(shape, np.nan),
        cost=np.full(shape, np.nan),
        on_basis=run.on_basis,
        run_failed=run.status == "FAILED",
        order=random_order(seed, run.cases) if seed else None,
        stopped_after=run.stopped_after,
    )
    of_run = store.where(_executions, run_id=run.id, status="SUCCEEDED")
    columns = _executions.c["case_number", "repeat", "latency_ms", "cost_usd", "cut_off", "reused", "served_models"]
    for page in batches(store.stream(select(*columns).where(*of_run))):
        case, repeat, latency, cost, cut_off, reused, served = zip(*page, strict=True)
        evidence.failed[case, repeat] = False
        evidence.latency[case, repeat], evidence.cost[case, repeat] = np.array([latency, cost], float)
        evidence.cut_off, evidence.reused = evidence.cut_off + sum(cut_off), evidence.reused + sum(reused)
        evidence.served.update(served)
    evidence.served.discard("")

    targets = {}
    for name, (metric, criterion) in latest_by_metric([one for one in criteria if run.id in one.run_ids]).items():
        applies = _applies(criterion, run.cases)
        error = error_of(metric, criterion.evaluator_type)
        evidence.scores[name] = Scores(
            metric, _version(criterion), np.full(shape, np.nan), applies, error, _classes(criterion, metric, shape)
        )
        targets[criterion.evaluator.id, name] = evidence.scores[name]
    scored = select(_executions.c.case_number, _executions.c.repeat, _evaluations.c.body).join_from(
        _executions, _evaluations, _evaluations.c.execution_id == _executions.c.id
    )
    for case, repeat, body in store.stream(scored.where(*of_run, _evaluations.c.check_for == "")):
        result = from_json(body)
        for name, value in result["scores"].items():
            if (target := targets.get((result["evaluator_id"], name))) and target.applies[case]:
                target.values[case, repeat] = value
                if target.classes and 0 <= (given := result.get("given_class", NO_CLASS)) < len(target.metric.classes):
                    target.classes.given[case, repeat] = given
    return evidence


def gather_incumbent(store: Store, incumbent: Incumbent, criteria: list[Criterion]) -> Measurements:
    """Gathers a stored candidate's results, on the cases and metrics of the experiment that has these criteria."""
    candidate, run = store.get(ExperimentCandidate, incumbent.candidate_id), store.get(EvaluationRun, incumbent.run_id)
    repeats = store.get(Experiment, run.experiment_id).repeats
    evidence = gather(store, candidate, run, repeats, [store.get(Criterion, key) for key in incumbent.criterion_ids])
    evidence.name = title_of(candidate)
    basis = latest_by_metric([criterion for criterion in criteria if criterion.basis])
    applies = {name: _applies(criterion, len(incumbent.cases)) for name, (_, criterion) in basis.items()}
    return evidence.on_cases(incumbent.cases, applies)


def _classes(criterion: Criterion, metric: Metric, shape: tuple[int, int]) -> Classes | None:
    if not metric.classes or len(criterion.expected_classes) != shape[0]:
        return None
    return Classes(np.array(criterion.expected_classes, np.int16), np.full(shape, NO_CLASS, np.int16))


def _applies(criterion: Criterion, cases: int) -> Mask:
    return ~np.isin(np.arange(cases), criterion.left_out)


def _remember(key: tuple[object, ...], candidates: list[Measurements], digest: str) -> None:
    def figures(some: list[Measurements]) -> int:
        return sum(1000 + one.failed.size * (3 + len(one.scores)) for one in some)

    with _remembering:
        _remembered[key] = candidates, digest
        held = sum(figures(some) for some, _ in _remembered.values())
        while held > _REMEMBERED_FIGURES:
            held -= figures(_remembered.pop(next(iter(_remembered)))[0])


def gather_all(store: Store, experiment: Experiment, *, remembered: bool) -> tuple[list[Measurements], str]:
    """Gathers each run's results, with their digest. They may be `remembered` from earlier in this process."""
    criteria, runs = criteria_of(store, experiment.id), runs_of(store, experiment.id)
    # Once the runs have ended no score is ever changed, so the evidence can differ only by something that was added.
    scored = store.rows(select(func.count()).where(*store.where(_evaluations, experiment_id=experiment.id)))[0][0]
    key = store.tenant, experiment.id, scored, *(criterion.id for criterion in criteria)
    with _remembering:
        turn = _turns.setdefault(key, threading.Lock())
    with turn if remembered else nullcontext():  # readers who come together wait for the first one's results
        if remembered and (known := _remembered.get(key)):
            return known
        candidates = [gather(store, candidate, run, experiment.repeats, criteria) for candidate, run in runs]
        digest = evidence_digest(candidates)
        if all(run.sealed for _, run in runs):
            _remember(key, candidates, digest)
        return candidates, digest


def make_leaderboard(store: Store, experiment: Experiment, ranking: Ranking, *, preview: bool = False) -> Leaderboard:
    """Makes a leaderboard without storing it. Only a preview may rank the scores that this process gathered earlier."""
    criteria, runs = criteria_of(store, experiment.id), runs_of(store, experiment.id)
    candidates, digest = gather_all(store, experiment, remembered=preview)
    ranking = pin_ranking(store, experiment, ranking)
    incumbents = incumbents_of(store, experiment, ranking, criteria)
    stored = {one.candidate_id: gather_incumbent(store, one, criteria) for one in incumbents}
    basis, labels = basis_of(criteria), sampled_labels(store, experiment.id)
    basis = replace(basis, unusable=unusable_metrics(store, experiment, criteria, candidates))
    by_people = gather_labels(store, labels, basis.metrics, candidates)
    return store.new(
        Leaderboard,
        experiment_id=experiment.id,
        ranking=ranking,
        standing=rank(basis, candidates, ranking, experiment.gate, stored, labels=by_people),
        run_ids=[run.id for _, run in runs],
        criterion_ids=[criterion.id for criterion in criteria],
        evidence_digest=evidence_digest([*candidates, *stored.values()]) if stored else digest,
        incumbents=incumbents,
        unusable_metrics=dict(basis.unusable),
        label_ids=[label.id for label in labels],
    )
