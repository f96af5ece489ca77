"""Spans that are committed, and wait for the rest of their trace."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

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
            root_at, body = now if parcel.has_entry else None, bodies[trace_id]
            row = f"{batch}_{number}", store.tenant, trace_id, now, root_at, len(parcel.spans), store.actor, body
            inserts.add(staged_spans, row, len(body))
        inserts.flush()


def of_traces(store: Store, table: Table, trace_ids: list[str]) -> list[ColumnElement[bool]]:
    """Picks these traces' rows. With the hint in `Store.where`, SQLite would read the whole table."""
    return [*store.where(table), table.c.trace_id.in_(trace_ids)]


def traces_about(store: Store, subject: str) -> set[str]:
    """Finds the traces whose staged spans name the subject, or whose execution does."""
    subject, own = subject.strip(), _staged.tenant == store.tenant
    sealed = traces.c.execution_id.in_(ids_about(store, subject))
    found = {row.trace_id for row in store.rows(select(_staged.trace_id).select_from(WITH_OUTCOME).where(own, sealed))}
    named: dict[str, set[tuple[str, str]]] = defaultdict(set)
    staged = staged_rows(store)
    for row, data in staged_data(store, staged):
        named[staged[row]] |= Parcel.from_bytes(data).named
    return found | {trace_id for trace_id, pairs in named.items() if subject in subjects_among(pairs)}


def staged_rows(store: Store) -> dict[str, str]:
    """Gives each staged row's trace, by the row's id."""
    query = select(_staged.id, _staged.trace_id).where(*store.where(staged_spans))
    return {row.id: row.trace_id for row in store.rows(query)}


def staged_data(store: Store, rows: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Reads these rows' ids and parcels, a few at a time."""
    for page in batches(rows, 64):
        query = select(_staged.id, _staged.body).where(*store.where(staged_spans, id=page))
        yield from ((row.id, row.body) for row in store.rows(query))


def executions_of(store: Store, trace_ids: Iterable[str]) -> dict[str, str]:
    """Gives the execution of each of these traces that has one."""
    query = select(traces.c.trace_id, traces.c.execution_id).where(traces.c.execution_id.is_not(None))
    pages = (store.rows(query.where(*of_traces(store, traces, page))) for page in batches(trace_ids))
    return {row.trace_id: row.execution_id for page in pages for row in page}


def count_staged(store: Store, trace_ids: Iterable[str]) -> int:
    """Counts the staged spans of these traces."""
    spans: set[tuple[str, str]] = set()
    for page in batches(trace_ids):
        for row in store.rows(select(_staged.body).where(*of_traces(store, staged_spans, page))):
            spans |= {(span.trace_id, span.span_id) for span in Parcel.from_bytes(row.body).spans}
    return len(spans)


def erase_staged(connection: Connection, store: Store, trace_ids: Iterable[str]) -> None:
    """Deletes these traces' staged spans and log events. What arrives later of an unsealed one is discarded."""
    for page in batches(sorted(trace_ids)):
        connection.execute(staged_spans.delete().where(*of_traces(store, staged_spans, page)))
        known = set(connection.scalars(select(traces.c.trace_id).where(*of_traces(store, traces, page))))
        if unsealed := [{"tenant": store.tenant, "trace_id": key} for key in page if key not in known]:
            connection.execute(traces.insert(), unsealed)
