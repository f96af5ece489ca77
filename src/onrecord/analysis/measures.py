"""What a strategy ranks by, as one value for each case."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from onrecord.analysis.confusion import ANY_CLASS, ClassFigure, class_figure_named
from onrecord.analysis.measurements import Measurements, Scores
from onrecord.analysis.statistics import Floats, Sample, Z, cases_to_detect, mean_and_interval, paired_p_value
from onrecord.analysis.strategies import Strategy, guarded, installed_names, load_strategy
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.leaderboards import Interval, Package, Ranking
from onrecord.domain.metrics import COST, LATENCY, Metric

# What a missing score counts as. With "omit", a failed case is still the worst and an unscored one drops out.
Missing = Literal["worst", "best", "omit"]
USAGE_STRATEGIES = {"latency": LATENCY, "cost": COST, LATENCY: LATENCY, COST: COST}
RESERVED_NAMES = {"overall", "hallucination_aware", *USAGE_STRATEGIES}


@dataclass(frozen=True)
class CaseValues:
    """Repeats are already averaged. A case that does not count is NaN."""

    values: Floats
    weights: Floats


@dataclass(frozen=True)
class Paired:
    """Per-case differences, above zero where the first candidate is better."""

    differences: Floats
    weights: Floats
    span: float

    @property
    def weighted(self) -> Floats:
        return self.differences * self.weights

    def sample(self, error: float = 0.0) -> Sample:
        return replace(Sample.of(self.differences, self.weights, -self.span, self.span), error=error)

    def p_value(self) -> float:
        return paired_p_value(self.weighted)

    def exceeds(self, error: float) -> bool:
        """Says whether the lead is more than chance and a bias with this standard deviation could give together."""
        sample = self.sample()
        return sample.mean > Z * math.sqrt(sample.variance / sample.size + error**2)

    def cases_needed(self, error: float) -> int | None:
        return cases_to_detect(self.weighted, error)


@dataclass(frozen=True)
class Measure(ABC):
    name: str
    low: float
    high: float
    direction: Literal["higher", "lower"]

    @property
    def metrics(self) -> list[str]:
        """Names the evaluators' metrics that the measure needs."""
        return []

    @abstractmethod
    def by_execution(self, measured: Measurements, missing: Missing) -> tuple[Floats, Floats]:
        """Values by case and repeat, and each case's weight."""

    def by_case(self, measured: Measurements, missing: Missing = "worst") -> CaseValues:
        values, weights = self.by_execution(measured, missing)
        known = (~np.isnan(values)).sum(axis=1)
        means = np.nansum(values, axis=1) / np.where((known > 0) & (weights > 0), known, np.nan)
        return CaseValues(means, weights)

    def score(self, measured: Measurements) -> tuple[float | None, Interval | None]:
        cases = self.by_case(measured)
        counted = ~np.isnan(cases.values)
        if not counted.any():
            return None, None
        if self.low == self.high:  # a declared price of zero is no estimate
            return self.low, None
        return mean_and_interval(cases.values[counted], cases.weights[counted], self.low, self.high)

    def pair(self, first: CaseValues, second: CaseValues) -> Paired:
        differences = (first.values - second.values) * (1 if self.direction == "higher" else -1)
        both = ~np.isnan(differences)
        return Paired(differences[both], first.weights[both], self.high - self.low)

    def scorer_error(self, first: Measurements, second: Measurements) -> float:
        """Returns how far approximate scorers may favour one of the two, as a standard deviation in this unit.

        Scorers that go by words err alike, so their errors add up.
        """
        return math.fsum(self.reach(name) * _error_share(name, first, second) for name in self.metrics)

    def greatest_scorer_error(self, measured: Measurements) -> float:
        """Returns the most that `scorer_error` can be, which is known before any case is scored."""
        used = ((name, measured.scores[name]) for name in self.metrics)
        return math.fsum(self.reach(name) * own.error / (own.metric.high - own.metric.low) for name, own in used)

    def reach(self, metric: str) -> float:
        """Returns how far the measure can move when one of its metrics goes from worst to best."""
        return self.high - self.low

    def what_would_settle(self, cases: int | None) -> str:
        """Words how many cases would settle a question, in a sentence without its full stop."""
        return f"About {cases:,} cases would settle it" if cases else "More such cases would not settle it"


def _error_share(name: str, first: Measurements, second: Measurements) -> float:
    """Returns the error of a metric's scorer as a share of its range.

    It is at most the share of cases that the two score differently, so that unchanged answers can pass a gate.
    """
    if not (error := max(first.scores[name].error, second.scores[name].error)):
        return 0.0
    measure = OneMetric.of(first.scores[name].metric)
    paired = measure.pair(measure.by_case(first), measure.by_case(second))
    differing = int((np.abs(paired.differences) > 1e-9).sum()) / max(1, len(paired.differences))
    return min(error / paired.span, differing)


