"""Gathers the labels that people gave on an experiment's random samples."""

from collections.abc import Iterable, Sequence

import numpy as np
from sqlalchemy import func, select

from onrecord.analysis.measurements import Measurements
from onrecord.analysis.sampling import Labels, random_order
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import EvaluationRun
from onrecord.domain.labels import Label, Sample
from onrecord.domain.metrics import Metric
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES

_executions, _labels = TABLES[WorkflowExecution], TABLES[Label]


def sampled_labels(store: Store, experiment_id: str) -> list[Label]:
    """Returns the labels that a sample asked for, oldest first for each execution."""
    labels = store.find(Label, _labels.c.sample_id.is_not(None), experiment_id=experiment_id)
    return sorted(labels, key=lambda one: one.number)


def count_sampled_labels(store: Store, experiment_id: str) -> int:
    query = select(func.count(_labels.c.sample_id)).where(*store.where(_labels, experiment_id=experiment_id))
    return int(store.rows(query)[0][0])


def gather_labels(
    store: Store, labels: Sequence[Label], metrics: Iterable[Metric], candidates: Sequence[Measurements]
) -> list[Labels]:
    """Arranges these labels by metric, candidate and case. Labels on a scale that is no longer the metric's drop out.

    The cases come from the experiment's random order and not from a sample's record, so a verifier draws them again.
    """
    samples = [store.get(Sample, key) for key in sorted({one.sample_id for one in labels if one.sample_id})]
    places: dict[str, tuple[str, int]] = {}
    for page in batches({one.execution_id for one in labels}):
        query = select(*_executions.c["id", "run_id", "case_number"]).where(*store.where(_executions, id=page))
        places |= {key: (run_id, case) for key, run_id, case in store.rows(query)}

    gathered = []
    for metric in metrics:
        if not (own := {one.id: one for one in samples if one.is_of(metric)}):
            continue
        last = max(own.values(), key=lambda one: one.number)
        runs = {run.id: run.candidate_id for run in store.find(EvaluationRun, id=last.run_ids)}
        asked = [one for one in candidates if one.candidate_id in runs.values()]
        values = {one.candidate_id: np.full(len(one.failed), np.nan) for one in asked}
        for label in sorted(labels, key=lambda one: one.number):
            if label.sample_id in own:
                run_id, case = places[label.execution_id]
                values[runs[run_id]][case] = label.value
        gathered.append(
            Labels(
                metric.name,
                random_order(last.experiment_id, len(asked[0].failed)),
                asked[0].scores[metric.name].applies,
                sorted({len(one.cases) for one in own.values()}),
                {one.candidate_id: (~one.failed).sum(axis=1) > 0 for one in asked},
                values,
            )
        )
    return gathered
