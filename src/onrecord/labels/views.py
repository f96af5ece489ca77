"""Samples as JSON, and the answers in them as people see them: without a candidate's name or a score."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.domain.cases import Case
from onrecord.domain.labels import Sample
from onrecord.domain.views import MetricView, RecordView, View, copied
from onrecord.executions.labels import LabelView
from onrecord.labels.samples import Asked, asked_in, last_sample, ranked_metrics, with_cases
from onrecord.store.store import Store


class _SampleFields(RecordView):
    experiment_id: str
    metric: MetricView
    number: int
    run_ids: list[str]
    cases: Annotated[list[int], Field(description="The cases' numbers, from 0, in the order drawn.")]


class SampleView(_SampleFields):
    answers: Annotated[int, Field(description="One for each candidate and case. A failed case has none.")]
    labelled: int
    erased: Annotated[int, Field(description="Answers that were erased before anyone labelled them.")]
    replaced_by: Annotated[str | None, Field(description="The later sample of this metric, which people work on.")]


class LabelledView(TypedDict):
    new: int
    changed: int
    unchanged: int
    blank: int
    erased: int
    outside_samples: Annotated[int, Field(description="Labels that no sample asked for, and which correct no figure.")]
    labels: list[LabelView]
    samples: list[SampleView]


class BlindAnswer(TypedDict):
    execution: str
    metric: str
    question: Any
    context: Any
    expected: Any
    answer: Any
    label: float | int | None


def sample_view(store: Store, sample: Sample) -> SampleView:
    return _view(store, sample, asked_in(store, sample))


def _view(store: Store, sample: Sample, asked: list[Asked]) -> SampleView:
    last = last_sample(store, sample.experiment_id, sample.metric.name) or sample
    return {
        **copied(sample, _SampleFields),
        "answers": len(asked),
        "labelled": sum(one.label is not None for one in asked),
        "erased": sum(one.erased and one.label is None for one in asked),
        "replaced_by": None if last.id == sample.id else last.id,
    }


def blind_answers(store: Store, sample: Sample) -> Iterator[BlindAnswer]:
    return (_blind(sample, one, case) for one, case in with_cases(store, asked_in(store, sample)))


def _blind(sample: Sample, asked: Asked, case: Case) -> BlindAnswer:
    value = asked.label.value if asked.label else None
    return {
        "execution": asked.execution_id,
        "metric": sample.metric.name,
        "question": case.question,
        "context": case.context,
        "expected": case.expected,
        "answer": case.output,
        "label": int(value) if value is not None and value.is_integer() else value,
    }


def to_label(store: Store, sample_id: str, place: int | None) -> View:
    """Returns a sample with the answer at this place, counted from 1, or else with the first that has no label.

    `next` is the first place after that which has none.
    """
    sample = store.get(Sample, sample_id)
    view, asked = _view(store, sample, every := asked_in(store, sample)), [one for one in every if not one.erased]
    unlabelled = [at for at, one in enumerate(asked, 1) if one.label is None]
    place = next(iter(unlabelled), 0) if place is None else place
    shown = next(with_cases(store, asked[place - 1 : place]), None) if place > 0 else None
    return {
        "sample": view,
        "place": place,
        "places": len(asked),
        "next": next((at for at in unlabelled if at > place), None),
        "answer": shown and _blind(sample, *shown),
    }


def metrics_to_sample(store: Store, experiment_id: str) -> list[str]:
    """Names the metrics that people can be asked about, those of an approximate scorer first."""
    metrics = [metric for metric, _ in ranked_metrics(store, experiment_id).values()]
    return [one.name for one in sorted(metrics, key=lambda one: one.measures == "quality")]


def samples_of(store: Store, experiment_id: str) -> list[SampleView]:
    """Returns the last sample of each metric."""
    samples = sorted(store.find(Sample, experiment_id=experiment_id), key=lambda one: one.number)
    return [sample_view(store, one) for one in {one.metric.name: one for one in samples}.values()]
