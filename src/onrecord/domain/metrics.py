"""What an evaluator measures, and what it says of one answer."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from onrecord.domain.frozen import Frozen

LATENCY = "latency_ms"
COST = "cost_usd"


class Metric(Frozen):
    name: str
    low: float = 0.0
    high: float = 1.0
    direction: Literal["higher", "lower"] = "higher"  # which way is better
    # What the ranking strategies look for, whatever the user named the metric.
    measures: Literal["quality", "groundedness", "hallucination", "answer_relevance"] = "quality"
    # How far an approximate scorer favours one of two systems that people find equal, as one standard deviation.
    error: float | None = Field(default=None, ge=0, exclude_if=lambda error: error is None)
    classes: tuple[str, ...] = Field(default=(), exclude_if=lambda classes: not classes)  # of a classifier

    @property
    def worst(self) -> float:
        return self.low if self.direction == "higher" else self.high

    @property
    def best(self) -> float:
        return self.high if self.direction == "higher" else self.low


@dataclass(frozen=True, slots=True)
class Verdict:
    """Holds an evaluator's scores for one answer. A score of None means unscored, and `reason` then says why."""

    scores: dict[str, float | None]
    reason: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    given_class: int | None = None  # the position in the metric's `classes` of the one that the answer gave
