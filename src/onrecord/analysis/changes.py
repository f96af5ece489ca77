"""Finds a change in a share or a mean score, by a sequential test that allows for being repeated for ever.

After each block, every edge in the history is tried as the start of a change, with a two-sample likelihood ratio, so
that the error of the reference counts. This scan verifies stored alerts, so its constants are part of the format.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from onrecord.analysis.histories import (
    BLOCK,
    History,
    Level,
    Observation,
    counted,
    extended,
    level,
    one_round_on,
    split,
)
from onrecord.domain.frozen import Frozen

__all__ = [
    "Detection",
    "History",
    "Level",
    "Observation",
    "Shift",
    "accepted",
    "counted",
    "detect",
    "extended",
    "last_level",
    "level",
    "rejected",
    "split",
    "watched",
]

Floats = NDArray[np.float64]

LEAST_REFERENCE = 40  # the first observations make up a shorter reference to this
THRESHOLD = 4.8  # the log likelihood ratio that one signal needs, before the allowances in `_threshold`
LEAST_KEYS = 4  # a smaller family counts as this many, so that a lone score is no readier to alert than a decision
HORIZON = 1000  # the test is keenest on a change that takes about this many observations to show
LEAST_SHIFT, AMPLE_SHIFT = 0.005, 0.03  # between these, a shift matters if it is half the way to 0 or 1
LEAST_SPREAD = 0.05  # or any odd value after a constant score would be a change
RARE = 0.01  # a rarer key counts as this common when blocks are compared, or one event would pass for a burst
PLAUSIBLE = 5.3  # a start this far below the best log likelihood bounds a 99% set (Siegmund, 1988)
ALSO_MOVED = 3.3  # the log likelihood ratio of a single test at 1%


class Shift(Frozen):
    key: str
    before: Level
    after: Level  # overstates the change, since an alarm comes when chance adds to it


class Detection(Frozen):
    history: History  # as it stood at the alarm
    families: int
    at: int
    since: int  # the likeliest first changed position, which lies between the next two
    earliest: int
    latest: int
    shifts: list[Shift]  # strongest first


def watched(history: History, observations: Iterable[Observation], families: int) -> tuple[History, Detection | None]:
    """Adds all the observations, and tests after each full block until the first alarm.

    `families` is the number of histories that share the monitor's allowance of false alarms.
    """
    remaining = iter(observations)
    while longer := one_round_on(history, remaining):
        history, start = longer
        ends = [end for end in range(start, len(history.blocks)) if history.blocks[end].count == BLOCK]
        for index in np.flatnonzero(_scan(history, ends, families).alarms.any(axis=(0, 2))):
            later = len(history.blocks) - 1 - ends[index]
            then = {"blocks": history.blocks[: ends[index] + 1], "unthinned": history.unthinned - later}
            if found := detect(history.model_copy(update=then), families):
                marks = (found.earliest, found.since, found.latest + 1, found.at + 1)
                return counted(history.model_copy(update={"marks": marks}), remaining), found
    return history, None


def detect(history: History, families: int) -> Detection | None:
    """The change that the history shows at its end, if any."""
    blocks, keys = history.blocks, history.keys
    scan = _scan(history, [len(blocks) - 1], families)
    if not scan.alarms.any():
        return None
    # Rounding makes ties, as between the two sides of a yes-or-no decision, fall the same way on every machine.
    ratio, strength = scan.ratio[:, 0].round(6), (scan.ratio / scan.dispersion)[:, 0].round(6)
    moved, dispersion = scan.moved[:, 0], scan.dispersion[:, 0]
    lead = int(np.where(scan.alarms[:, 0], strength, 0).max(axis=1).argmax())
    best = int(np.where(moved[lead], ratio[lead], 0).argmax())
    plausible = np.flatnonzero(ratio[lead] >= ratio[lead, best] - PLAUSIBLE * dispersion[lead, best])
    since = blocks[scan.starts[best]].first
    before, after = split(history, since)
    shifted = [
        key for key in range(len(keys)) if key == lead or (moved[key, best] and strength[key, best] >= ALSO_MOVED)
    ]
    return Detection(
        history=history,
        families=families,
        at=blocks[-1].last,
        since=since,
        earliest=blocks[scan.starts[plausible[0]] - 1].first,
        latest=blocks[scan.starts[plausible[-1]]].last,
        shifts=[
            Shift(key=keys[key], before=level(before, keys[key]), after=level(after, keys[key]))
            for key in sorted(shifted, key=lambda key: -strength[key, best])
        ],
    )


def last_level(history: History, families: int) -> History:
    """The reference at a monitor's start: all that was counted before it, or what came after the last change in that.

    A change may still be placed inside it, since a monitor is often started just after a release.
    """
    while earlier := detect(history, families):
        history = accepted(history, earlier)
    return history


def accepted(history: History, detection: Detection) -> History:
    """The reference once a change is accepted: what was counted after the latest plausible start."""
    return split(history, detection.latest + 1)[1]


def rejected(detection: Detection) -> History:
    """The reference once a change is rejected: what was counted before the earliest plausible start."""
    return split(detection.history, detection.earliest)[0]


@dataclass(frozen=True)
class _Scan:
    """Each array but `starts` is indexed by key, by the last block of a test, and by the first block of a change."""

    starts: NDArray[np.intp]
    ratio: Floats  # the log likelihood ratio, as if the values were independent and 0 or 1
    dispersion: Floats  # their variance as a multiple of what that assumes
    moved: NDArray[np.bool_]  # whether the shift is large enough to matter
    alarms: NDArray[np.bool_]


def _scan(history: History, ends: list[int], families: int) -> _Scan:
    blocks, keys = history.blocks, history.keys
    if not keys or not ends:
        nothing = np.zeros((0, 0, 0))
        return _Scan(np.zeros(0, np.intp), nothing, nothing, nothing > 0, nothing > 0)
    counts = np.array([block.count for block in blocks], dtype=float)
    totals = np.array([[block.totals.get(key, 0.0) for block in blocks] for key in keys])
    squares = np.array([[block.squares.get(key, 0.0) for block in blocks] for key in keys])
    starts = np.flatnonzero(counts.cumsum() - counts >= max(history.reference, LEAST_REFERENCE))

    def sides(values: Floats) -> tuple[Floats, Floats, Floats]:
        running = np.atleast_2d(values).cumsum(axis=1)
        before, whole = running[:, None, starts - 1], running[:, ends, None]
        return before, whole - before, whole

    (n0, n1, n), (t0, t1, t), (s0, s1, _) = sides(counts), sides(totals), sides(squares)
    possible, n1 = n1 > 0, np.maximum(n1, 1)
    fit0, fit1 = _fit(t0, n0), _fit(t1, n1)
    ratio = fit0 + fit1 - _fit(t, n)

    mean, spread = t0 / n0, np.maximum(_spread(s0, t0, n0), LEAST_SPREAD)
    within_blocks = spread * np.maximum(mean * (1 - mean), RARE)

    def excess(lumps: Floats, parts: Floats) -> Floats:
        """A burst or an odd day touches every key, but a rare key may not have met one yet, so all take the worst's."""
        freedom = np.maximum(sides(parts)[0] - 1, 1)
        return _excess(((sides(lumps)[0] - t0 * mean) / freedom / within_blocks).max(axis=0), freedom)

    lumpiness = [block.lumpiness for block in blocks]
    bursts = excess(
        np.array([[one.get(key, 0.0) for one in lumpiness] for key in keys]),
        np.array([block.parts for block in blocks], dtype=float),
    )
    odd_days = excess(totals * totals / counts, np.ones(len(blocks)))
    dispersion = np.maximum(spread, _spread(s1, t1, n1)) * np.maximum(bursts, odd_days)

    matters = np.clip(np.minimum(mean, 1 - mean) / 2, LEAST_SHIFT, AMPLE_SHIFT)
    moved = possible & (np.abs(t1 / n1 - mean) >= matters)
    signals = families * np.maximum((t > 0).sum(axis=0), LEAST_KEYS)
    return _Scan(starts, ratio, dispersion, moved, moved & (ratio >= dispersion * _threshold(signals, n, n1)))


