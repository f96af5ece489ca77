"""A CUSUM test for the share of executions that break a limit on latency or cost."""

import math

from onrecord.analysis.histories import Level
from onrecord.domain.frozen import Frozen

TOLERATED_SHARE = 0.05  # so a limit is on the 95th percentile
_ODDS_RATIO = 3.0  # of the rise that the test is quickest to find
_THRESHOLD = math.log(1e7)  # at exactly the tolerated share, false alarms are over ten million executions apart
_ENDED = 8.0  # how far the evidence must fall from its peak for the breaches to be over
_LATELY = 20  # executions after the peak that are enough to give the present share


class Stretch(Frozen):
    since: int = 0  # the position of its first execution
    count: int = 0
    broken: int = 0

    @property
    def level(self) -> Level:
        return Level(count=self.count, mean=self.broken / max(self.count, 1))

    def followed_by(self, other: "Stretch") -> "Stretch":
        since = self.since if self.count else other.since
        return Stretch(since=since, count=self.count + other.count, broken=self.broken + other.broken)


class Breaches(Frozen):
    """The executions since the evidence for too many breaches was last at zero: up to its peak, and after that."""

    tolerated: float = TOLERATED_SHARE
    rise: Stretch = Stretch()
    fall: Stretch = Stretch()

    @property
    def are_too_many(self) -> bool:
        return self._evidence(self.rise) >= _THRESHOLD

    @property
    def have_ended(self) -> bool:
        return self.are_too_many and self._evidence(self.fall) <= -_ENDED

    @property
    def present_share(self) -> float:
        return (self.fall if self.fall.count >= _LATELY else self.rise.followed_by(self.fall)).level.mean

    def after(self, position: int, is_broken: bool) -> "Breaches":
        fall = self.fall.followed_by(Stretch(since=position, count=1, broken=is_broken))
        whole = self.rise.followed_by(fall)
        if self._evidence(fall) > 0:
            return Breaches(tolerated=self.tolerated, rise=whole)
        if self._evidence(whole) <= 0:
            return Breaches(tolerated=self.tolerated)
        return Breaches(tolerated=self.tolerated, rise=self.rise, fall=fall)

    def _evidence(self, stretch: Stretch) -> float:
        """Gives the log-likelihood ratio of a risen share against the tolerated one."""
        return stretch.broken * math.log(_ODDS_RATIO) - stretch.count * math.log1p(self.tolerated * (_ODDS_RATIO - 1))
