"""The state of monitors as JSON."""

import math
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.analysis.wording import counted
from onrecord.domain.assets import Asset
from onrecord.domain.ids import timestamp
from onrecord.domain.monitors import Alert, MonitorSettings
from onrecord.domain.views import View, dump_of, dumped
from onrecord.monitors.alerting import spent_lately
from onrecord.monitors.alerts import open_alerts
from onrecord.monitors.defining import live_monitors
from onrecord.monitors.views import AlertRow, alert_rows
from onrecord.monitors.watch import MOST_MODELS, Watch, watch_of
from onrecord.monitors.wording import STUCK_AT, limit_in_words
from onrecord.store.store import Store

_OVERDUE = timedelta(days=1, hours=2)  # so that a daily cron job is never overdue
_FEW = 1000  # executions, below which a modest change can go unnoticed


class MonitorView(TypedDict):
    name: str
    version: int
    asset_id: str
    workflow: str
    enabled: bool
    settings: Annotated[View, dump_of(MonitorSettings)]
    checked_at: str | None
    reference_size: Annotated[int, Field(description="The executions from before it started that it compares with.")]
    watched: Annotated[int, Field(description="The executions since it started.")]
    watching: list[str]
    spent_usd: Annotated[float, Field(description="In the last 30 days.")]
    last_study_id: str | None
    notes: Annotated[list[str], Field(description="What it cannot see.")]
    open_alerts: int


class Monitoring(TypedDict):
    monitors: list[MonitorView]
    alerts: Annotated[list[AlertRow], Field(description="The open ones, newest first.")]


def monitoring(store: Store) -> Monitoring:
    """Gives the state of each live monitor, and the alerts that are open."""
    alerts = open_alerts(store)
    return {
        "monitors": [_monitor_view(store, asset, settings, alerts) for asset, settings in live_monitors(store)],
        "alerts": alert_rows(store, alerts),
    }


def monitors_of(store: Store, workflow: str) -> list[MonitorView]:
    own = [(asset, settings) for asset, settings in live_monitors(store) if settings.workflow == workflow]
    alerts = open_alerts(store, workflow=workflow) if own else []
    return [_monitor_view(store, asset, settings, alerts) for asset, settings in own]


def _monitor_view(store: Store, asset: Asset, settings: MonitorSettings, alerts: list[Alert]) -> MonitorView:
    watch, now = watch_of(store, asset.name), datetime.now(UTC)
    watch = watch if watch and settings.enabled and watch.workflow == settings.workflow else None
    return {
        "name": asset.name,
        "version": asset.version,
        "asset_id": asset.id,
        "workflow": settings.workflow,
        "enabled": settings.enabled,
        "settings": dumped(settings),
        "checked_at": watch.checked_at if watch else None,
        "reference_size": watch.reference_size if watch else 0,
        "watched": watch.watched if watch else 0,
        "watching": _watching(settings, watch) if watch else [],
        "spent_usd": spent_lately(watch, now) if watch else 0.0,
        "last_study_id": watch.last_study_id if watch else None,
        "notes": _notes(watch, now) if watch else ["It has not run yet."] * settings.enabled,
        "open_alerts": sum(alert.monitor.name == asset.name for alert in alerts),
    }


def _watching(settings: MonitorSettings, watch: Watch) -> list[str]:
    named = [f"{family}s" for family, names in watch.names.items() if names.examples]
    scores = [one.metric.name for one in watch.families.values() if one.signal == "score" and one.metric]
    limits = [limit_in_words(metric, limit) for metric, limit in settings.limits.items()]
    others = (
        ["served model"] * bool(watch.served)
        + [f"silence after {_span(watch.gap_allowed)}"]
        + ["drift"] * bool(settings.drift)
    )
    return [*named, "failures", *dict.fromkeys(scores), *limits, *others]


def _span(seconds: float) -> str:
    hours = math.ceil(seconds / 3600)
    return counted(hours, "hour") if hours < 48 else counted(math.ceil(hours / 24), "day")


def _notes(watch: Watch, now: datetime) -> list[str]:
    notes = [STUCK_AT[work] for work in watch.stuck]
    if watch.checked_at and watch.checked_at < timestamp(now - _OVERDUE):
        notes.append("It has not run for over a day, so nothing since has been checked.")
    if not (known := watch.reference_size + watch.watched):
        notes.append("No execution of this workflow has been recorded. Check its name.")
    elif known < _FEW:
        notes.append(f"It knows only {known:,} of this workflow's executions so far, so it notices only large changes.")
    decisions = watch.names["decision"]
    if known and not decisions.seen:
        notes.append("The executions declare no decision, so none is watched.")
    elif 10 * decisions.unwatched > max(decisions.seen, 200):
        share = f"{decisions.unwatched / decisions.seen:.0%}"
        notes.append(
            f"{share} of the decisions are too varied to count. Declare a field with few values as the decision."
        )
    if watch.has_too_many_models:
        notes.append(f"It knows {MOST_MODELS} served models, which is the limit, so it notices no more.")
    if watch.backdated:
        notes.append(f"It left out {watch.backdated:,} that arrived long after later ones, as imported history does.")
    return notes
