"""How well one evaluator version agrees with people's labels."""

from typing import Literal

from pydantic import Field

from onrecord.domain.assets import Pin
from onrecord.domain.experiments import RunOptions
from onrecord.domain.frozen import Frozen
from onrecord.domain.leaderboards import Interval
from onrecord.domain.metrics import Metric
from onrecord.domain.record import Record


class Estimate(Frozen):
    value: float
    interval: Interval


class Confusion(Frozen):
    """Counts answers by their label (good or bad) and by what the score and a threshold said (passed or failed)."""

    good_passed: int
    good_failed: int
    bad_passed: int
    bad_failed: int


class Agreement(Frozen):
    """Says how well scores match labels. All but AUROC is cross-validated: no row helped choose its own threshold."""

    auroc: Estimate
    balanced_accuracy: Estimate
    kappa: Estimate
    confusion: Confusion
    folds: int
    threshold: float | None  # the best on all these labels; None if every score is the same
    fitted_balanced_accuracy: float  # at that threshold, and so flattered by it


class LabelCounts(Frozen):
    rows: int
    blank_label: int
    erased: int  # before the calibration ended
    left_out: int  # labelled, but without something that the evaluator needs
    unscored: int
    scored: int
    good: int
    bad: int


class Calibration(Record):
    """Measures an evaluator against labels. Its content is a `verdict` for each row, with a judge's calls."""

    prefix = "cal"

    evaluator: Pin
    evaluator_type: str
    evaluator_version: str
    metric: Metric
    metric_number: int  # among the evaluator's metrics, whose names are no part of its version
    dataset: Pin
    output_column: str
    label_column: str
    label_meanings: dict[str, bool]  # whether each label marks a good answer
    options: RunOptions
    cost_usd: float | None  # a judge's; unknown if that of any call is
    known_spend_usd: float = 0.0  # what counted toward the budget
    status: Literal["RUNNING", "COMPLETED", "FAILED"] = "RUNNING"  # it fails if too few rows could be scored
    exhausted: list[int] = Field(default_factory=list)  # rows that outlasted the back-off while others were judged
    finished_at: str | None = None
    analysis_revision: int | None = None
    counts: LabelCounts | None = None
    agreement: Agreement | None = None
    disagreements: int = 0  # rows on the wrong side of the threshold
    worst: list[int] = Field(default_factory=list)  # the positions of their verdicts, the worst first
    first_unscored: int | None = None

    @property
    def sealed(self) -> bool:
        return self.status != "RUNNING"
