"""Declares samples and labels."""

from collections.abc import Iterator
from typing import Any

from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment
from onrecord.domain.filters import Filters
from onrecord.domain.labels import Label, Sample
from onrecord.executions.labels import label_view
from onrecord.labels.views import sample_view
from onrecord.store.kinds import Condition, Kind, Link
from onrecord.store.store import Store


def _of_experiment(store: Store, filters: Filters) -> dict[str, Any]:
    return {"experiment_id": store.get(Experiment, filters.experiment).id} if filters.experiment else {}


def _search_samples(store: Store, filters: Filters, within: list[Condition]) -> Iterator[Sample]:
    return store.find(Sample, *within, newest_first=True, **_of_experiment(store, filters))


def _search_labels(store: Store, filters: Filters, within: list[Condition]) -> Iterator[Label]:
    return store.find(Label, *within, newest_first=True, **_of_experiment(store, filters))


SAMPLE = Kind(
    Sample,
    "sample",
    "samples",
    sample_view,
    # A bundle of one labelled execution holds its sample, and must not disclose the other candidates.
    links=[Link("experiment_id", "rests_on", Experiment), Link("run_ids", "names", EvaluationRun)],
    filters=["experiment"],
    search=_search_samples,
)
LABEL = Kind(
    Label,
    "label",
    "labels",
    label_view,
    links=[
        Link("execution_id", "part_of", WorkflowExecution),
        Link("experiment_id", "rests_on", Experiment),
        Link("sample_id", "rests_on", Sample),
    ],
    filters=["experiment"],
    search=_search_labels,
    content={"expected": "personal"},
)
