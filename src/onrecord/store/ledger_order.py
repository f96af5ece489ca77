"""Finds records in the order in which they were committed.

Ids and times come from their writers' clocks, so they never decide which of several records stands.
"""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import func, select

from onrecord.store.store import R, Store, batches
from onrecord.store.tables import TABLES, events


def in_ledger_order(store: Store, kind: type[R], /, *, newest_first: bool = False, **equal: Any) -> Iterator[R]:
    """Finds records by the position of their first event. It reads all their ids, so it suits kinds that are few."""
    table = TABLES[kind]
    first_event = select(func.min(events.c.sequence)).where(
        events.c.record_id == table.c.id, events.c.tenant == table.c.tenant
    )
    query = select(table.c.id).where(*store.where(table, **equal)).order_by(first_event.scalar_subquery(), table.c.id)
    ids = [row.id for row in store.rows(query)]
    for page in batches(reversed(ids) if newest_first else ids, 32):
        found = {record.id: record for record in store.find(kind, id=page)}
        yield from (found[key] for key in page)


def latest(store: Store, kind: type[R], /, **equal: Any) -> R | None:
    """Finds the record that was committed last."""
    return next(in_ledger_order(store, kind, newest_first=True, **equal), None)