def _excess(estimate: Floats, freedom: Floats) -> Floats:
    """How many times the variance of independent executions to allow for, given an estimate from a few blocks.

    Within two standard errors of 1, that is 1. Well beyond, the traffic is uneven for sure and the estimate may be too
    low, so it rises to two standard errors above the estimate.
    """
    errors = 2 * np.sqrt(2 / freedom)
    beyond = np.maximum(estimate - 1 - errors, 0)
    return np.asarray(np.maximum(np.minimum(1 + beyond + 2 * beyond**2, estimate * (1 + errors)), 1))


def _threshold(signals: Floats, count: Floats, changed: Floats) -> Floats:
    """Rises with the signals, the history and the brevity of a change, since each gives chance more tries.

    The tries grow in proportion to the history, so a factor above 1 on its logarithm keeps their sum finite.
    """
    age, brevity = np.maximum(count / (2 * HORIZON), 1), np.maximum(HORIZON / changed, 1)
    return np.asarray(THRESHOLD + np.log(signals) + 2 * np.log(age) + 3 * np.log(brevity))


def _fit(total: Floats, count: Floats) -> Floats:
    """The Bernoulli log likelihood of observations at their own mean."""
    mean = np.clip(total / count, 1e-15, 1 - 1e-15)
    return total * np.log(mean) + (count - total) * np.log(1 - mean)


def _spread(squares: Floats, total: Floats, count: Floats) -> Floats:
    """The variance of values as a share of the most that their mean allows, which values of 0 and 1 reach."""
    at_mean = total * total / count
    return (squares - at_mean) / np.maximum(total - at_mean, 1e-6)
