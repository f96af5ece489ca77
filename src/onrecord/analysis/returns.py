"""Finds that a signal has gone back to its old level, as it does when an outage ends or a version is taken back.

The test for a change needs a long reference, so it cannot see the end of a change that was brief.
"""

import math
from collections.abc import Iterable

from onrecord.analysis.histories import History, Level, Observation, counted
from onrecord.domain.frozen import Frozen

_THRESHOLD = 8.0  # a log likelihood ratio
_APART = 5.0  # the same, to tell a level from a known one
_NEAR = 0.25  # the share of the change that may be left
_LEAST_COUNT = 40  # of the observations since the return
_TINY = 1e-12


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

    def after(self, observations: Iterable[Observation]) -> "Excursion":
        return self.model_copy(update={"since_alarm": counted(self.since_alarm, observations)})

    def share_left(self, changed: float, now: float) -> float:
        """Gives how much of the way from the old mean to a changed one remains. It is negative beyond the old mean."""
        return (now - self.old_mean) / (changed - self.old_mean) if changed != self.old_mean else math.inf

    def may_be_back_at(self, level: Level) -> bool:
        """Tells whether a level cannot yet be told from the old one."""
        return _fit(level) - _fit(level, self.old_mean) <= _APART


def return_in(excursion: Excursion) -> Return | None:
    """Gives the likeliest point from which the signal is at its old level or beyond, if the evidence is strong."""
    blocks, changed = excursion.since_alarm.blocks, excursion.changed
    totals = [block.totals.get(excursion.key, 0.0) for block in blocks]
    count, total = changed.count, changed.mean * changed.count
    whole_count, whole_total = count + excursion.since_alarm.count, math.fsum([total, *totals])
    best, found = _THRESHOLD, None
    for block, its_total in zip(blocks, totals, strict=True):
        before = Level(count=count, mean=total / count)
        after = Level(count=whole_count - count, mean=max(0.0, whole_total - total) / (whole_count - count))
        ratio = _fit(before) + _fit(after) - _fit(Level(count=whole_count, mean=whole_total / whole_count))
        had_moved = excursion.share_left(changed.mean, before.mean) > 0
        is_back = had_moved and excursion.share_left(before.mean, after.mean) <= _NEAR
        is_past_halfway = round(_fit(after) - _fit(after, (before.mean + excursion.old_mean) / 2), 6) > _APART
        if is_back and is_past_halfway and after.count >= _LEAST_COUNT and round(ratio, 6) > best:
            best, found = round(ratio, 6), Return(since=block.first, before=before, after=after)
        count, total = count + block.count, total + its_total
    return found


def restored(reference: History, excursion: Excursion, back: Return) -> History:
    """Gives the old reference, and what was counted after the block in which the signal came back."""
    calm = [block for block in excursion.since_alarm.blocks if block.first > back.since]
    return History(blocks=(*reference.blocks, *calm), reference=reference.count)


def _fit(level: Level, mean: float | None = None) -> float:
    """Gives the log likelihood of values from 0 to 1 at a mean, or their own, if they vary as much as they can."""
    mean = level.mean if mean is None else mean
    shares = ((level.mean, mean), (1 - level.mean, 1 - mean))
    return level.count * sum(share * math.log(max(chance, _TINY)) for share, chance in shares)
