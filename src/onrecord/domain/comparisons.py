"""What differs between two candidates or two executions, and whether it is more than chance."""

from typing import Any, Literal

from pydantic import Field

from onrecord.domain.classes import Confusion
from onrecord.domain.frozen import Frozen
from onrecord.domain.leaderboards import Interval
from onrecord.domain.record import Record


class FieldChange(Frozen):
    field: str
    a: Any
    b: Any


class MetricChange(Frozen):
    """Compares one metric on both sides. `difference` is b minus a, in the metric's own unit."""

    metric: str
    direction: Literal["higher", "lower"]
    a: float | None
    b: float | None
    difference: float | None = None
    interval: Interval | None = None
    p_value: float | None = None
    cases: int = 0
    better: Literal["a", "b"] | None = None  # between candidates, only beyond chance and the scorers' error
    scorer_error: float = 0.0  # the difference that approximate scorers alone can give, 19 times in 20
    note: str | None = None
    corrected: bool = False  # the figures estimate what people would have said


class CasePair(Frozen):
    """One case on both sides, by its executions, so that the record holds nothing personal."""

    a: str
    b: str
    difference: float | None = None


class CaseList(Frozen):
    count: int = 0
    shown: list[CasePair] = Field(default_factory=list)


class Slice(Frozen):
    """The cases that share a value. The value may be personal, so the record points at a row that has it."""

    dataset_id: str
    row: int
    item: int  # of the values in that cell, which may be a list
    size: int
    change: MetricChange  # its p-value is adjusted for the number of slices


class Comparison(Record):
    prefix = "cmp"

    a: str
    b: str
    configuration: list[FieldChange]
    metrics: list[MetricChange]
    # Between candidates:
    classes: dict[Literal["a", "b"], dict[str, Confusion]] = Field(default_factory=dict)  # as in a leaderboard
    flipped_on: str | None = None
    worse: CaseList = CaseList()  # where b did worse, the worst first
    better: CaseList = CaseList()
    edited: CaseList = CaseList()  # the same case id with another row
    relabelled: int = 0  # of those, the ones with another question or label, which are left out of the figures
    only_a: int = 0
    only_b: int = 0
    sliced_by: str | None = None
    slices: list[Slice] = Field(default_factory=list)  # where b did worst first
    label_ids: list[str] = Field(default_factory=list)  # that `metrics` is corrected by
    # Between executions:
    output_changed: bool | None = None
    input_changed: bool | None = None
    first_differing_step: int | None = None
