"""Alerts and monitors as JSON."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.analysis.changes import level
from onrecord.assets.going_live import registrations_of
from onrecord.channels.notifying import deliveries_of
from onrecord.channels.views import NotificationView
from onrecord.domain.assets import Asset, Pin
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.ids import timestamp
from onrecord.domain.monitors import Alert, AlertKind, AlertUpdate, Cause, CauseKind, Finding, MonitorSettings, Signal
from onrecord.domain.replays import Review
from onrecord.domain.values import as_text
from onrecord.domain.views import PinView, RecordView, View, copied, dump_of, dumped
from onrecord.experiments.leaderboard_views import Reviews, reviews_of
from onrecord.monitors.affected import affected_by, end_of
from onrecord.monitors.alerting import EXECUTIONS_KEPT, spent_lately
from onrecord.monitors.alerts import Status, WholeAlert, open_alerts, status_of
from onrecord.monitors.defining import live_monitors
from onrecord.monitors.naming import name_at
from onrecord.monitors.readings import position_of
from onrecord.monitors.watch import MOST_MODELS, Raised, Watch, watch_of
from onrecord.monitors.wording import cause_in_words, finding_in_words, level_since, limit_in_words
from onrecord.store.ledger_order import latest
from onrecord.store.store import Store, batches

_OVERDUE = timedelta(days=1, hours=2)  # so that a daily cron job is never overdue
_ENOUGH = 50  # executions after an alarm, before their level is given
_FEW = 1000  # executions, below which a modest change can go unnoticed


class _MoveFields(TypedDict):
    before: float
    before_count: int
    after: float
    after_count: int


class MoveView(_MoveFields):
    name: Annotated[str | None, Field(description="The decision or action, unless it has been erased.")]


class _FindingFields(TypedDict):
    signal: Signal
    name: str
    since: Annotated[str, Field(description="When it most likely began.")]
    is_return: bool
    study_id: str | None


class LevelView(TypedDict):
    count: int
    mean: float


class FindingView(_FindingFields):
    text: str
    since_alert: Annotated[
        LevelView | None,
        Field(description="Of the first move, while the alert is open. Unlike `after`, it is unbiased."),
    ]
    moves: list[MoveView]
    filters: Annotated[dict[str, str], Field(description="Those of `list executions` that come nearest to it.")]


class VersionView(PinView):
    made_live_by: str | None
    made_live_at: str | None


class CauseView(TypedDict):
    kind: CauseKind
    text: str
    versions: list[VersionView]
    served_models: list[str]
    study_id: str | None


class AffectedView(TypedDict):
    execution_id: str
    started_at: str
    subjects: list[str]
    decision: str | None


class _AlertFields(RecordView):
    workflow: str


class AlertRow(_AlertFields):
    monitor: PinView
    kind: AlertKind
    status: Status
    summary: str
    cause: CauseView | None


class AlertView(AlertRow):
    findings: list[FindingView]
    problem: Annotated[str | None, Field(description="Why the monitor is stuck.")]
    affected: Annotated[list[AffectedView], Field(description="The first that show it. A .csv report has them all.")]
    notifications: list[NotificationView]
    reviews: Reviews


class _UpdateFields(RecordView):
    alert_id: str


class UpdateView(_UpdateFields):
    findings: list[FindingView]
    cause: CauseView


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


def alert_rows(store: Store, alerts: list[Alert]) -> list[AlertRow]:
    return [_row(store, WholeAlert.of(store, alert), _raised(store, alert)) for alert in alerts]


def _row(store: Store, whole: WholeAlert, raised: Raised | None) -> AlertRow:
    alert = whole.alert
    lead = next((one for one in whole.findings if one.signal == "decision"), whole.findings[0])
    returns = [one for one in whole.findings if one.is_return and (one.signal, one.name) == (lead.signal, lead.name)]
    return {
        **copied(alert, _AlertFields),
        "monitor": copied(alert.monitor, PinView),
        "kind": whole.kind,
        "status": status_of(store, alert.id),
        "summary": " ".join(_finding_view(store, alert.workflow, one, raised)["text"] for one in [lead, *returns[-1:]]),
        "cause": _cause_view(store, whole.cause, alert) if whole.cause else None,
    }


def alert_view(store: Store, alert: Alert) -> AlertView:
    whole, raised = WholeAlert.of(store, alert), _raised(store, alert)
    ids = list(dict.fromkeys(key for finding in whole.findings for key in finding.execution_ids))
    return {
        **_row(store, whole, raised),
        "findings": [_finding_view(store, alert.workflow, one, raised) for one in whole.findings],
        "problem": store.value(alert.id, "problem"),
        "affected": list(_affected_views(store, ids[:EXECUTIONS_KEPT])),
        "notifications": deliveries_of(store, alert.id),
        "reviews": reviews_of(store, alert.id),
    }


def update_view(store: Store, update: AlertUpdate) -> UpdateView:
    alert = store.get(Alert, update.alert_id)
    return {
        **copied(update, _UpdateFields),
        "findings": [_finding_view(store, alert.workflow, one) for one in update.findings],
        "cause": _cause_view(store, update.cause, alert),
    }


def all_affected(store: Store, alert: Alert) -> Iterator[AffectedView]:
    """Gives every execution that shows one of an alert's findings, until it moved back or was reviewed."""
    whole, review = WholeAlert.of(store, alert), latest(store, Review, target_id=alert.id)
    findings = whole.findings
    end = position_of(store, review.id) if review else store.ledger_size()
    ids: set[str] = set()
    for finding in findings:
        ids.update(affected_by(store, alert.workflow, finding, whole.cause, end_of(finding, findings, end)))
    return _affected_views(store, sorted(ids))


