"""Finds that a signal has gone back to its old level, as it does when an outage ends or a version is taken back.

The test for a change needs a long reference, so it cannot see the end of a change that was brief.
"""

import math

from onrecord.analysis.histories import History, Level
from onrecord.domain.frozen import Frozen

_THRESHOLD = 8.0  # a log likelihood ratio
_NEAR = 0.25  # the share of the change that may be left
_LEAST_COUNT = 40  # of the observations since the return


class Return(Frozen):
    since: int  # the position from which the signal is back
    before: Level
    after: Level


class Excursion(Frozen):
    """A change as it stood at its alarm, and what has been counted since."""

    key: str
    old_mean: float
    changed: Level
    since_alarm: History


def return_in(excursion: Excursion) -> Return | None:
    """Gives the likeliest point from which the signal has been near its old level, if the evidence is strong."""
    blocks, changed = excursion.since_alarm.blocks, excursion.changed
    totals = [block.totals.get(excursion.key, 0.0) for block in blocks]
    count, total = changed.count, changed.mean * changed.count
    whole_count, whole_total = count + excursion.since_alarm.count, math.fsum([total, *totals])
    best, found = _THRESHOLD, None
    for block, its_total in zip(blocks, totals, strict=True):
        before = Level(count=count, mean=total / count)
        after = Level(count=whole_count - count, mean=max(0.0, whole_total - total) / (whole_count - count))
        ratio = _fit(before) + _fit(after) - _fit(Level(count=whole_count, mean=whole_total / whole_count))
        is_near = abs(after.mean - excursion.old_mean) <= _NEAR * abs(before.mean - excursion.old_mean)
        if is_near and after.count >= _LEAST_COUNT and round(ratio, 6) > best:
            best, found = round(ratio, 6), Return(since=block.first, before=before, after=after)
        count, total = count + block.count, total + its_total
    return found


def _fit(level: Level) -> float:
    """Gives the log likelihood of values from 0 to 1 at their own mean, taking them to vary as much as they can."""
    return level.count * sum(share * math.log(share) for share in (level.mean, 1 - level.mean) if share > 0)
