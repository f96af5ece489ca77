"""Draws a random sample of an experiment's cases, and finds the answers in it that people are asked about."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from sqlalchemy import select

from onrecord.analysis.sampling import first_cases, random_order
from onrecord.analysis.wording import counted
from onrecord.assets.design import StoredParts
from onrecord.domain.cases import Case
from onrecord.domain.errors import BadInput, Conflict, Forbidden, suggestion
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Criterion, EvaluationRun, Experiment
from onrecord.domain.labels import MAX_LABELS_AT_ONCE, MAX_SAMPLE, Label, Sample
from onrecord.domain.metrics import Metric
from onrecord.experiments.criteria import criteria_of
from onrecord.experiments.labelling import sampled_labels
from onrecord.experiments.leaderboards import latest_by_metric
from onrecord.experiments.lifecycle import state_of
from onrecord.scoring.answers import answers_of
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES, contents
from onrecord.work.listener import Listener

_executions = TABLES[WorkflowExecution]


@dataclass(frozen=True)
class Asked:
    """One answer that a sample asks about."""

    execution_id: str
    case: int
    erased: bool
    label: Label | None


def draw(store: Store, experiment: Experiment, metric_name: str, cases: int, listener: Listener) -> Sample:
    """Returns the sample of so many cases, which is stored unless it exists. Once labelled, a sample can only grow."""
    if experiment.origin == "backtest":
        raise Forbidden("A backtest has no leaderboard for labels to correct.")
    state_of(store, experiment.id).require("COMPLETED", "sampled")
    if not 1 <= cases <= MAX_SAMPLE:
        raise BadInput(f"A sample has from 1 to {MAX_SAMPLE:,} cases.")
    if metric_name not in (known := ranked_metrics(store, experiment.id)):
        raise BadInput(f"The experiment has no metric {metric_name[:80]!r}. {suggestion(metric_name, known)}")
    metric, criterion = known[metric_name]
    runs = [run for run in store.find(EvaluationRun, id=criterion.run_ids) if run.on_basis]
    if not runs:
        raise BadInput(f"No candidate has {metric.name} on all of the experiment's cases, so none can be corrected.")
    if not (runs := [run for run in runs if not run.stopped_after]):
        raise Forbidden("Every candidate was stopped early, and a sample needs every case. Run it to the end.")
    applies = ~np.isin(np.arange(runs[0].cases), criterion.left_out)
    drawn = first_cases(random_order(experiment.id, len(applies)), applies, cases).tolist()
    if len(drawn) * len(runs) > MAX_LABELS_AT_ONCE:
        raise BadInput(
            f"That is {len(drawn) * len(runs):,} answers to label, and the limit is {MAX_LABELS_AT_ONCE:,}. "
            "Draw fewer cases."
        )
    if len(drawn) < cases:
        listener.notice(f"{metric.name} applies to only {counted(len(drawn), 'case')}, so the sample has them all.")
    fields = {"experiment_id": experiment.id, "metric": metric, "run_ids": [run.id for run in runs], "cases": drawn}
    while True:
        last = last_sample(store, experiment.id, metric.name)
        if last and last.is_of(metric):
            if last.cases == drawn:
                return last
            if len(drawn) < len(last.cases) and any(one.label for one in asked_in(store, last)):
                listener.notice(f"People have begun on a sample of {len(last.cases):,} cases, and it cannot shrink.")
                return last
        with suppress(Conflict):  # another process took that number
            return store.save("sample.drawn", store.new(Sample, number=last.number + 1 if last else 1, **fields))


def ranked_metrics(store: Store, experiment_id: str) -> dict[str, tuple[Metric, Criterion]]:
    return latest_by_metric([one for one in criteria_of(store, experiment_id) if one.basis])


def last_sample(store: Store, experiment_id: str, metric: str) -> Sample | None:
    return store.last(Sample, by="number", experiment_id=experiment_id, metric_name=metric)


def asked_in(store: Store, sample: Sample) -> list[Asked]:
    """Lists each candidate's first answer to each sampled case. A failed one needs no label: it is the worst.

    The cases stand as they were drawn. Their answers are shuffled, so that no place gives a candidate away.
    """
    first: dict[tuple[int, str], str] = {}
    for cases in batches(sample.cases):
        answered = store.where(_executions, run_id=sample.run_ids, case_number=cases, status="SUCCEEDED")
        query = select(*_executions.c["case_number", "run_id", "id"]).where(*answered).order_by(_executions.c.repeat)
        for case, run_id, key in store.rows(query):
            first.setdefault((case, run_id), key)
    erased = erased_among(store, first.values())
    same_scale = {one.id for one in store.find(Sample, experiment_id=sample.experiment_id) if one.is_of(sample.metric)}
    labels = {
        one.execution_id: one for one in sampled_labels(store, sample.experiment_id) if one.sample_id in same_scale
    }
    place = {case: position for position, case in enumerate(sample.cases)}
    asked = (Asked(key, case, key in erased, labels.get(key)) for (case, _), key in first.items())
    return sorted(asked, key=lambda one: (place[one.case], hashlib.sha256(one.execution_id.encode()).digest()))


def erased_among(store: Store, executions: Iterable[str]) -> set[str]:
    query = select(contents.c.owner).where(contents.c.salt.is_(None))
    pages = (
        store.rows(query.where(*store.where(contents, owner=page, slot="summary"))) for page in batches(executions)
    )
    return {row.owner for page in pages for row in page}


def with_cases(store: Store, asked: Sequence[Asked]) -> Iterator[tuple[Asked, Case]]:
    """Gives each answer that is not erased as the evaluator saw it, so that people judge the same thing."""
    parts = StoredParts(store)
    for page in batches(asked, 64):
        answers = answers_of(parts, list(store.find(WorkflowExecution, id=[one.execution_id for one in page])))
        yield from ((one, answers[one.execution_id].case) for one in page if one.execution_id in answers)
