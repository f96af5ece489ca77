"""Checks labels against their executions and metrics, and stores all of them or none."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property

from onrecord.domain.assets import Asset
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, Conflict, Forbidden, suggestion
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.ids import is_whole, short_id
from onrecord.domain.labels import MAX_LABELS_AT_ONCE, GivenLabel, Label, Sample
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB
from onrecord.domain.metrics import Metric
from onrecord.domain.secrets import redact, secret_values
from onrecord.domain.values import decode, encode, is_blank
from onrecord.executions.labels import corrections_of, label_view
from onrecord.experiments.criteria import criteria_of
from onrecord.labels.samples import asked_in, erased_among, last_sample
from onrecord.labels.unerased import WhileUnerased
from onrecord.labels.views import LabelledView, sample_view
from onrecord.readers.label_files import is_blank_row, is_skipped, value_on_scale
from onrecord.store.store import Store, batches
from onrecord.store.writing import Write

# What people can say of an answer that no evaluator has scored.
_USUAL_METRICS = [
    Metric(name="correctness"),
    Metric(name="groundedness", measures="groundedness"),
    Metric(name="hallucination", direction="lower", measures="hallucination"),
    Metric(name="answer_relevance", measures="answer_relevance"),
]


def label_one(store: Store, given: GivenLabel) -> Label:
    if given.value is None and given.metric is None and given.expected is None:
        raise BadInput("A label has a metric with a value, a corrected answer, or both.")
    if (given.metric is None) != (given.value is None) or (given.metric is not None and is_skipped(given.value)):
        raise BadInput("A metric and a value go together. Give both.")
    if given.metric is None and is_blank(given.expected):
        raise BadInput("The corrected answer is blank.")
    while True:
        batch = _Batch(store, [given], repeating=True)
        if batch.erased:
            raise Forbidden(f"{given.execution} is erased, so there is no answer to label.")
        with suppress(Conflict):  # another label of that execution came first
            return batch.commit()[0]


def label_many(store: Store, given: Sequence[GivenLabel], *, preview: bool = False) -> LabelledView:
    """Stores each label that differs from the one that stands, so that a file can be read again as it fills up."""
    if len(given) > MAX_LABELS_AT_ONCE:
        raise BadInput(f"That is more than {MAX_LABELS_AT_ONCE:,} labels, which is the limit at once. Split them.")
    filled = [one for one in given if not is_blank_row(one)]
    if not filled:
        raise BadInput("No row has a label. Fill in the column `label`, and save the file.")
    while True:
        batch = _Batch(store, filled, repeating=False)
        with suppress(Conflict):
            stored = [] if preview else batch.commit()
            break
    return {
        "new": len(batch.writes) - batch.changed,
        "changed": batch.changed,
        "unchanged": batch.unchanged,
        "blank": len(given) - len(filled),
        "erased": batch.erased,
        "outside_samples": sum(one.sample_id is None and one.value is not None for one in stored),
        "labels": [label_view(store, one) for one in stored],
        "samples": [sample_view(store, one) for one in batch.samples.values()],
    }


def metrics_to_label(store: Store, execution_id: str) -> list[Metric]:
    """Lists the metrics that a form offers for an execution."""
    execution = store.get(WorkflowExecution, execution_id)
    own = _Metrics(store).own(execution)
    return list((own | {one.name: one for one in _USUAL_METRICS if one.name not in own}).values())


class _Metrics:
    """Finds the scale of a metric by its name."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._criteria = cache(lambda experiment_id: criteria_of(store, experiment_id))

    def own(self, execution: WorkflowExecution) -> dict[str, Metric]:
        if execution.experiment_id:
            criteria = self._criteria(execution.experiment_id)
            return {
                metric.name: metric for one in criteria if execution.run_id in one.run_ids for metric in one.metrics
            }
        results = self.store.find(EvaluationResult, execution_id=execution.id)
        return {metric.name: metric for one in results for metric in one.metrics}

    @cached_property
    def _others(self) -> dict[str, Metric]:
        """Reads the stored evaluators' declared scales. None is loaded, since that could run its code."""
        specs = (one.spec for one in self.store.find(Asset, kind="evaluator") if not one.received)
        declared = [
            Metric(name=spec["name"], low=spec["range"][0], high=spec["range"][1], direction=spec["direction"])
            for spec in specs
            if spec.keys() >= {"name", "range", "direction"}
        ]
        return {one.name: one for one in (*declared, *_USUAL_METRICS)}

    def named(self, name: str, execution: WorkflowExecution) -> Metric:
        own = self.own(execution)
        if found := own.get(name) or self._others.get(name):
            return found
        # A spreadsheet may capitalise it.
        if len(alike := [one for key, one in (self._others | own).items() if key.casefold() == name.casefold()]) == 1:
            return alike[0]
        raise BadInput(f"There is no metric {name[:80]!r}. {suggestion(name, [*own, *self._others])}")


