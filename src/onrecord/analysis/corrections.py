"""Turns any measure into what people would have said of every case, where they have labelled a random sample."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from onrecord.analysis import ppi
from onrecord.analysis.measurements import Mask, Measurements
from onrecord.analysis.measures import CaseValues, Installed, Measure, Missing, Paired
from onrecord.analysis.sampling import LAST_LEVEL, LEVELS, Labels
from onrecord.analysis.statistics import ALPHA, Z_POWER, Floats, Sample, Z, tidy
from onrecord.analysis.wording import counted
from onrecord.domain.leaderboards import Correction, Interval


def _z(level: float) -> float:
    return round(NormalDist().inv_cdf(1 - level / 2), 9)


class Corrections:
    """What an experiment's labels can do for each metric."""

    def __init__(self, labels: Sequence[Labels], max_missing: float) -> None:
        self._labels = {one.metric: one for one in labels}
        self.by_metric = {one.metric: one.correction(max_missing) for one in labels}
        self._measures: dict[str, Corrected] = {}

    def applied_to(self, measure: Measure) -> Measure:
        """Returns the measure as people would have it, or as it is if they have labelled none of its metrics."""
        used = [one for name, one in self.by_metric.items() if name in measure.metrics and one.state != "begun"]
        if not used:
            return measure
        labels = [self._labels[one.metric] for one in used]
        corrected = Corrected(measure.name, measure.low, measure.high, measure.direction, measure, labels, used)
        return self._measures.setdefault(measure.name, corrected)


@dataclass(frozen=True)
class _Estimates(CaseValues):
    """A candidate's corrected mean. A skipped label could be anything, so there is one for each end of the scale."""

    mean: float
    lowest: ppi.Estimate
    highest: ppi.Estimate


@dataclass(frozen=True, kw_only=True)
class _Difference(Sample):
    """The corrected difference between two candidates. Its size is the number of sampled cases."""

    lowest: ppi.Estimate
    highest: ppi.Estimate
    level: float
    most: int  # cases that could be labelled

    def interval(self, size: float | None = None) -> Interval:
        z, growth = _z(self.next_level if size else self.level), (size or self.size) / self.size
        low, high = self.lowest.interval(z, growth, self.error)[0], self.highest.interval(z, growth, self.error)[1]
        return max(self.low, min(low, self.mean)), min(self.high, max(high, self.mean))

    @property
    def next_level(self) -> float:
        return next((level for level in LEVELS if level < self.level), LAST_LEVEL)

    def cases_until(self, settled: Callable[[Interval], bool]) -> int | None:
        return self.size_until(lambda size: settled(self.interval(size)))

    def size_until(self, enough: Callable[[int], bool]) -> int | None:
        """Returns about how large a sample is enough, or None if labelling every case is not."""
        size = int(self.size)
        while size < self.most:
            size = min(self.most, 10 * math.ceil(size * 1.1 / 10))
            if enough(size):
                return size
        return None


@dataclass(frozen=True)
class _CorrectedPair(Paired):
    difference: _Difference

    def sample(self, error: float = 0.0) -> Sample:
        return replace(self.difference, error=error)

    def exceeds(self, error: float) -> bool:
        return self.sample(error).interval()[0] > 0

    def p_value(self) -> float:
        """Tests the lead with each skipped label counted against it, and scales that to this look's share of the 5%."""
        found = self.difference
        cautious = found.lowest if found.mean > 0 else found.highest
        if cautious.mean * found.mean <= 0:
            return 1.0
        return float(f"{min(1.0, cautious.p_value() * ALPHA / found.level):.9g}")

    def cases_needed(self, error: float) -> int | None:
        found = self.difference
        estimate, z = replace(found.lowest, mean=found.mean), _z(found.next_level) + Z_POWER
        gap = found.mean**2 - (Z * error) ** 2
        return found.size_until(lambda size: gap >= z**2 * estimate.null_variance(size / found.size))


