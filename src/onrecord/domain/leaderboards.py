"""How to rank, and the stored snapshot of a ranking."""

import math
import operator
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from onrecord.domain.classes import Confusion
from onrecord.domain.frozen import Frozen
from onrecord.domain.metrics import COST, LATENCY
from onrecord.domain.record import Record

Interval = tuple[float, float]
ACCEPTED = "accepted:"  # before an experiment's name, for the recommendation last accepted under that name
_OPERATORS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


def _parse_condition(condition: str) -> tuple[str, float]:
    match = re.fullmatch(r"\s*(<=|>=|<|>)\s*(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*", condition)
    if not match or not math.isfinite(float(match[2])):
        raise ValueError('write <, <=, > or >= and then a number, such as "< 2000"')
    return match[1], float(match[2])


def _checked_condition(condition: str) -> str:
    _parse_condition(condition)
    return condition.strip()


def meets(value: float, condition: str) -> bool:
    symbol, bound = _parse_condition(condition)
    return bool(_OPERATORS[symbol](value, bound))


def names_a_stored_candidate(reference: str) -> bool:
    return reference.startswith(ACCEPTED) or re.fullmatch("cand_[0-9a-f]{8,}", reference) is not None


class Ranking(Frozen):
    strategy: str = "overall"
    weights: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    require: dict[str, Annotated[str, AfterValidator(_checked_condition)]] = Field(default_factory=dict)
    no_worse_than: str | None = None
    max_drop: float = Field(default=0.1, ge=0, le=1)
    max_missing: float = Field(default=0.05, ge=0, le=1)
    hallucination_score: float = Field(default=-0.25, le=0)


class Gate(Frozen):
    candidate: str  # or "recommended"
    against: str
    max_drop: float = Field(default=0.05, ge=0)
    metric: str = "overall"

    @model_validator(mode="after")
    def _has_a_unit(self) -> Self:
        if self.metric in ("cost", "latency", COST, LATENCY) and "max_drop" not in self.model_fields_set:
            raise ValueError(f"a gate on {self.metric} needs `max_drop`, in dollars or milliseconds for a case")
        return self


class GateResult(Frozen):
    result: Literal["passed", "regressed", "inconclusive"]
    candidate: str | None
    against: str
    metric: str
    max_drop: float
    difference: float | None = None  # above zero, the candidate is better
    interval: Interval | None = None
    cases_needed: int | None = None
    reason: str


class Counts(Frozen):
    """Counts a candidate's executions, of which there are cases times repeats."""

    total: int
    scored: int
    failed: int
    unscored: int
    left_out: int  # answered, but no evaluator applies
    cut_off: int
    reused: int


class Stop(Frozen):
    """Says that a candidate was stopped early. Its entry's figures are then those of the cases that it ran."""

    cases: int
    of: int
    executions_saved: int
    saved_usd: float | None  # an estimate, without judges
    lost_to: str | None = None  # None for the last one left, and where this ranking does not bear the stop out
    p_value: float | None = None


class Entry(Frozen):
    rank: int | None  # None when not comparable
    candidate: str
    candidate_id: str
    score: float | None
    interval: Interval | None
    eligible: bool
    comparable: bool
    why_not: list[str]
    counts: Counts
    metrics: dict[str, float | None]  # the evaluators' own
    corrected: dict[str, float] = Field(default_factory=dict)  # those of them that people's labels correct
    classes: dict[str, Confusion] = Field(default_factory=dict)  # by the metric of a classifier
    stop: Stop | None = None

    @property
    def has_lost(self) -> bool:
        return bool(self.stop and self.stop.lost_to)


class Rival(Frozen):
    """The paired test of the recommended candidate against one other."""

    candidate: str
    cases: int
    lead: float
    p_value: float
    beaten: bool
    cases_needed: int | None
    scorer_error: float = 0.0  # the lead that approximate scorers alone can give, 19 times in 20
    labels_needed: int | None = None  # cases for people to label, where the lead is within that error


class Recommendation(Frozen):
    candidate: str
    confidence: Literal["clear", "too_close", "unopposed"]
    reason: str
    rivals: list[Rival]


class Package(Frozen):
    name: str
    version: str


CorrectionState = Literal["begun", "incomplete", "corrected"]


class Correction(Frozen):
    """Says how far people have labelled a metric's sample. Too many skipped labels leave it `incomplete`."""

    metric: str
    state: CorrectionState
    sampled: int
    cases: int  # the first so many of those, which the labels are taken from
    labels: int
    skipped: int
    level: float  # the share of false leads that this look at the labels may let through


class Standing(Frozen):
    """Holds all that the analysis concludes from the scores."""

    analysis_revision: int
    strategy_package: Package | None = None  # where the strategy is not built in
    direction: Literal["higher", "lower"]
    entries: list[Entry]
    recommendation: Recommendation | None
    reason: str
    gate: GateResult | None
    corrections: list[Correction] = Field(default_factory=list)


class Incumbent(Frozen):
    """A candidate of an earlier experiment, whose stored scores a gate was held against."""

    candidate_id: str
    run_id: str
    criterion_ids: list[str]
    cases: list[Annotated[int, Field(ge=0)] | None]  # its run's number for each case; None if that is new or changed


class Leaderboard(Record):
    prefix = "lb"

    experiment_id: str
    ranking: Ranking
    standing: Standing
    run_ids: list[str]
    criterion_ids: list[str]
    evidence_digest: str  # of the scores, latencies and costs that were ranked
    incumbents: list[Incumbent] = Field(default_factory=list)
    unusable_metrics: dict[str, str] = Field(default_factory=dict)  # with why their scores say nothing
    label_ids: list[str] = Field(default_factory=list)
