"""One check of one monitor: its settings, its watch, and the alerts that it commits together with that watch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from onrecord.channels.notifying import notifications
from onrecord.domain.assets import Asset
from onrecord.domain.channels import EventType
from onrecord.domain.content import Content
from onrecord.domain.ids import timestamp
from onrecord.domain.monitors import BUDGET_DAYS, Alert, AlertUpdate, Cause, Finding, MonitorSettings, Signal, Work
from onrecord.monitors.affected import affected_by, end_of
from onrecord.monitors.alerts import WholeAlert
from onrecord.monitors.causes import cause_of
from onrecord.monitors.watch import Departure, Raised, Watch, save_watch
from onrecord.monitors.wording import cause_in_words, finding_in_words
from onrecord.store.store import Store
from onrecord.store.writing import Write, write
from onrecord.work.listener import Listener

EXECUTIONS_KEPT = 200
_REMIND_AFTER_S = 86_400  # of work that still fails after its alert was reviewed
_FIGURES = {"before", "before_count", "after", "after_count"}


@dataclass
class Noticed:
    """A finding that is not yet in an alert."""

    finding: Finding
    counts: Any = None  # from which a verifier computes it again
    departures: dict[str, Departure] = field(default_factory=dict)
    returns_from: str | None = None  # the open alert whose change this undoes
    undone_by: "Noticed | None" = None  # if it had ended already when it was read
    problem: str | None = None


def finding_at(signal: Signal, position: int, since: str, **fields: Any) -> Finding:
    """Makes a finding whose beginning is known exactly."""
    at_once: dict[str, Any] = dict.fromkeys(["earliest", "began", "latest", "noticed"], position)
    return Finding(signal=signal, since=since, unchanged_until=since, **at_once | fields)


def spent_lately(watch: Watch, now: datetime) -> float:
    """Gives what was spent in the budget's period. Its first day counts whole."""
    first = (now - timedelta(days=BUDGET_DAYS)).date().isoformat()
    return sum(usd for day, usd in watch.spending.items() if day >= first)


