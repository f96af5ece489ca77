"""Spans that are committed, and wait for the rest of their trace."""

import time
from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import Connection, and_, func, or_, select

from onrecord.domain.ids import new_id
from onrecord.executions.filtering import ids_about
from onrecord.readers.traces.parcels import Parcel, subjects_among
from onrecord.store.database import Database
from onrecord.store.store import Store, batches
from onrecord.store.tables.intake import staged_spans, traces

SETTLE_S = 6.0  # exporters send every 5 s, so a trace's log events may be that far behind its root
ROOTLESS_S = 300.0  # of silence
SPANLESS_S = 24 * 3600.0  # log events of a trace that was not sampled never get a span

_staged = staged_spans.c
_with_outcome = staged_spans.outerjoin(
    traces, and_(traces.c.tenant == _staged.tenant, traces.c.trace_id == _staged.trace_id)
)


def stage(store: Store, parcels: Mapping[str, Parcel]) -> None:
    """Stores spans durably until their trace is sealed, which tells apart what was sent twice."""
    bodies = {trace_id: parcel.to_bytes() for trace_id, parcel in parcels.items()}
    if not bodies:
        return
    with store.database.writing() as connection:
        now, batch = time.time(), new_id("batch")
        rows = [
            {
                "id": f"{batch}_{number}",
                "tenant": store.tenant,
                "trace_id": trace_id,
                "received_at": now,
                "root_at": now if parcel.has_root else None,
                "span_count": len(parcel.spans),
                "actor": store.actor,
                "body": bodies[trace_id],
            }
            for number, (trace_id, parcel) in enumerate(parcels.items())
        ]
        connection.execute(staged_spans.insert(), rows)


def due_traces(database: Database, now: float) -> dict[str, list[str]]:
    """Returns the traces that have waited long enough, by tenant."""
    first, last = func.min(_staged.received_at), func.max(_staged.received_at)
    due = or_(
        func.min(_staged.root_at) <= now - SETTLE_S,
        and_(func.count(traces.c.trace_id) > 0, first <= now - SETTLE_S),
        and_(func.max(_staged.span_count) > 0, last <= now - ROOTLESS_S),
        last <= now - SPANLESS_S,
    )
    keys = _staged.tenant, _staged.trace_id
    query = select(*keys).select_from(_with_outcome).group_by(*keys).having(due).order_by(first).limit(20_000)
    found = defaultdict(list)
    with database.reading() as connection:
        for tenant, trace_id in connection.execute(query):
            found[tenant].append(trace_id)
    return found


def _traces_about(connection: Connection, store: Store, subject: str) -> list[str]:
    """Finds the traces whose staged spans name the subject, or whose execution does."""
    subject, own = subject.strip(), _staged.tenant == store.tenant
    sealed = traces.c.execution_id.in_(ids_about(store, subject))
    found = set(connection.scalars(select(_staged.trace_id).select_from(_with_outcome).where(own, sealed)))
    named: dict[str, set[tuple[str, str]]] = defaultdict(set)
    with connection.execute(select(_staged.trace_id, _staged.body).where(own).execution_options(yield_per=64)) as rows:
        for row in rows:
            named[row.trace_id] |= Parcel.from_bytes(row.body).named
    return sorted(found | {trace_id for trace_id, pairs in named.items() if subject in subjects_among(pairs)})


def staged_about(store: Store, subject: str) -> int:
    """Counts the staged spans of the traces that name the subject."""
    spans: set[tuple[str, str]] = set()
    with store.database.reading() as connection:
        for page in batches(_traces_about(connection, store, subject)):
            for body in connection.scalars(select(_staged.body).where(*store.where(staged_spans, trace_id=page))):
                spans |= {(span.trace_id, span.span_id) for span in Parcel.from_bytes(body).spans}
    return len(spans)


def erase_staged(connection: Connection, store: Store, subject: str) -> None:
    """Deletes those traces' staged spans and log events. What arrives of them later is discarded."""
    for page in batches(_traces_about(connection, store, subject)):
        connection.execute(staged_spans.delete().where(*store.where(staged_spans, trace_id=page)))
        known = set(connection.scalars(select(traces.c.trace_id).where(*store.where(traces, trace_id=page))))
        if unsealed := [{"tenant": store.tenant, "trace_id": key} for key in page if key not in known]:
            connection.execute(traces.insert(), unsealed)
