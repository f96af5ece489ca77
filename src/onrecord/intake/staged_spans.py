"""Spans that are committed, and wait for the rest of their trace."""

import time
from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, Table, and_, select

from onrecord.domain.ids import new_id
from onrecord.executions.filtering import ids_about
from onrecord.readers.traces.parcels import Parcel, subjects_among
from onrecord.store.store import Store, batches
from onrecord.store.tables.intake import staged_spans, traces
from onrecord.store.writing import Inserts

SETTLE_S = 6.0  # exporters send every 5 s, so a trace's log events may be that far behind its root
ROOTLESS_S = 300.0  # of silence
SPANLESS_S = 24 * 3600.0  # log events of a trace that was not sampled never get a span

_staged = staged_spans.c
WITH_OUTCOME = staged_spans.outerjoin(
    traces, and_(traces.c.tenant == _staged.tenant, traces.c.trace_id == _staged.trace_id)
)


def stage(store: Store, parcels: Mapping[str, Parcel]) -> None:
    """Stores spans durably until their trace is sealed, which tells apart what was sent twice."""
    bodies = {trace_id: parcel.to_bytes() for trace_id, parcel in parcels.items()}
    if not bodies:
        return
    with store.database.writing() as connection:
        now, batch, inserts = time.time(), new_id("batch"), Inserts(connection)
        for number, (trace_id, parcel) in enumerate(parcels.items()):
            root_at, body = now if parcel.has_root else None, bodies[trace_id]
            row = f"{batch}_{number}", store.tenant, trace_id, now, root_at, len(parcel.spans), store.actor, body
            inserts.add(staged_spans, row, len(body))
        inserts.flush()


def of_traces(store: Store, table: Table, trace_ids: list[str]) -> list[ColumnElement[bool]]:
    """Picks these traces' rows. With the hint in `Store.where`, SQLite would read the whole table."""
    return [*store.where(table), table.c.trace_id.in_(trace_ids)]


def _traces_about(connection: Connection, store: Store, subject: str) -> list[str]:
    """Finds the traces whose staged spans name the subject, or whose execution does."""
    subject, own = subject.strip(), _staged.tenant == store.tenant
    sealed = traces.c.execution_id.in_(ids_about(store, subject))
    found = set(connection.scalars(select(_staged.trace_id).select_from(WITH_OUTCOME).where(own, sealed)))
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
            for body in connection.scalars(select(_staged.body).where(*of_traces(store, staged_spans, page))):
                spans |= {(span.trace_id, span.span_id) for span in Parcel.from_bytes(body).spans}
    return len(spans)


def erase_staged(connection: Connection, store: Store, subject: str) -> None:
    """Deletes those traces' staged spans and log events. What arrives of them later is discarded."""
    for page in batches(_traces_about(connection, store, subject)):
        connection.execute(staged_spans.delete().where(*of_traces(store, staged_spans, page)))
        known = set(connection.scalars(select(traces.c.trace_id).where(*of_traces(store, traces, page))))
        if unsealed := [{"tenant": store.tenant, "trace_id": key} for key in page if key not in known]:
            connection.execute(traces.insert(), unsealed)
