"""When a candidate has lost, by a test that stays valid however often one looks.

A gambler bets on each case that the best other candidate so far will do better than this one. If this one is at least
as good as every other, the game is at best fair, and by Ville's inequality the stake grows twentyfold, at any time, in
at most one run of twenty. One over the gambler's wealth is therefore a p-value. The rival is picked before each case,
so no correction is due for the number of candidates. See Waudby-Smith and Ramdas, "Estimating means of bounded random
variables by betting" (2024).
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from onrecord.analysis.measurements import Measurements
from onrecord.analysis.measures import Measure, Missing, Paired
from onrecord.analysis.statistics import ALPHA, Floats, Z, tidy
from onrecord.domain.leaderboards import Interval

FIRST_LOOK = 20
# Naming a winner is a two-sided 5% in all: half for stopping the last rival, and half for the test after the last case.
STOP_LEVEL, LAST_STOP_LEVEL, END_LEVEL = ALPHA, ALPHA / 4, ALPHA / 2


def looks(cases: int) -> Iterator[int]:
    """Yields the numbers of cases after which the candidates are tested: every ten, and later every 5%."""
    look = FIRST_LOOK
    while look < cases:
        yield look
        look += max(10, look // 200 * 10)


def _p_value(returns: Floats, horizon: int) -> float:
    """Tests that these returns, none below -1, are at most 0 on average. `horizon` is how many there could be."""
    stakes = [0.8]
    while stakes[-1] / 2 >= 4 / math.sqrt(horizon):  # a smaller share of the wealth could not win enough in time
        stakes.append(stakes[-1] / 2)
    logs = [float(np.log1p(stake * returns).sum()) for stake in stakes]
    wealth = math.fsum(math.exp(min(log, 500)) for log in logs) / len(stakes)
    return float(f"{1 / max(wealth, 1):.4g}")


def _in_order(measure: Measure, measured: Measurements, missing: Missing, cases: int) -> tuple[Floats, Floats]:
    """Returns its first cases' values from 0 to 1, higher being better and NaN unknown, and their weights up to 1."""
    found, order = measure.by_case(measured, missing), measured.ran(cases)
    scaled = (found.values[order] - measure.low) / (measure.high - measure.low)
    values, weights = np.full(cases, np.nan), np.zeros(cases)
    values[: len(order)] = np.clip(scaled if measure.direction == "higher" else 1 - scaled, 0, 1)
    weights[: len(order)] = found.weights[order] / max(found.weights.max(), 1e-300)
    return values, weights


def _at_least(values: Floats, weights: Floats, horizon: int) -> float:
    """Returns the lower end of a 95% interval for the mean of values from 0 to 1."""
    refuted, possible = 0.0, 1.0
    for _ in range(14):
        mean = (refuted + possible) / 2
        is_refuted = _p_value(weights * (values / mean - 1), horizon) <= ALPHA / 2
        refuted, possible = (mean, possible) if is_refuted else (refuted, mean)
    return refuted


def p_value_at_any_time(differences: Floats, horizon: int) -> float:
    """Returns a two-sided p-value for differences from -1 to 1, which holds although they decided when to stop."""
    return min(1.0, 2 * min(_p_value(side, horizon) for side in (differences, -differences)))


def lead_at_any_time(paired: Paired, horizon: int) -> tuple[float, Interval]:
    """Returns a lead's p-value and 95% interval, which hold although the scores decided how many cases were run."""
    shares, weights = np.clip(paired.differences / paired.span, -1, 1), paired.weights / paired.weights.max()
    low, high = (paired.span * (2 * _at_least((1 + side) / 2, weights, horizon) - 1) for side in (shares, -shares))
    return p_value_at_any_time(weights * shares, horizon), (tidy(low), tidy(-high))


def interval_at_any_time(measure: Measure, measured: Measurements) -> Interval:
    """Returns a 95% interval that holds although the scores themselves decided how many cases were run."""
    values, weights = _in_order(measure, measured, "worst", len(measured.ran()))
    values, weights = values[~np.isnan(values)], weights[~np.isnan(values)]

    better, worse = (_at_least(side, weights, len(measured.failed)) for side in (values, 1 - values))
    from_low, from_high = (better, worse) if measure.direction == "higher" else (worse, better)
    span = measure.high - measure.low
    return tidy(measure.low + from_low * span), tidy(measure.high - from_high * span)


@dataclass(frozen=True)
class Defeat:
    """The evidence that a candidate is not the best."""

    p_value: float
    against: str | None  # who led the others at the last case


class Race:
    """The candidates over the first cases of their order. One that was stopped is a rival only until then."""

    def __init__(self, measure: Measure, rivals: Sequence[Measurements], cases: int) -> None:
        self._measure, self._cases, self._names = measure, cases, [one.name for one in rivals]
        self._values = np.full((len(rivals) + 2, cases), np.nan)  # two rows of nobody, so that there is a runner-up
        for row, rival in enumerate(rivals):
            self._values[row] = _in_order(measure, rival, "worst", cases)[0]
        known = np.nan_to_num(self._values)
        so_far = np.hstack([np.zeros((len(known), 1)), np.cumsum(known, axis=1)[:, :-1]])
        self._ahead = np.argsort(np.where(np.isnan(self._values), np.inf, -so_far), axis=0, kind="stable")[:2]

    @classmethod
    def among(
        cls, measure: Measure, some: Sequence[Measurements], cases: int, versions: Mapping[str, str], max_missing: float
    ) -> Self:
        """Takes as rivals those that are eligible so far, since a candidate must not lose to one that cannot win."""
        rivals = [one for one in some if not one.subset(one.ran(cases)).too_incomplete(versions, max_missing)]
        return cls(measure, rivals, cases)

    def defeat_of(self, measured: Measurements) -> Defeat:
        """Tests a candidate. Its own unscored cases are left out, and a rival's count at the worst value."""
        own, weights = _in_order(self._measure, measured, "omit", self._cases)
        row = self._names.index(measured.name) if measured.name in self._names else -1
        rival = np.where(self._ahead[0] == row, self._ahead[1], self._ahead[0])
        margin = Z * self._measure.greatest_scorer_error(measured) / (self._measure.high - self._measure.low)
        leads = self._values[rival, np.arange(self._cases)] - own
        returns = np.nan_to_num(weights * (leads - margin) / (1 + margin))
        met = rival[~np.isnan(leads)]
        return Defeat(_p_value(returns, len(measured.failed)), self._names[met[-1]] if len(met) else None)


def to_stop(race: Race, running: Sequence[Measurements]) -> dict[str, Literal["lost", "left"]]:
    """Says which of the running candidates have lost, and names the one that is left if all the others have."""
    p_values = {one.name: race.defeat_of(one).p_value for one in running}
    lost = sorted((name for name in p_values if p_values[name] <= STOP_LEVEL), key=p_values.__getitem__)
    lost = lost[: len(running) - 1]
    if not lost or len(lost) < len(running) - 1:
        return dict.fromkeys(lost, "lost")
    if p_values[lost[-1]] > LAST_STOP_LEVEL:
        return dict.fromkeys(lost[:-1], "lost")
    return {name: "lost" if name in lost else "left" for name in p_values}