@dataclass(frozen=True)
class Corrected(Measure):
    """Another measure, with people's labels in the place of some of its metrics.

    While too many labels are skipped, its scores stay the evaluator's, and the labels only decide what is proved.
    """

    measure: Measure
    labels: list[Labels]
    corrections: list[Correction]
    _known: dict[tuple[str, Missing], CaseValues] = field(default_factory=dict)

    @property
    def metrics(self) -> list[str]:
        return self.measure.metrics

    @property
    def is_complete(self) -> bool:
        return all(one.state == "corrected" for one in self.corrections)

    def by_execution(self, measured: Measurements, missing: Missing) -> tuple[Floats, Floats]:
        """Returns the evaluator's values. An estimate cannot leave a case out, so there "omit" takes the best."""
        values, weights = self.measure.by_execution(measured, missing)
        if missing == "omit":
            values = np.where(np.isnan(values), self.measure.by_execution(measured, "best")[0], values)
        return np.nan_to_num(values, nan=self.low), weights  # what is still NaN has no weight

    def by_case(self, measured: Measurements, missing: Missing = "worst") -> CaseValues:
        if (key := (measured.candidate_id, missing)) not in self._known:
            self._known[key] = self._estimates(measured, missing)
        return self._known[key]

    def _estimates(self, measured: Measurements, missing: Missing) -> CaseValues:
        own = super().by_case(measured, missing)
        counts = ~np.isnan(own.values)
        if not counts.any():
            return own
        answered = ~measured.failed
        shown = np.arange(len(answered)), answered.argmax(axis=1)  # people see a case's first answer

        def worth(values: Mapping[str, Floats | float]) -> Floats:
            scores = {
                name: replace(measured.scores[name], values=np.broadcast_to(np.reshape(value, (-1, 1)), answered.shape))
                for name, value in values.items()
            }
            return self.by_execution(replace(measured, scores=measured.scores | scores), missing)[0]

        metrics = [measured.scores[one.metric].metric for one in self.labels]
        ends = worth({one.name: one.worst for one in metrics}), worth({one.name: one.best for one in metrics})
        if isinstance(self.measure, Installed):  # its value need not rise with the scores
            ends = np.where(answered, self.low, ends[0]), np.where(answered, self.high, ends[1])
        floor, ceiling = np.minimum(*ends), np.maximum(*ends)
        low, share = floor.mean(axis=1), answered.mean(axis=1)
        high = low + share * (ceiling - floor).max(axis=1)

        def of_case(values: Floats) -> Floats:
            return np.asarray(low + share * (values - floor)[shown])

        given = {one.metric: one.values.get(measured.candidate_id, np.full(len(low), np.nan)) for one in self.labels}
        skipped = np.any([np.isnan(values) & measured.scores[name].applies for name, values in given.items()], axis=0)
        said = of_case(worth({one.name: np.nan_to_num(given[one.name], nan=one.worst) for one in metrics}))
        predicted, sampled = of_case(self.by_execution(measured, missing)[0]), self._sampled(measured)

        def estimate(stand_in: Floats | float) -> ppi.Estimate:
            labels = np.where(sampled, np.where(skipped, stand_in, said), np.nan)
            return ppi.estimate(predicted, labels, own.weights * counts, low, high)

        asked = sampled & counts & (high > low)
        lowest = highest = likeliest = estimate(np.nan)
        if (asked & skipped).any():
            lowest, highest = estimate(low), estimate(high)
        mean = likeliest.mean
        if not (asked & ~skipped).any():  # nothing is known, and that never helps
            mean = float(np.average(low if self.direction == "higher" else high, weights=own.weights * counts))
        if not self.is_complete:
            mean = Sample.of(own.values[counts], own.weights[counts], self.low, self.high).mean
        return _Estimates(own.values, own.weights, tidy(mean), lowest, highest)

    def _sampled(self, measured: Measurements) -> Mask:
        """Marks the start of the random order that every labelled metric has reached."""
        sampled = np.ones(len(measured.failed), bool)
        for labels, correction in zip(self.labels, self.corrections, strict=True):
            sampled[labels.order[labels.end_of(correction.cases) :]] = False
        return sampled

    def score(self, measured: Measurements) -> tuple[float | None, Interval | None]:
        found = self.by_case(measured)
        if not self.is_complete or not isinstance(found, _Estimates):
            return self.measure.score(measured)
        low, high = found.lowest.interval()[0], found.highest.interval()[1]
        return found.mean, (max(self.low, min(low, found.mean)), min(self.high, max(high, found.mean)))

    def pair(self, first: CaseValues, second: CaseValues) -> Paired:
        own = super().pair(first, second)
        if not (isinstance(first, _Estimates) and isinstance(second, _Estimates)):
            return own
        above, below = (first, second) if self.direction == "higher" else (second, first)
        difference = _Difference(
            size=min(one.cases for one in self.corrections),
            mean=tidy(round(above.mean - below.mean, 11)),
            variance=math.nan,
            low=-own.span,
            high=own.span,
            lowest=above.lowest - below.highest,
            highest=above.highest - below.lowest,
            level=min(one.level for one in self.corrections),
            most=len(own.differences),
        )
        return _CorrectedPair(own.differences, own.weights, own.span, difference)

    def reach(self, metric: str) -> float:
        """Returns 0 for a labelled metric, since its scorer's error no longer reaches the measure."""
        return 0.0 if any(one.metric == metric for one in self.labels) else self.measure.reach(metric)

    def what_would_settle(self, cases: int | None) -> str:
        if not self.is_complete:
            return "Labelling the skipped answers may settle it"
        if any(one.cases < one.sampled for one in self.corrections):
            return "Labelling the rest of the sample may settle it"
        if cases:
            return f"Labels on about {cases:,} cases would settle it"
        return "Labels on all of these cases would probably not settle it"


def explained(correction: Correction) -> str:
    """Says what people's labels did for a metric."""
    metric, labels = correction.metric, counted(correction.labels, "label")
    if correction.state == "begun":
        return f"{metric} is the evaluator's own: its sample has only {labels} so far."
    if correction.state == "incomplete":
        return (
            f"{metric} is the evaluator's own: people gave {labels} and skipped {correction.skipped:,}, which is no "
            "random sample. Until they fill those in, a lead must hold whatever they would say."
        )
    cases = counted(correction.cases, "case")
    if correction.cases < correction.sampled:
        cases = f"the first {correction.cases:,} of {correction.sampled:,} cases"
    skipped = f" Intervals and tests allow for any value of the {correction.skipped:,} skipped."
    return f"{metric} is corrected by people's {labels} on {cases} drawn at random." + skipped * bool(
        correction.skipped
    )
