"""Declares alerts and their updates."""

from collections.abc import Iterator
from itertools import islice

from onrecord.domain.assets import Asset
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.filters import Filters, one_of
from onrecord.domain.monitors import Alert, AlertUpdate
from onrecord.domain.replays import DriftStudy
from onrecord.domain.values import printable
from onrecord.monitors import views
from onrecord.monitors.alerts import WholeAlert, status_of
from onrecord.store.kinds import Condition, Kind, Link
from onrecord.store.store import Store

_EVIDENCE = [
    Link("findings.execution_ids", "names", WorkflowExecution),
    Link("findings.moves.examples.execution_id", "names", WorkflowExecution),
    Link("findings.evaluator_id", "rests_on", Asset),
    Link("findings.study_id", "rests_on", DriftStudy),
    Link("cause.versions", "rests_on", Asset),
    Link("cause.replaced_versions", "names", Asset),
    Link("cause.study_id", "rests_on", DriftStudy),
]


def _search(store: Store, filters: Filters, within: list[Condition]) -> Iterator[Alert]:
    equal = {} if filters.workflow is None else {"workflow": printable(filters.workflow)}
    status = filters.status and one_of(filters.status, ("open", "accepted", "rejected"), "an alert's status")
    found = store.find(Alert, *within, newest_first=True, **equal)
    return (alert for alert in found if not status or status_of(store, alert.id) == status)


def _executions(store: Store, alert: Alert) -> Iterator[str]:
    """Gives the executions that show each finding, and one that names each decision or action that moved."""
    for finding in WholeAlert.of(store, alert).findings:
        yield from finding.execution_ids
        for move in finding.moves:
            readable = (one.execution_id for one in move.examples if store.value(one.execution_id, "summary"))
            yield from islice(readable, 1)


ALERT = Kind(
    Alert,
    "alert",
    "alerts",
    views.alert_view,
    links=[Link("monitor", "rests_on", Asset), *_EVIDENCE],
    rows=views.alert_rows,
    filters=["workflow", "status"],
    search=_search,
    content={"counts": "impersonal", "problem": "personal"},
    ages_from="created_at",
    bundle=_executions,
)
UPDATE = Kind(
    AlertUpdate,
    "alert update",
    "alert-updates",
    views.update_view,
    links=[Link("alert_id", "part_of", Alert), *_EVIDENCE],
    content={"counts": "impersonal", "problem": "personal"},
)
