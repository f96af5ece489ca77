"""Prediction-powered inference: what people would have said of every case, from their labels on a few.

The estimate is PPI++ (Angelopoulos, Duchi and Zrnic, 2023). The evaluator's scores only narrow the interval, so it
holds however biased they are. The interval is Wilson's, extended to any bounded value, since the usual normal one
has no width when a few labels all agree with the evaluator.
"""

import math
from dataclasses import dataclass

import numpy as np

from onrecord.analysis.statistics import Floats, Z, tidy
from onrecord.domain.leaderboards import Interval


def _total(values: Floats) -> float:
    return math.fsum(values[values != 0].tolist())


@dataclass(frozen=True)
class Estimate:
    """A mean, with each case's share in its error. Two candidates' shares subtract, which pairs them by case."""

    mean: float
    of_cases: Floats  # from having these cases and not others like them
    of_labels: Floats  # from having labels on only some of them
    one_case: float  # the most that one case can move the mean
    one_label: float  # and one label
    labels: int

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.mean - other.mean,
            self.of_cases - other.of_cases,
            self.of_labels - other.of_labels,
            max(self.one_case, other.one_case),
            max(self.one_label, other.one_label),
            max(1, min(self.labels, other.labels)),
        )

    def _squares(self) -> float:
        """Returns the variance from the labels. However well they agree, it allows for about four that would not."""
        seen = _total(self.of_labels**2) * self.labels / max(1, self.labels - 2)
        return max(seen + (Z * self.one_label) ** 2 / 4, (Z * self.one_label) ** 2)

    def variance(self, growth: float = 1.0) -> float:
        """Returns the variance, or what it would be with `growth` times as many labels."""
        of_cases = max(0.0, _total(self.of_cases * (self.of_cases + 2 * self.of_labels)))
        return max(of_cases + self._squares() / growth, (Z * self.one_case) ** 2)

    def interval(self, z: float = Z, growth: float = 1.0, bias: float = 0.0) -> Interval:
        """Returns the interval, which leans to the side where the labels' rare large disagreements lie.

        `bias` is one standard deviation of an error that the labels do not remove.
        """
        half = math.hypot(z * math.sqrt(self.variance(growth)), Z * bias)
        lean = (
            z**2 / 2 * _total((shares := self.of_labels + self.of_cases) * shares * shares) / self.variance() / growth
        )
        lean = min(max(lean, -half / 2), half / 2)
        return tidy(self.mean + lean - half), tidy(self.mean + lean + half)

    def null_variance(self, growth: float = 1.0) -> float:
        """Returns the variance for testing a difference. As in a sign-flip test, the spread is taken about zero."""
        return self.variance(growth) + self.mean**2 / self.labels / growth

    def p_value(self) -> float:
        return math.erfc(abs(self.mean) / math.sqrt(2 * self.null_variance()))


def estimate(predicted: Floats, labels: Floats, weights: Floats, low: Floats, high: Floats) -> Estimate:
    """Estimates the weighted mean of every case's label, from the labels of a random sample. The others are NaN.

    Each case's value lies between its `low` and `high`. Where those are equal, as for a failed answer, it is known.
    """
    weights, room = weights / _total(weights), high - low
    stake = weights * room
    is_open = stake > 0
    labelled = is_open & ~np.isnan(labels)
    scores, said = (np.clip((values - low) / np.where(is_open, room, 1), 0, 1) for values in (predicted, labels))

    fitted, of_labels, one_label = np.zeros(len(weights)), np.zeros(len(weights)), _total(stake)
    if labelled.any():
        every, sample = stake / _total(stake), stake[labelled] / _total(stake[labelled])
        centred, mean_said = scores - _total(sample * scores[labelled]), _total(sample * said[labelled])
        covariance = _total(sample * centred[labelled] * (said[labelled] - mean_said))
        slope = _slope(covariance, scores, every, int(labelled.sum()), int(is_open.sum()))
        fitted = mean_said + slope * centred
        of_labels[labelled] = _total(stake) * sample * (said - fitted)[labelled]
        one_label *= _total(sample**2)
        share = _total(every * fitted)
        fitted += min(max(share, 0.0), 1.0) - share  # a straight line may leave the scale, and a mean cannot
    values = low + room * fitted
    mean = _total(weights * values)
    one_case = _total(weights**2) * float(high.max() - low.min())
    return Estimate(mean, weights * (values - mean), of_labels, one_case, one_label, max(1, int(labelled.sum())))


def _slope(covariance: float, scores: Floats, weights: Floats, labelled: int, cases: int) -> float:
    """Returns how far to trust the scores. PPI++ keeps its λ, the slope times the unlabelled share, from 0 to 1."""
    spread = _total(weights * (scores - _total(weights * scores)) ** 2)
    if labelled == cases or spread < 1e-18:
        return 0.0
    return min(max(covariance / (spread * cases / (cases - 1)), 0.0), cases / (cases - labelled))
