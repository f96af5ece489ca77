"""A CUSUM test for the share of executions that break a limit on latency or cost."""

import math

from onrecord.domain.frozen import Frozen

TOLERATED_SHARE = 0.05  # so a limit is on the 95th percentile
_ODDS_RATIO = 3.0  # of the rise that the test is quickest to find
_THRESHOLD = math.log(1e7)  # at exactly the tolerated share, false alarms are over ten million executions apart


class Breaches(Frozen):
    """Counts the executions since the evidence for too many breaches was last at zero."""

    tolerated: float = TOLERATED_SHARE
    since: int = 0  # the position of the first
    count: int = 0
    broken: int = 0

    @property
    def evidence(self) -> float:
        """Gives the log-likelihood ratio of a risen share against the tolerated one."""
        return self.broken * math.log(_ODDS_RATIO) - self.count * math.log1p(self.tolerated * (_ODDS_RATIO - 1))

    @property
    def are_too_many(self) -> bool:
        return self.evidence >= _THRESHOLD

    def after(self, position: int, is_broken: bool) -> "Breaches":
        since = self.since if self.count else position
        more = Breaches(tolerated=self.tolerated, since=since, count=self.count + 1, broken=self.broken + is_broken)
        return more if more.evidence > 0 else Breaches(tolerated=self.tolerated)
