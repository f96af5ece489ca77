"""How far a drift study has come, and its observations over time for a plot. The verdict rests on neither."""

from collections import defaultdict
from datetime import datetime
from statistics import fmean

from sqlalchemy import func, select

from onrecord.domain.ids import timestamp
from onrecord.domain.replays import ACTIONS, DECISION, Replay
from onrecord.domain.views import View
from onrecord.store.store import Store
from onrecord.store.tables import TABLES

_MOST_PERIODS, _SOURCES_IN_A_PERIOD = 12, 5


def replays_done(store: Store, study_id: str) -> int:
    query = select(func.count()).where(*store.where(TABLES[Replay], study_id=study_id, sealed=True))
    return int(store.rows(query)[0][0])


def series_of(store: Store, study_id: str) -> list[View]:
    """Gives each metric's mean in the record and in the replays, in periods of equal length.

    For the decision and the actions, `now` is the share of replays that differ from the record, and there is no `then`.
    """
    metrics = store.value(study_id, "metrics") or {}
    found: dict[str, list[tuple[datetime, float | None, float]]] = defaultdict(list)
    for one in store.value(study_id, "observations") or []:
        moment = datetime.fromisoformat(one["started_at"])
        for name, numbers in {DECISION: one["decisions"], ACTIONS: one.get("actions")}.items():
            if numbers:
                found[name].append((moment, None, fmean(number != numbers[0] for number in numbers[1:])))
        for key, (then, *now) in one["scores"].items():
            if metrics[key]["name"] != DECISION:
                found[key].append((moment, then, fmean(now)))
    known = metrics | {name: {"name": name, "low": 0.0, "high": 1.0} for name in (DECISION, ACTIONS)}
    return [known[key] | {"points": _by_period(points)} for key, points in found.items()]


def _by_period(points: list[tuple[datetime, float | None, float]]) -> list[View]:
    first, last = min(point[0] for point in points), max(point[0] for point in points)
    count = max(1, min(_MOST_PERIODS, len(points) // _SOURCES_IN_A_PERIOD))
    periods = defaultdict(list)
    for point in points:
        periods[min(count - 1, int((point[0] - first) / (last - first) * count)) if last > first else 0].append(point)
    return [
        {
            "from": timestamp(min(moment for moment, _, _ in some)),
            "to": timestamp(max(moment for moment, _, _ in some)),
            "count": len(some),
            "then": None if some[0][1] is None else fmean(then or 0.0 for _, then, _ in some),
            "now": fmean(now for _, _, now in some),
        }
        for _, some in sorted(periods.items())
    ]
