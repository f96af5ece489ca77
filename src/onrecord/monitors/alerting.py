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
from onrecord.domain.monitors import (
    BUDGET_DAYS,
    Alert,
    AlertUpdate,
    Cause,
    Finding,
    MonitorSettings,
    Signal,
    Work,
    going_on,
    return_of,
)
from onrecord.monitors.affected import affected_by
from onrecord.monitors.alerts import WholeAlert
from onrecord.monitors.causes import cause_of
from onrecord.monitors.watch import Departure, Raised, Watch, save_watch
from onrecord.monitors.wording import cause_in_words, finding_in_words
from onrecord.store.store import Store
from onrecord.store.writing import Write, write
from onrecord.work.listener import Listener

EXECUTIONS_KEPT = 200
_REMIND_AFTER_S = 86_400  # of work that still fails after its alert was reviewed
_SETTLE_AFTER = timedelta(hours=1)  # from a relapse, or work that fails on and off would flood a channel
_FIGURES = {"before", "before_count", "after", "after_count"}


@dataclass
class Noticed:
    """A finding that is not yet in an alert."""

    finding: Finding
    counts: Any = None  # from which a verifier computes it again
    departures: dict[str, Departure] = field(default_factory=dict)
    ends: str | None = None  # the identity of the finding that it says has ended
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
        """Tells whether such a finding awaits a review, and has not ended."""
        findings = [*(f for one in self.open_alerts() for f in one.findings), *_findings(self.noticed)]
        return any((one.signal, one.name) == (signal, name) for one in going_on(findings))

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
            self._notice_recovery(work)
        elif (work not in stuck or now - stuck[work] >= _REMIND_AFTER_S) and not self.has_open("stuck", work):
            stuck[work] = now
            finding = finding_at("stuck", self.watch.position, timestamp(self.now), name=work)
            self.noticed.append(Noticed(finding, problem=problem))

    def _notice_recovery(self, work: Work) -> None:
        for whole in self.open_alerts():
            *earlier, last = whole.findings
            is_settled = not earlier or self.now - datetime.fromisoformat(last.since) >= _SETTLE_AFTER
            if (last.signal, last.name, last.is_return) == ("stuck", work, False) and is_settled:
                finding = finding_at("stuck", self.watch.position, timestamp(self.now), name=work, is_return=True)
                self.noticed.append(Noticed(finding, ends=last.identity))

    def commit(self) -> None:
        """Stores the watch, what was noticed, and the notifications of it, all or none."""
        noticed, self.noticed, writes = sorted(self.noticed, key=lambda one: one.finding.noticed), [], []
        groups: list[tuple[WholeAlert | None, list[Noticed]]] = [(one, []) for one in self.open_alerts() if noticed]
        for one in noticed:
            for whole, group in groups:
                if _belongs(one, [*(whole.findings if whole else ()), *_findings(group)]):
                    group.append(one)
                    break
            else:
                if not one.ends:  # or its alert has been reviewed
                    groups.append((None, [one]))
        for whole, group in groups:
            if group:
                writes += self.update(whole, group) if whole else self._raise(group)
        self.save(writes)

    def save(self, writes: Sequence[Write] = ()) -> None:
        store = self.store
        with store.database.writing() as connection:
            save_watch(connection, store.tenant, self.monitor.name, self.watch)
            if writes:
                write(connection, store.tenant, store.actor, writes)

    def update(self, whole: WholeAlert, noticed: Sequence[Noticed] = ()) -> list[Write]:
        """Adds findings to an open alert and weighs its cause again. It gives no write if nothing is new."""
        findings, cause = self._weighed(whole.findings, noticed)
        if not noticed and cause == whole.cause:
            return []
        update = self.store.new(AlertUpdate, alert_id=whole.alert.id, findings=findings, cause=cause)
        return self._writes("alert.updated", WholeAlert(whole.alert, [*whole.updates, update]), noticed)

    def _raise(self, noticed: Sequence[Noticed]) -> list[Write]:
        (findings, cause), workflow = self._weighed([], noticed), self.watch.workflow
        alert = self.store.new(Alert, monitor=self.monitor.pin, workflow=workflow, findings=findings, cause=cause)
        self.watch.open[alert.id] = Raised()
        return self._writes("alert.raised", WholeAlert(alert, []), noticed)

    def _weighed(self, earlier: Sequence[Finding], noticed: Sequence[Noticed]) -> tuple[list[Finding], Cause | None]:
        """Gives the new findings with their first executions, and the cause of the whole alert."""
        store, watch, findings = self.store, self.watch, [*earlier, *_findings(noticed)]
        cause = cause_of(store, watch.workflow, findings, watch.floor) if findings[0].kind == "change" else None

        def with_executions(finding: Finding) -> Finding:
            ids = affected_by(store, watch.workflow, finding, return_of(finding, findings), cause, watch.position)
            return finding.model_copy(update={"execution_ids": list(islice(ids, EXECUTIONS_KEPT))})

        return [with_executions(one.finding) for one in noticed], cause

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


def _findings(noticed: Sequence[Noticed]) -> list[Finding]:
    return [one.finding for one in noticed]


def _belongs(noticed: Noticed, others: Sequence[Finding]) -> bool:
    """Tells whether something belongs in the alert that has these findings.

    New served models belong together, since a workflow may not use all of its models in one execution.
    """
    finding = noticed.finding
    if noticed.ends:
        return any(one.identity == noticed.ends for one in going_on(others))
    if finding.signal == "served_model" and any(one.signal == "served_model" for one in others):
        return True
    if any(one.topic == finding.topic for one in others):
        return finding.signal in ("stuck", "drift")  # a relapse, or another study. All else has changed a second time.
    return finding.kind == "change" and any(_began_together(finding, one, return_of(one, others)) for one in others)


def _began_together(finding: Finding, other: Finding, back: Finding | None) -> bool:
    if other.kind != "change" or other.is_return or (back and back.began <= finding.began):
        return False
    return other.earliest <= finding.latest and finding.earliest <= other.latest


def _message(whole: WholeAlert) -> dict[str, Any]:
    """Gives an alert's ids and figures, for another system."""
    alert, cause = whole.alert, whole.cause
    return {
        "alert_id": alert.id,
        "kind": whole.kind,
        "monitor": str(alert.monitor),
        "workflow": alert.workflow,
        "findings": [
            {"signal": one.signal, "name": one.name or None, "since": one.since, "is_return": one.is_return}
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