@dataclass
class Check:
    store: Store
    monitor: Asset
    settings: MonitorSettings
    registered: int  # the position at which this version went live
    watch: Watch
    listener: Listener
    now: datetime
    noticed: list[Noticed] = field(default_factory=list)

    def open_alerts(self) -> list[WholeAlert]:
        return [WholeAlert.of(self.store, self.store.get(Alert, key)) for key in self.watch.open]

    def has_open(self, signal: Signal, name: str = "") -> bool:
        findings = [*(one.finding for one in self.noticed), *(f for one in self.open_alerts() for f in one.findings)]
        return any((one.signal, one.name) == (signal, name) for one in findings)

    def budget_left(self) -> float | None:
        budget = self.settings.budget_usd
        return None if budget is None else max(0.0, budget - spent_lately(self.watch, self.now))

    def spend(self, usd: float) -> None:
        spending, today = self.watch.spending, self.now.astimezone(UTC).date().isoformat()
        spending[today] = spending.get(today, 0.0) + usd
        self.watch.spending = dict(sorted(spending.items())[-BUDGET_DAYS - 1 :])

    def report(self, work: Work, problem: str | None) -> None:
        """Notes whether some work succeeded. A problem raises one alert for as long as it lasts."""
        stuck, now = self.watch.stuck, self.now.timestamp()
        if problem is None:
            stuck.pop(work, None)
        elif (work not in stuck or now - stuck[work] >= _REMIND_AFTER_S) and not self.has_open("stuck", work):
            stuck[work] = now
            finding = finding_at("stuck", self.watch.position, timestamp(self.now), name=work)
            self.noticed.append(Noticed(finding, problem=problem))

    def commit(self) -> None:
        """Stores the watch, what was noticed, and the notifications of it, all or none."""
        noticed, self.noticed, writes = sorted(self.noticed, key=lambda one: one.finding.noticed), [], []
        alerts = self.open_alerts() if noticed else []
        joining: dict[str, list[Noticed]] = {}
        new: list[list[Noticed]] = []
        for one in noticed:
            same = (whole.alert.id for whole in alerts if _is_same_change(one.finding, whole.findings))
            if alert_id := one.returns_from or next(same, None):
                group = joining.setdefault(alert_id, [])
            elif not (group := next((some for some in new if _is_same_change(one.finding, _findings(some))), [])):
                new.append(group)
            group += [one, one.undone_by] if one.undone_by else [one]
        for whole in alerts:
            if whole.alert.id in joining:
                writes += self.update(whole, joining[whole.alert.id])
        self.save([*writes, *(one for group in new for one in self._raise(group))])

    def save(self, writes: Sequence[Write] = ()) -> None:
        store = self.store
        with store.database.writing() as connection:
            save_watch(connection, store.tenant, self.monitor.name, self.watch)
            if writes:
                write(connection, store.tenant, store.actor, writes)

    def update(self, whole: WholeAlert, noticed: Sequence[Noticed] = ()) -> list[Write]:
        """Adds findings to an open alert and weighs its cause again. It gives no write if nothing is new."""
        findings = _findings(noticed)
        cause = cause_of(self.store, self.watch.workflow, [*whole.findings, *findings], self.watch.floor)
        if not noticed and cause == whole.cause:
            return []
        findings = self._with_executions(findings, cause)
        update = self.store.new(AlertUpdate, alert_id=whole.alert.id, findings=findings, cause=cause)
        return self._writes("alert.updated", WholeAlert(whole.alert, [*whole.updates, update]), noticed)

    def _raise(self, noticed: Sequence[Noticed]) -> list[Write]:
        findings, workflow = _findings(noticed), self.watch.workflow
        cause = cause_of(self.store, workflow, findings, self.watch.floor) if findings[0].kind == "change" else None
        findings = self._with_executions(findings, cause)
        alert = self.store.new(Alert, monitor=self.monitor.pin, workflow=workflow, findings=findings, cause=cause)
        self.watch.open[alert.id] = Raised()
        return self._writes("alert.raised", WholeAlert(alert, []), noticed)

    def _writes(self, event: EventType, whole: WholeAlert, noticed: Sequence[Noticed]) -> list[Write]:
        raised = self.watch.open[whole.alert.id]
        for one in noticed:
            raised.departures = one.departures | raised.departures
        pieces = [Content.of("counts", one.counts) for one in noticed]
        pieces += [Content.of("problem", one.problem) for one in noticed if one.problem]
        said = [finding_in_words(one) for one in _findings(noticed) or whole.findings[:1]]
        cause = [cause_in_words(self.store, whole.cause)] if whole.cause else []
        summary = f"{whole.alert.workflow}: {' '.join([*said, *cause])}"
        told = notifications(self.store, self.settings.notify, event, whole.alert.id, summary, _message(whole))
        return [Write(event, whole.parts[-1], pieces), *told]

    def _with_executions(self, findings: Sequence[Finding], cause: Cause | None) -> list[Finding]:
        def first_ids(finding: Finding) -> list[str]:
            ids = affected_by(
                self.store, self.watch.workflow, finding, cause, end_of(finding, findings, self.watch.position)
            )
            return list(islice(ids, EXECUTIONS_KEPT))

        return [one.model_copy(update={"execution_ids": first_ids(one)}) for one in findings]


def _findings(noticed: Sequence[Noticed]) -> list[Finding]:
    return [one.finding for one in noticed]


def _is_same_change(finding: Finding, others: Sequence[Finding]) -> bool:
    """Tells whether a change can have begun at the same moment as one of the others.

    New served models belong together, since a workflow may not use all of its models in one execution.
    """
    if finding.signal == "served_model" and any(one.signal == "served_model" for one in others):
        return True
    changes = [one for one in others if one.kind == finding.kind == "change" and not one.is_return]
    return any(one.earliest <= finding.latest and finding.earliest <= one.latest for one in changes)


def _message(whole: WholeAlert) -> dict[str, Any]:
    """Gives an alert's ids and figures, for another system."""
    alert, cause = whole.alert, whole.cause
    return {
        "alert_id": alert.id,
        "kind": whole.kind,
        "monitor": str(alert.monitor),
        "workflow": alert.workflow,
        "findings": [
            {"signal": one.signal, "name": one.name or None, "since": one.since}
            | (one.moves[0].model_dump(include=_FIGURES) if one.moves else {})
            for one in whole.findings
        ],
        "cause": cause
        and {
            "kind": cause.kind,
            "versions": [f"{pin.kind}:{pin}" for pin in cause.versions],
            "served_models": cause.served_models,
            "study_id": cause.study_id,
        },
    }