def _affected_views(store: Store, ids: list[str]) -> Iterator[AffectedView]:
    for page in batches(ids):
        summaries = store.contents(page, ["summary"])
        for execution in store.find(WorkflowExecution, id=page):
            summary = summaries[execution.id][-1].value or {}
            decision = None if summary.get("decision") is None else as_text(summary["decision"])
            yield {
                "execution_id": execution.id,
                "started_at": execution.started_at,
                "subjects": summary.get("subjects", []),
                "decision": decision,
            }


def _level_since(raised: Raised | None, finding: Finding) -> LevelView | None:
    """Gives the level of what moved most in the executions that came after the alarm, once there are enough."""
    for departure in raised.departures.values() if raised else ():
        excursion, (low, high) = departure.excursion, finding.scale
        if excursion and departure.finding == finding.identity:
            later = level(excursion.since_alarm, excursion.key)
            return {"count": later.count, "mean": low + later.mean * (high - low)} if later.count >= _ENOUGH else None
    return None


def _raised(store: Store, alert: Alert) -> Raised | None:
    watch = watch_of(store, alert.monitor.name) if status_of(store, alert.id) == "open" else None
    return watch.open.get(alert.id) if watch else None


def _finding_view(store: Store, workflow: str, finding: Finding, raised: Raised | None = None) -> FindingView:
    since_alert = _level_since(raised, finding)
    names = [finding.named and name_at(store, finding.named, move.examples) for move in finding.moves]
    return {
        **copied(finding, _FindingFields),
        "text": finding_in_words(finding, names) + (f" {level_since(finding, **since_alert)}" if since_alert else ""),
        "since_alert": since_alert,
        "moves": [{**copied(move, _MoveFields), "name": name} for move, name in zip(finding.moves, names, strict=True)],
        "filters": _filters(workflow, finding, names),
    }


def _filters(workflow: str, finding: Finding, names: list[str | None]) -> dict[str, str]:
    filters = {"workflow": workflow, "origin": "production"}
    if finding.kind != "change" or finding.signal == "drift":
        return filters
    filters["since"] = finding.since
    move = next(iter(finding.moves), None)
    if finding.signal == "served_model":
        filters["served_model"] = finding.name
    elif finding.signal == "failure":
        filters["status"] = "FAILED"
    elif finding.limit:
        filters["score"] = f"{finding.name} {'>' if finding.limit.inclusive else '>='} {finding.limit.bound}"
    elif move and finding.signal == "score":
        filters["score"] = f"{finding.name} {'>' if move.after > move.before else '<'} {move.before}"
    elif move and finding.signal == "decision" and move.after > move.before and names[0] is not None:
        filters["decision"] = names[0]
    return filters


def _cause_view(store: Store, cause: Cause, alert: Alert) -> CauseView:
    return {
        "kind": cause.kind,
        "text": cause_in_words(store, cause),
        "versions": [_version_view(store, pin, alert) for pin in cause.versions],
        "served_models": cause.served_models,
        "study_id": cause.study_id,
    }


def _version_view(store: Store, pin: Pin, alert: Alert) -> VersionView:
    earlier = [one for one in registrations_of(store, store.get(Asset, pin.id)) if one.created_at <= alert.created_at]
    return {
        **copied(pin, PinView),
        "made_live_by": earlier[-1].created_by if earlier else None,
        "made_live_at": earlier[-1].created_at if earlier else None,
    }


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
    others = ["served model"] * bool(watch.served) + ["silence"] + ["drift"] * bool(settings.drift)
    return [*named, "failures", *dict.fromkeys(scores), *limits, *others]


def _notes(watch: Watch, now: datetime) -> list[str]:
    notes = []
    if watch.checked_at and watch.checked_at < timestamp(now - _OVERDUE):
        notes.append("It has not run for over a day, so nothing since has been checked.")
    if (known := watch.reference_size + watch.watched) < _FEW:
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
        notes.append(f"It left out {watch.backdated:,} that arrived over a week after later ones.")
    return notes
