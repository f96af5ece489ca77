"""How long a workflow may be quiet before it has fallen silent, judged by the pauses that it has made before."""

from collections.abc import Sequence

from onrecord.domain.frozen import Frozen

HOUR, DAY, WEEK = 3600.0, 86400.0, 604800.0
LEAST_EXECUTIONS = 20
WEEKS_KEPT = 6  # of those with an execution, so that an outage is forgotten and a monthly run is not


class Pace(Frozen):
    count: int = 0
    last: float | None = None  # the latest start, in seconds since the epoch
    seen: float = 0  # the seconds that the executions span, without skipped gaps
    longest: tuple[tuple[int, float], ...] = ()  # a week's number, and the longest gap that ended in it


def paced(pace: Pace, times: Sequence[float]) -> Pace:
    """Adds the starts of executions. One that arrives late shortens no gap, which errs towards saying nothing."""
    last, seen, longest = pace.last, pace.seen, dict(pace.longest)
    for time in sorted(times):
        if last is None:
            last = time
        elif time > last:
            week = int(time // WEEK)
            longest[week] = max(longest.get(week, 0), time - last)
            last, seen = time, seen + (time - last)
    return Pace(count=pace.count + len(times), last=last, seen=seen, longest=tuple(longest.items())[-WEEKS_KEPT:])


def resumed(pace: Pace, time: float) -> Pace:
    """Skips the gap up to `time`, so that an outage is not learnt as a usual pause."""
    return pace if pace.last is None else pace.model_copy(update={"last": max(pace.last, time)})


def allowed_gap(pace: Pace) -> float | None:
    """The seconds of quiet after which the workflow has fallen silent, or None while too little is known.

    It is three times the longest recent gap, or twice and a day if that is less. Any part of the week that has not
    been seen yet is added, since it may be the weekend.
    """
    if pace.count < LEAST_EXECUTIONS or pace.seen < DAY:
        return None
    longest = max(gap for _, gap in pace.longest)
    return max(HOUR, 2 * longest + min(longest, DAY)) + max(WEEK - pace.seen, 0)