class _Batch:
    """The writes for some labels, numbered after those that their executions have."""

    def __init__(self, store: Store, given: Sequence[GivenLabel], *, repeating: bool) -> None:
        self.store, self.repeating, self._metrics = store, repeating, _Metrics(store)
        self.writes: list[Write] = []
        self.samples: dict[str, Sample] = {}
        self.changed = self.unchanged = self.erased = 0
        self._secrets, self._asking = secret_values(os.environ), cache(self._asking_uncached)
        self._said: dict[tuple[str, str | None], object] = {}  # by execution and metric; None for a correction
        self._labels: dict[str, list[Label]] = {}
        for page in batches(given):
            executions = self._executions([one.execution for one in page])
            ids = [one.id for one in executions if one.id not in self._labels]
            self._labels |= {key: [] for key in ids}
            for label in sorted(store.find(Label, execution_id=ids), key=lambda one: one.number):
                self._labels[label.execution_id].append(label)
            erased, corrections = erased_among(store, (one.id for one in executions)), corrections_of(store, ids)
            for one, execution in zip(page, executions, strict=True):
                if execution.id in erased:
                    self.erased += 1
                    continue
                try:
                    self._add(one, execution, corrections.get(execution.id))
                except BadInput as error:
                    raise error if repeating else BadInput(f"The row of {one.execution}: {error.problem}") from None

    def commit(self) -> list[Label]:
        labels = [one.record for one in self.writes if isinstance(one.record, Label)]
        stored = WhileUnerased(self.store, (one.execution_id for one in labels)).commit(self.writes)
        return [one for one in stored if isinstance(one, Label)]

    def _executions(self, references: list[str]) -> list[WorkflowExecution]:
        whole = [one for one in references if is_whole(one) and one.isidentifier()]
        found = {one.id: one for one in self.store.find(WorkflowExecution, id=whole)}
        return [found.get(one) or self.store.get(WorkflowExecution, one) for one in references]

    def _asking_uncached(self, experiment_id: str, metric: Metric) -> tuple[Sample | None, set[str]]:
        sample = last_sample(self.store, experiment_id, metric.name)
        if sample is None or not sample.is_of(metric):
            return None, set()
        return sample, {one.execution_id for one in asked_in(self.store, sample)}

    def _add(self, given: GivenLabel, execution: WorkflowExecution, corrected: object) -> None:
        if not execution.sealed:
            raise Forbidden(f"{short_id(execution.id)} has not ended, so it has no answer to label.")
        metric, value, sample_id = None, None, None
        if not is_skipped(given.value):
            if given.metric is None:
                raise BadInput("It has a label and no metric. Name the metric.")
            scale = self._metrics.named(given.metric, execution)
            metric, value = scale.name, value_on_scale(given.value, scale)
            sample, asked = self._asking(execution.experiment_id, scale) if execution.experiment_id else (None, set())
            if sample and execution.id in asked:
                sample_id = self.samples.setdefault(sample.id, sample).id
        expected, earlier = self._correction(given.expected), self._labels[execution.id]
        standing = next((one for one in reversed(earlier) if metric and one.metric == metric), None)
        if not self.repeating:
            if not self._is_first(execution.id, metric, value) or (
                standing and (standing.value, bool(standing.sample_id)) == (value, bool(sample_id))
            ):
                metric = value = sample_id = standing = None
            if not self._is_first(execution.id, None, expected) or expected == corrected:
                expected = None
            if value is None and expected is None:
                self.unchanged += 1
                return
        self.changed += standing is not None and standing.value != value
        label = self.store.new(
            Label,
            execution_id=execution.id,
            number=len(earlier) + 1,
            metric=metric,
            value=value,
            experiment_id=execution.experiment_id,
            sample_id=sample_id,
        )
        earlier.append(label)
        self.writes.append(Write("label.given", label, [] if expected is None else [Content.of("expected", expected)]))

    def _is_first(self, execution_id: str, metric: str | None, said: object) -> bool:
        """Says whether no earlier row has said this, and refuses if one has said otherwise."""
        if said is None:
            return True
        if (execution_id, metric) not in self._said:
            self._said[execution_id, metric] = said
            return True
        if self._said[execution_id, metric] != said:
            raise BadInput(f"Another row gives it a different {metric or 'corrected answer'}. Keep one of the two.")
        return False

    def _correction(self, expected: object) -> object:
        if is_blank(expected):
            return None
        if len(encoded := encode(expected)) > MAX_VALUE_BYTES:
            raise BadInput(f"The corrected answer is over {MAX_VALUE_BYTES // MIB} MiB, which is the limit.")
        return decode(redact(encoded.decode(), self._secrets))