def _filled(scores: Scores, measured: Measurements, missing: Missing) -> Floats:
    metric = scores.metric
    if missing == "omit":
        return np.where(measured.failed, metric.worst, scores.values)
    stand_in = metric.worst if missing == "worst" else metric.best
    return np.where(measured.failed | np.isnan(scores.values), stand_in, scores.values)


@dataclass(frozen=True)
class OneMetric(Measure):
    @classmethod
    def of(cls, metric: Metric) -> "OneMetric":
        return cls(metric.name, metric.low, metric.high, metric.direction)

    @property
    def metrics(self) -> list[str]:
        return [self.name]

    def by_execution(self, measured: Measurements, missing: Missing) -> tuple[Floats, Floats]:
        scores = measured.scores[self.name]
        return _filled(scores, measured, missing), scores.applies.astype(float)


@dataclass(frozen=True)
class Recall(Measure):
    """A classifier's score on the cases of one class."""

    figure: ClassFigure

    @classmethod
    def of(cls, figure: ClassFigure, name: str) -> "Recall":
        return cls(name, 0.0, 1.0, "higher", figure)

    @property
    def metrics(self) -> list[str]:
        return [self.figure.metric.name]

    def by_execution(self, measured: Measurements, missing: Missing) -> tuple[Floats, Floats]:
        scores = measured.scores[self.figure.metric.name]
        of_class = scores.classes is not None and np.isin(scores.classes.expected, (self.figure.position, ANY_CLASS))
        return _filled(scores, measured, missing), (scores.applies & of_class).astype(float)


@dataclass(frozen=True)
class Overall(Measure):
    """The weighted mean of the metrics' means, spread over the cases that each applies to."""

    weights: dict[str, float]
    hallucinations: list[str]  # a case with one scores `low`

    @property
    def metrics(self) -> list[str]:
        return [*self.weights, *self.hallucinations]

    def reach(self, metric: str) -> float:
        return self.weights[metric] / sum(self.weights.values()) if metric in self.weights else super().reach(metric)

    def by_execution(self, measured: Measurements, missing: Missing) -> tuple[Floats, Floats]:
        total, weights = np.zeros(measured.failed.shape), np.zeros(len(measured.failed))
        for name, weight in self.weights.items():
            scores = measured.scores[name]
            worst, best = scores.metric.worst, scores.metric.best
            scaled = (_filled(scores, measured, missing) - worst) / (best - worst)
            share = scores.applies * weight * len(weights) / max(1, scores.applies.sum())
            total += np.where(scores.applies[:, None], scaled, 0) * share[:, None]
            weights += share
        total /= np.where(weights > 0, weights, np.nan)[:, None]
        for name in self.hallucinations:
            scores = measured.scores[name]
            found = np.where(scores.applies[:, None], _filled(scores, measured, missing), 0)
            total = np.where(found > 0, self.low, total + 0 * found)  # the product carries NaN over
        if missing != "best":
            total[measured.failed] = self.low
        return total, weights / sum(self.weights.values())


@dataclass(frozen=True)
class UsageMeasure(Measure):
    """Latency or cost. Neither has a highest value, so the range is taken from what was seen."""

    @classmethod
    def of(cls, name: str, candidates: list[Measurements]) -> "UsageMeasure":
        known = [(measured, mean) for measured in candidates if (mean := measured.mean_usage(name)) is not None]
        high = max((max(float(measured.usage(name).max()), 2 * mean) for measured, mean in known), default=0.0)
        return cls(name, 0.0, high, "lower")

    def by_execution(self, measured: Measurements, missing: Missing) -> tuple[Floats, Floats]:
        values = np.where(measured.failed & (missing == "best"), 0, measured.usage(self.name))
        return values, np.full(len(values), float(measured.mean_usage(self.name) is not None))

    def score(self, measured: Measurements) -> tuple[float | None, Interval | None]:
        """Returns a candidate's score and interval, on its own range so that no other candidate changes them."""
        return measured.mean_usage(self.name), Measure.score(self.of(self.name, [measured]), measured)[1]


