"""Intervals and paired tests. Results depend on the data alone, so a verifier gets the same ones."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from onrecord.domain.leaderboards import Interval
from onrecord.domain.limits import MAX_CASES

Floats = NDArray[np.float64]

ALPHA = 0.05
Z = 1.959963984540054
Z_POWER = 0.8416212335729143  # 80%
_ENUMERATE_UP_TO = 16
_SAMPLE_UP_TO = 2000
_FLIPS = 9999


def tidy(value: float) -> float:
    """Drops the last digits, which depend on the order of summing, so that equal figures are equal."""
    return float(f"{value:.12g}") + 0.0


@dataclass(frozen=True)
class Sample:
    """The mean and spread of per-case values that lie between `low` and `high`."""

    size: float
    mean: float
    variance: float
    low: float
    high: float
    error: float = 0.0  # one standard deviation of a bias in the mean, which no number of cases removes

    @classmethod
    def of(cls, values: Floats, weights: Floats, low: float, high: float) -> "Sample":
        total = math.fsum(weights.tolist())
        mean = math.fsum((values * weights).tolist()) / total
        if abs(mean) < 1e-13 * (high - low):  # what is left when thirds cancel
            mean = 0.0
        variance = math.fsum((weights * (values - mean) ** 2).tolist()) / total
        return cls(total**2 / math.fsum((weights**2).tolist()), tidy(mean), variance, low, high)

    def interval(self, size: float | None = None) -> Interval:
        """Returns Agresti and Coull's 95% interval, for any bounded value.

        It adds about two imagined cases at each end of the range, so identical results never prove much.
        """
        size = size or self.size
        pad, padded = Z**2 / 2, size + Z**2
        centre = (size * self.mean + pad * (self.low + self.high)) / padded
        squares = size * (self.variance + (self.mean - centre) ** 2)
        squares += pad * ((self.low - centre) ** 2 + (self.high - centre) ** 2)
        half = math.hypot(Z * math.sqrt(squares) / padded, Z * self.error)
        return tidy(max(self.low, centre - half)), tidy(min(self.high, centre + half))

    def cases_until(self, settled: Callable[[Interval], bool]) -> int | None:
        """Returns how many cases like these it takes for the interval to settle a question."""
        few, many = math.ceil(self.size), MAX_CASES
        if not settled(self.interval(many)):
            return None
        while many - few > 1:
            middle = (few + many) // 2
            few, many = (few, middle) if settled(self.interval(middle)) else (middle, many)
        return many


def wilson(share: float, size: float) -> Interval:
    centre = (size * share + Z**2 / 2) / (size + Z**2)
    half = Z * math.sqrt(size * share * (1 - share) + Z**2 / 4) / (size + Z**2)
    return tidy(centre - half) if share > 0 else 0.0, tidy(centre + half) if share < 1 else 1.0


def mean_and_interval(values: Floats, weights: Floats, low: float, high: float) -> tuple[float, Interval]:
    sample = Sample.of(values, weights, low, high)
    if (low, high) == (0, 1) and np.all((values == 0) | (values == 1)):
        return sample.mean, wilson(sample.mean, sample.size)
    return sample.mean, sample.interval()


def sign_test(wins: int, losses: int) -> float:
    """Returns the exact two-sided p-value, which for 0/1 scores is McNemar's."""
    flips, fewer = wins + losses, min(wins, losses)
    log_term = math.lgamma(flips + 1) - math.lgamma(fewer + 1) - math.lgamma(flips - fewer + 1)
    term, tail = math.exp(log_term - flips * math.log(2)), 0.0
    for count in range(fewer, -1, -1):
        tail += term
        term *= count / (flips - count + 1)
    return min(1.0, float(f"{2 * tail:.9g}"))


def paired_p_value(differences: Floats) -> float:
    """Returns the p-value of the two-sided sign-flip test that the per-case differences are centred on zero."""
    differences = differences[np.abs(differences) > 1e-12]
    count = len(differences)
    if count == 0:
        return 1.0
    # Whole numbers add up the same in any order, on any processor.
    units = np.rint(differences / np.abs(differences).max() * 2**36)
    if np.ptp(np.abs(units)) <= 1:
        return sign_test(int((units > 0).sum()), int((units < 0).sum()))
    if count > _SAMPLE_UP_TO:
        return tidy(math.erfc(abs(math.fsum(units)) / math.sqrt(2 * math.fsum(units**2))))
    observed = abs(units.sum()) - count  # rounding must not break a tie
    if count <= _ENUMERATE_UP_TO:
        patterns = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
        return float(np.mean(np.abs(2 * (patterns @ units) - units.sum()) >= observed))
    width = (count + 7) // 8
    noise = np.frombuffer(hashlib.shake_256(b"onrecord sign flips").digest(_FLIPS * width), np.uint8)
    extreme = 0
    for block in np.array_split(noise.reshape(_FLIPS, width), 20):
        sums = np.unpackbits(block, axis=1, count=count) @ units
        extreme += int((np.abs(2 * sums - units.sum()) >= observed).sum())
    return (extreme + 1) / (_FLIPS + 1)


def cases_to_detect(differences: Floats, error: float = 0.0) -> int | None:
    """Estimates how many cases find a true difference of the observed size four times in five.

    No number of cases does if a bias with the standard deviation `error` could explain the difference.
    """
    mean = math.fsum(differences) / max(1, len(differences))
    if abs(mean) < max(1e-12, Z * error * (1 + 1e-9)):
        return None
    beyond_error = math.sqrt(mean**2 - (Z * error) ** 2)
    return cases_to_see(beyond_error, math.fsum(differences**2) / len(differences), len(differences) + 1)


def cases_to_see(gap: float, mean_square: float, at_least: int = 1) -> int:
    """Estimates how many cases show a gap four times in five, given the mean square of their differences."""
    needed = max((Z + Z_POWER) ** 2 * mean_square / gap**2, at_least)
    step = 10 ** max(0, int(math.log10(needed)) - 1)  # two digits: it is an estimate
    return int(math.ceil(needed / step) * step)


def holm(p_values: list[float]) -> list[float]:
    """Adjusts p-values so that the whole family errs at most as often as one test."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = min(1.0, max(floor, p_values[index] * (len(p_values) - rank)))
    return adjusted
