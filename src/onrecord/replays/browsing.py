"""The list of replays, how far a drift study has come, and its observations over time. No verdict rests on these."""

from collections import defaultdict
from datetime import datetime
from statistics import fmean

from sqlalchemy import func, select

from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.filters import Filters
from onrecord.domain.ids import timestamp
from onrecord.domain.replays import ACTIONS, DECISION, DriftStudy, Replay
from onrecord.domain.views import View
from onrecord.executions.views import configuration_view, execution_rows
from onrecord.experiments.leaderboard_views import reviews_of
from onrecord.replays.kinds import REPLAY
from onrecord.replays.studies import count_matching, studied
from onrecord.replays.views import replay_rows
from onrecord.store.paging import before, paged
from onrecord.store.store import Store
from onrecord.store.tables import TABLES

_MOST_PERIODS, _SOURCES_IN_A_PERIOD = 12, 5


def replays_page(store: Store, /, study: str | None, cursor: str | None, limit: int, **filters: str) -> View:
    """Lists a study's replays, or else those that people asked for one by one, with their sign-offs and versions."""
    columns = TABLES[Replay].c
    whose = columns.study_id == store.get(DriftStudy, study).id if study else columns.study_id.is_(None)

    def rows(replays: list[Replay]) -> list[View]:
        sources = [store.get(WorkflowExecution, one.source_execution_id) for one in replays]
        setups = {key: configuration_view(store.get(Setup, key)) for key in {one.setup_id for one in sources}}
        return [
            {
                **row,
                "source": source,
                "configuration": setups[source["setup_id"]],
                "reviews": reviews_of(store, row["id"]),
            }
            for row, source in zip(replay_rows(store, replays), execution_rows(store, sources), strict=True)
        ]

    return paged(REPLAY.find(store, Filters(**filters), whose, *before(columns.id, cursor)), columns.id, limit, rows)


def cohort_size(store: Store, /, **filters: str) -> int:
    return count_matching(store, Filters(**filters))


def study_size(store: Store, /, **filters: str) -> int:
    return studied(store, Filters(**filters))[1]


def replays_done(store: Store, study_id: str) -> int:
    """Counts the replays that came to an end by themselves."""
    replays, study = TABLES[Replay], store.get(DriftStudy, study_id)
    if study.status == "CANCELLED":
        ended = store.find(Replay, study_id=study_id, sealed=True)
        return sum((one.finished_at or "") <= (study.finished_at or "") for one in ended)
    query = select(func.count()).where(*store.where(replays, study_id=study_id, sealed=True))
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
