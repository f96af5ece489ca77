"""Alerts as JSON."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.analysis.changes import level
from onrecord.analysis.wording import listed
from onrecord.assets.going_live import registrations_of
from onrecord.channels.notifying import deliveries_of
from onrecord.channels.views import NotificationView
from onrecord.domain.assets import Asset, Pin, Registration
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.monitors import (
    Alert,
    AlertKind,
    AlertUpdate,
    Cause,
    CauseKind,
    Finding,
    Signal,
    going_on,
    return_of,
)
from onrecord.domain.replays import Review
from onrecord.domain.values import as_text
from onrecord.domain.views import PinView, RecordView, copied
from onrecord.experiments.leaderboard_views import Reviews, reviews_of
from onrecord.monitors.affected import about_people, affected_by
from onrecord.monitors.alerting import EXECUTIONS_KEPT
from onrecord.monitors.alerts import Status, WholeAlert, status_of
from onrecord.monitors.naming import name_of
from onrecord.monitors.readings import position_of
from onrecord.monitors.study_evidence import to_study
from onrecord.monitors.watch import Raised, watch_of
from onrecord.monitors.wording import UNNAMED, cause_in_words, finding_in_words, level_since
from onrecord.store.ledger_order import latest
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES

_ENOUGH = 50  # executions after an alarm, before their level is given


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
    has_ended: bool
    study_filters: Annotated[
        dict[str, str] | None, Field(description="The executions that a drift study can replay to tell the cause.")
    ]
    problem: Annotated[str | None, Field(description="Why the monitor is stuck.")]
    affected: Annotated[list[AffectedView], Field(description="The first that show it. A .csv report has them all.")]
    notifications: list[NotificationView]
    reviews: Reviews


class _UpdateFields(RecordView):
    alert_id: str


class UpdateView(_UpdateFields):
    findings: list[FindingView]
    cause: CauseView | None


def alert_rows(store: Store, alerts: list[Alert]) -> list[AlertRow]:
    return [_row(store, WholeAlert.of(store, alert), _raised(store, alert)) for alert in alerts]


def _row(store: Store, whole: WholeAlert, raised: Raised | None) -> AlertRow:
    alert = whole.alert
    return {
        **copied(alert, _AlertFields),
        "monitor": copied(alert.monitor, PinView),
        "kind": whole.kind,
        "status": status_of(store, alert.id),
        "summary": " ".join(_finding_view(store, alert.workflow, one, raised)["text"] for one in _headline(whole)),
        "cause": _cause_view(store, whole.cause, alert) if whole.cause else None,
    }


def _headline(whole: WholeAlert) -> list[Finding]:
    """Picks the leading finding. If that has ended, its end follows, and whatever goes on."""
    findings = whole.findings
    if whole.kind == "stuck":
        return findings[-1 - findings[-1].is_return :]
    lead = next((one for one in findings if one.signal == "decision"), findings[0])
    return [lead, back, *going_on(findings)] if (back := return_of(lead, findings)) else [lead]


def _study_filters(whole: WholeAlert) -> dict[str, str] | None:
    if not (whole.lacks_a_cause and (finding := to_study(whole.findings))):
        return None
    period = {"since": finding.unchanged_since, "until": finding.unchanged_until}
    return {"workflow": whole.alert.workflow, "origin": "production"} | {key: at for key, at in period.items() if at}


def alert_view(store: Store, alert: Alert) -> AlertView:
    whole, raised = WholeAlert.of(store, alert), _raised(store, alert)
    ids = list(dict.fromkeys(key for finding in about_people(whole.findings) for key in finding.execution_ids))
    return {
        **_row(store, whole, raised),
        "findings": [_finding_view(store, alert.workflow, one, raised) for one in whole.findings],
        "has_ended": not going_on(whole.findings),
        "study_filters": _study_filters(whole),
        "problem": next(filter(None, (store.value(one.id, "problem") for one in reversed(whole.parts))), None),
        "affected": sorted(_affected_views(store, ids[:EXECUTIONS_KEPT]), key=lambda one: one["started_at"]),
        "notifications": deliveries_of(store, alert.id),
        "reviews": reviews_of(store, alert.id),
    }


def update_view(store: Store, update: AlertUpdate) -> UpdateView:
    alert = store.get(Alert, update.alert_id)
    return {
        **copied(update, _UpdateFields),
        "findings": [_finding_view(store, alert.workflow, one) for one in update.findings],
        "cause": _cause_view(store, update.cause, alert) if update.cause else None,
    }


def all_affected(store: Store, alert: Alert) -> Iterator[AffectedView]:
    """Gives every execution that shows one of an alert's findings, until it moved back or was reviewed."""
    whole, review = WholeAlert.of(store, alert), latest(store, Review, target_id=alert.id)
    findings = whole.findings
    end = position_of(store, review.id) if review else store.ledger_size()
    ids: set[str] = set()
    for finding in about_people(findings):
        ids.update(affected_by(store, alert.workflow, finding, return_of(finding, findings), whole.cause, end))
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
        if departure.finding == finding.identity:
            later = level(excursion.since_alarm, excursion.key)
            return {"count": later.count, "mean": low + later.mean * (high - low)} if later.count >= _ENOUGH else None
    return None


def _raised(store: Store, alert: Alert) -> Raised | None:
    watch = watch_of(store, alert.monitor.name) if status_of(store, alert.id) == "open" else None
    return watch.open.get(alert.id) if watch else None


def _finding_view(store: Store, workflow: str, finding: Finding, raised: Raised | None = None) -> FindingView:
    since_alert = _level_since(raised, finding)
    names = [finding.named and name_of(store, finding.named, move) for move in finding.moves]
    return {
        **copied(finding, _FindingFields),
        "text": finding_in_words(finding, names) + (f" {level_since(finding, **since_alert)}" if since_alert else ""),
        "since_alert": since_alert,
        "moves": [
            {**copied(move, _MoveFields), "name": UNNAMED.get(move.key, name)}
            for move, name in zip(finding.moves, names, strict=True)
        ],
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
        filters["score"] = f"{finding.name} {'>' if move.rose else '<'} {move.before}"
    elif move and finding.signal == "decision" and move.rose and names[0] is not None:
        filters["decision"] = names[0]
    return filters


def _cause_view(store: Store, cause: Cause, alert: Alert) -> CauseView:
    return {
        "kind": cause.kind,
        "text": " ".join([cause_in_words(store, cause), *_live_since(store, cause, alert)]),
        "versions": [_version_view(store, pin, alert) for pin in cause.versions],
        "served_models": cause.served_models,
        "study_id": cause.study_id,
    }


def _live_since(store: Store, cause: Cause, alert: Alert) -> list[str]:
    """Names the go-lives of a blamed asset between the alert and its review, since the figures may span them."""
    review = latest(store, Review, target_id=alert.id) if cause.versions else None
    period = TABLES[Registration].c.created_at.between(alert.created_at, review.created_at if review else "9")
    later = (one for pin in cause.versions for one in store.find(Registration, period, kind=pin.kind, name=pin.name))
    versions = [str(store.get(Asset, one.asset_id).pin) for one in later]
    return [f"Since the alert, {listed(versions)} went live too."] if versions else []


def _version_view(store: Store, pin: Pin, alert: Alert) -> VersionView:
    earlier = [one for one in registrations_of(store, store.get(Asset, pin.id)) if one.created_at <= alert.created_at]
    return {
        **copied(pin, PinView),
        "made_live_by": earlier[-1].created_by if earlier else None,
        "made_live_at": earlier[-1].created_at if earlier else None,
    }
