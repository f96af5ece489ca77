"""Reads an alert together with its updates and its review."""

from dataclasses import dataclass
from typing import Literal, Self

from sqlalchemy import ColumnElement, exists

from onrecord.domain.monitors import Alert, AlertKind, AlertUpdate, Cause, Finding
from onrecord.domain.replays import Review
from onrecord.store.ledger_order import in_ledger_order, latest
from onrecord.store.store import Store
from onrecord.store.tables import TABLES

Status = Literal["open", "accepted", "rejected"]
IS_REVIEWED: ColumnElement[bool] = exists().where(TABLES[Review].c.target_id == TABLES[Alert].c.id)


@dataclass
class WholeAlert:
    alert: Alert
    updates: list[AlertUpdate]

    @classmethod
    def of(cls, store: Store, alert: Alert) -> Self:
        return cls(alert, list(in_ledger_order(store, AlertUpdate, alert_id=alert.id)))

    @property
    def parts(self) -> list[Alert | AlertUpdate]:
        return [self.alert, *self.updates]

    @property
    def findings(self) -> list[Finding]:
        return [finding for part in self.parts for finding in part.findings]

    @property
    def kind(self) -> AlertKind:
        return self.alert.findings[0].kind

    @property
    def cause(self) -> Cause | None:
        return self.parts[-1].cause

    @property
    def lacks_a_cause(self) -> bool:
        """Tells whether nothing at all was found to blame."""
        return self.cause is not None and self.cause.kind == "unknown" and not self.cause.versions


def status_of(store: Store, alert_id: str) -> Status:
    review = latest(store, Review, target_id=alert_id)
    return "open" if review is None else "accepted" if review.decision == "accept" else "rejected"


def open_alerts(store: Store, **equal: str) -> list[Alert]:
    """Finds the alerts that nobody has reviewed, newest first."""
    return list(store.find(Alert, ~IS_REVIEWED, newest_first=True, **equal))
