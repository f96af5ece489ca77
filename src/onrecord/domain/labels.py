"""What people say of an answer, and the random samples of cases that they are asked about."""

from dataclasses import dataclass
from typing import Any

from onrecord.domain.metrics import Metric
from onrecord.domain.record import Record

MAX_SAMPLE = 10_000
MAX_LABELS_AT_ONCE = 100_000


class Sample(Record):
    """The first cases of an experiment's one random order. A larger sample extends it, so none can be drawn anew."""

    prefix = "smp"

    experiment_id: str
    metric: Metric
    number: int  # among the samples of this experiment and metric. The last one is being labelled
    run_ids: list[str]
    cases: list[int]  # in the order drawn

    @property
    def metric_name(self) -> str:
        return self.metric.name

    def is_of(self, metric: Metric) -> bool:
        """Says whether its labels are values of this metric. They outlast an evaluator's version, but not its scale."""
        return all(getattr(self.metric, key) == getattr(metric, key) for key in ("name", "low", "high", "direction"))


class Label(Record):
    """One person's value for an answer, the answer that they `expected` (which is its content), or both.

    Like a score, the value outlives an erasure, so that erasing a subject moves no figure.
    """

    prefix = "lbl"
    all_printable = True

    execution_id: str
    number: int  # among the execution's labels. The last value for a metric stands, as does the last correction
    metric: str | None
    value: float | None
    experiment_id: str | None = None
    sample_id: str | None = None  # the sample that had asked for it. No other label corrects a figure


@dataclass(frozen=True)
class GivenLabel:
    """A label as it was typed, before it is held against the execution and the metric's scale."""

    execution: str
    metric: str | None = None
    value: Any = None
    expected: Any = None