@dataclass(frozen=True)
class Installed(Measure):
    """Another package's strategy. It never sees a missing score, so it cannot make one help."""

    strategy: Strategy
    package: Package
    needs: list[str]
    _known: dict[tuple[float, ...], float] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, strategy: Strategy, package: Package, metrics: list[Metric]) -> "Installed":
        by_name = {metric.name: metric for metric in metrics}
        needs = guarded(name, lambda: list(strategy.needs(tuple(metrics))))
        low, high = guarded(name, lambda: (float(strategy.low), float(strategy.high)))
        if not (needs and -math.inf < low < high < math.inf and strategy.direction in ("higher", "lower")):
            raise BadInput(f"The strategy {name!r} must need a metric, have `low` below `high`, and have a direction.")
        for needed in needs:
            if needed not in by_name:
                raise BadInput(f"The strategy {name!r} needs the metric {needed!r}. Add its evaluator to `evaluators`.")
        measure = cls(name, low, high, strategy.direction, strategy, package, needs)
        for end in ("worst", "best"):  # most faults show here, before anything is spent
            measure.value(tuple(getattr(by_name[needed], end) for needed in needs))
        return measure

    @property
    def metrics(self) -> list[str]:
        return self.needs

    def value(self, scores: tuple[float, ...]) -> float:
        def ask() -> float:
            return float(self.strategy.value(dict(zip(self.needs, scores, strict=True))))

        if scores not in self._known:
            value = guarded(self.name, ask)
            if not self.low <= value <= self.high:
                raise BadInput(f"The strategy {self.name!r} gave {value}, outside {self.low:g} to {self.high:g}.")
            if guarded(self.name, ask) != value:
                raise BadInput(f"The strategy {self.name!r} gave two values for the same scores, so it cannot rank.")
            self._known[scores] = value
        return self._known[scores]

    def by_execution(self, measured: Measurements, missing: Missing) -> tuple[Floats, Floats]:
        scores = np.stack([measured.scores[name].values for name in self.needs], axis=-1)
        applies = np.all([measured.scores[name].applies for name in self.needs], axis=0)
        whole = ~np.isnan(scores).any(axis=-1) & ~measured.failed & applies[:, None]
        values = np.full(whole.shape, np.nan)
        values[whole] = [self.value(tuple(row)) for row in scores[whole].tolist()]
        metric = Metric(name=self.name, low=self.low, high=self.high, direction=self.direction)
        return _filled(Scores(metric, "", values, applies), measured, missing), applies.astype(float)


def overall(metrics: list[Metric], ranking: Ranking, *, hallucination_aware: bool = False) -> Overall:
    quality = [metric.name for metric in metrics if metric.measures != "hallucination"]
    for name in ranking.weights:
        if name not in quality:
            raise BadInput(f"`weights` names {name!r}, which is no part of `overall`. {suggestion(name, quality)}")
    weights = {name: weight for name in quality if (weight := ranking.weights.get(name, 1.0)) > 0}
    if not weights:
        raise BadInput("`weights` leaves no metric in `overall`. Give at least one a weight above 0.")
    if not hallucination_aware:
        return Overall("overall", 0.0, 1.0, "higher", weights, [])
    hallucinations = [metric.name for metric in metrics if metric.measures == "hallucination"]
    if not hallucinations:
        raise BadInput("`hallucination_aware` needs the `groundedness` evaluator. Add it to `evaluators`.")
    return Overall("hallucination_aware", ranking.hallucination_score, 1.0, "higher", weights, hallucinations)


def measure_named(name: str, metrics: list[Metric], ranking: Ranking, candidates: list[Measurements]) -> Measure:
    if name in USAGE_STRATEGIES:
        return UsageMeasure.of(USAGE_STRATEGIES[name], candidates)
    if name in RESERVED_NAMES:
        return overall(metrics, ranking, hallucination_aware=name == "hallucination_aware")
    if figure := class_figure_named(name, metrics):
        if figure.kind == "precision":
            raise BadInput(
                f"{name} can only be required, since each candidate has it on other cases. Rank or gate by a recall."
            )
        return Recall.of(figure, name)
    found = [metric for metric in metrics if metric.name == name]
    found = found or [metric for metric in metrics if metric.measures == name != "quality"]
    if len(found) == 1:
        return OneMetric.of(found[0])
    if not found and name in ("groundedness", "answer_relevance"):
        raise BadInput(f"Ranking by {name} needs the `{name}` evaluator. Add it to `evaluators`.")
    if not found and name == ranking.strategy and (loaded := load_strategy(name)):
        return Installed.of(name, *loaded, metrics)
    known = [metric.name for metric in found] or [
        *("overall", "hallucination_aware", "latency", "cost"),
        *(metric.name for metric in metrics),
        *(installed_names() if name == ranking.strategy else []),
    ]
    raise BadInput(f"There is no strategy or metric named {name!r}. {suggestion(name, known)}")
