"""What Studio's pages ask about alerts and monitors, beyond their views."""

from collections.abc import Iterator
from itertools import islice

from sqlalchemy import func, select

from onrecord.domain.monitors import Alert, MonitorSettings
from onrecord.domain.views import View
from onrecord.monitors.alerts import IS_REVIEWED
from onrecord.monitors.defining import live_monitors
from onrecord.monitors.views import AlertRow, alert_rows
from onrecord.monitors.watch import watch_of
from onrecord.store.store import Store
from onrecord.store.tables import TABLES

_alerts = TABLES[Alert]
_MOST_MARKED = 20


def monitored(store: Store) -> set[str]:
    """Gives the workflows that a monitor watches."""
    return {settings.workflow for _, settings in live_monitors(store) if settings.enabled}


def last_checks(store: Store) -> Iterator[tuple[str, str, str | None]]:
    """Gives the name, the workflow and the last check of each monitor that is switched on."""
    for asset, settings in live_monitors(store):
        if settings.enabled:
            watch = watch_of(store, asset.name)
            yield asset.name, settings.workflow, watch.checked_at if watch else None


def open_alert_counts(store: Store) -> dict[str, int]:
    """Counts the open alerts of each workflow that has any."""
    query = select(_alerts.c.workflow, func.count()).where(*store.where(_alerts), ~IS_REVIEWED)
    return {row[0]: row[1] for row in store.rows(query.group_by(_alerts.c.workflow))}


def newest_open_alerts(store: Store, /, most: int, **equal: str) -> View:
    """Gives a few open alerts as `items`, and whether there are `more`."""
    found = list(islice(store.find(Alert, ~IS_REVIEWED, newest_first=True, **equal), most + 1))
    return {"items": alert_rows(store, found[:most]), "more": len(found) > most}


def alerts_between(store: Store, workflow: str, since: str, until: str) -> list[AlertRow]:
    """Gives the latest alerts that were raised in a period, whatever became of them."""
    found = store.find(Alert, _alerts.c.created_at.between(since, until), newest_first=True, workflow=workflow)
    return alert_rows(store, list(islice(found, _MOST_MARKED)))


def as_written(settings: View) -> View:
    """Gives a monitor's stored settings as a person writes them, from which the same version would be made."""
    stored = MonitorSettings.model_validate(settings)
    drift = stored.drift and {"every": f"{stored.drift.every_hours}h", "executions": stored.drift.executions}
    bounds = {name: ("<=" if one.inclusive else "<", _plain(one.bound)) for name, one in stored.limits.items()}
    return settings | {
        "evaluators": [str(pin) for pin in stored.evaluators],
        "limits": {name: " ".join(bound) for name, bound in bounds.items()},
        "drift": drift,
    }


def _plain(number: float) -> str:
    return f"{number:.12f}".rstrip("0").removesuffix(".")
