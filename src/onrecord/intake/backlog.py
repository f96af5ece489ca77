"""Which staged traces are due to be sealed, and how far sealing is behind."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import case, func, select

from onrecord.intake.staged_spans import ROOTLESS_S, SETTLE_S, SPANLESS_S, WITH_OUTCOME
from onrecord.store.database import Database
from onrecord.store.store import Store
from onrecord.store.tables.intake import staged_spans, traces

MOST_READY_SPANS = 30_000
MOST_OVERDUE_S = 2.0
_MOST_IN_A_PASS = 20_000

_staged = staged_spans.c
_first, _last = func.min(_staged.received_at), func.max(_staged.received_at)
_DUE_AT = case(
    (func.count(traces.c.trace_id) > 0, _first + SETTLE_S),  # late spans of a trace that is sealed or erased
    (func.count(_staged.root_at) > 0, func.min(_staged.root_at) + SETTLE_S),
    (func.max(_staged.span_count) > 0, _last + ROOTLESS_S),
    else_=_last + SPANLESS_S,
)
_TRACES = (
    select(_staged.tenant, _staged.trace_id, _DUE_AT.label("due_at"), func.sum(_staged.span_count).label("spans"))
    .select_from(WITH_OUTCOME)
    .group_by(_staged.tenant, _staged.trace_id)
)


@dataclass(frozen=True)
class Backlog:
    """One tenant's staged spans."""

    spans: int
    ready_spans: int  # those that no longer wait for a root, so that sealing alone clears them
    overdue_s: float  # how long the oldest due trace has been due

    @property
    def is_too_long(self) -> bool:
        """Says whether senders must wait. Spans without a root do not count, or their root could never come in."""
        return self.ready_spans > MOST_READY_SPANS and self.overdue_s > MOST_OVERDUE_S


def backlog_of(store: Store, now: float) -> Backlog:
    each = _TRACES.where(*store.where(staged_spans)).subquery().c
    ready = func.sum(each.spans).filter(each.due_at <= now + SETTLE_S)
    [(spans, ready_spans, first_due_at)] = store.rows(select(func.sum(each.spans), ready, func.min(each.due_at)))
    return Backlog(int(spans or 0), int(ready_spans or 0), max(0.0, now - (first_due_at or now)))


def due_traces(database: Database, now: float) -> dict[str, list[str]]:
    """Returns the traces that have waited long enough, by tenant, the longest due first."""
    each = _TRACES.subquery().c
    query = select(each.tenant, each.trace_id).where(each.due_at <= now).order_by(each.due_at).limit(_MOST_IN_A_PASS)
    found = defaultdict(list)
    with database.reading() as connection:
        for tenant, trace_id in connection.execute(query).all():
            found[tenant].append(trace_id)
    return found
