"""Which cases people are asked about, and which of their labels make a random sample."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from onrecord.analysis.measurements import Mask
from onrecord.analysis.statistics import Floats, tidy
from onrecord.domain.leaderboards import Correction, CorrectionState

Cases = NDArray[np.intp]

FEWEST_UNFINISHED = 20  # the cases from which the labelled start of an unfinished sample counts
# Every look at the labels is another chance of a false `clear`, so all looks share the 5%.
LEVELS = (0.04, 0.005, 0.001)  # for the first samples, once each is labelled to its end
LAST_LEVEL = 0.0005  # for every other look


def random_order(seed: str, cases: int) -> Cases:
    """Returns cases in a random order. A sample's seed is its experiment's id, which is fixed before any answer."""
    noise = hashlib.shake_256(f"random order of {seed}".encode()).digest(8 * cases)
    return np.argsort(np.frombuffer(noise, "<u8"), kind="stable")


def first_cases(order: Cases, applies: Mask, count: int) -> Cases:
    """Returns a sample: the first cases of the order that its metric applies to."""
    return order[applies[order]][:count]


@dataclass(frozen=True)
class Labels:
    """One metric's labels. Arrays go by case, and mappings by candidate id."""

    metric: str
    order: Cases  # all of the experiment's
    applies: Mask
    sizes: list[int]  # of the samples that people have worked on, from the first to the last
    asked: Mapping[str, Mask]  # where there is an answer to label
    values: Mapping[str, Floats]  # NaN where nobody has

    def end_of(self, cases: int) -> int:
        """Returns how much of the order it takes to draw so many cases that the metric applies to."""
        return int(np.searchsorted(np.cumsum(self.applies[self.order]), cases, side="right"))

    def correction(self, max_missing: float) -> Correction:
        """Finds the longest start of the order in which no candidate lacks more than `max_missing` of its labels.

        The start of a random order is a random sample, so people may stop half-way. The rows that they chose to
        label are not, so a skipped one stays in the sample as unknown.
        """
        drawn = first_cases(self.order, self.applies, self.sizes[-1])
        given = np.array([~np.isnan(values[drawn]) for values in self.values.values()])
        lacking = np.array([self.asked[key][drawn] for key in self.values]) & ~given
        touched = given.sum(axis=0) > 0
        finished = _end_of(touched & ~lacking.any(axis=0))

        def over(cases: int, state: CorrectionState, level: float) -> Correction:
            return Correction(
                metric=self.metric,
                state=state,
                sampled=len(drawn),
                cases=cases,
                labels=int(given[:, :cases].sum()),
                skipped=int(lacking[:, :cases].sum()),
                level=level,
            )

        levels = dict(zip(self.sizes, LEVELS, strict=False))
        for cases in sorted({*self.sizes, *([finished] if finished >= FEWEST_UNFINISHED else [])}, reverse=True):
            if touched[:cases].any() and lacking[:, :cases].sum(axis=1).max() <= tidy(max_missing * cases):
                return over(min(cases, len(drawn)), "corrected", levels.get(cases, LAST_LEVEL))
        is_begun = touched.sum() < min(FEWEST_UNFINISHED, len(drawn) / 2)
        return over(_end_of(touched), "begun" if is_begun else "incomplete", LAST_LEVEL)


def _end_of(mask: Mask) -> int:
    """Returns the length of the shortest start that holds every true value."""
    return int(np.flatnonzero(mask).max(initial=-1)) + 1
