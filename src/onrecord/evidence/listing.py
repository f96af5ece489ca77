"""Lists the records of any kind, and the ledger's events, newest first."""

from collections.abc import Iterator
from functools import partial
from typing import Any, cast

from sqlalchemy import func, select

from onrecord.domain.filters import Filters, one_of
from onrecord.domain.jobs import Job
from onrecord.domain.record import Event
from onrecord.domain.values import decode, printable
from onrecord.domain.views import View
from onrecord.evidence.registry import KINDS
from onrecord.store.kinds import Condition, Kind
from onrecord.store.paging import before, paged
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES, events

_ROWS_AT_ONCE = 128


def kind_named(plural: str) -> Kind[Any] | None:
    """Finds a kind by the name of its list. None stands for the events, which are no records."""
    by_name = {kind.plural: kind for kind in KINDS}
    return by_name.get(one_of(plural, (*by_name, "events"), "a kind of record"))


def list_records(store: Store, plural: str, filters: Filters) -> Iterator[View]:
    """Lists lazily, but refuses a bad filter at once, so that nothing is printed before the error."""
    if (kind := kind_named(plural)) is None:
        return (event.model_dump() for event in _events(store, filters))
    pages = batches(kind.find(store, filters), _ROWS_AT_ONCE)
    return (cast(View, row) for page in pages for row in kind.rows_of(store, page))


def page_of(
    store: Store, plural: str, filters: Filters, cursor: str | None, limit: int, having: dict[str, str]
) -> View:
    """Gives one page of `list_records`. `having` holds values that the table's columns must have."""
    kind = kind_named(plural)
    table, key = (kind.table, kind.table.c.id) if kind else (events, events.c.sequence)
    within = [*(table.c[name] == printable(value) for name, value in having.items()), *before(key, cursor)]
    if kind is None:
        return paged(_events(store, filters, *within), key, limit, lambda some: [one.model_dump() for one in some])
    return paged(kind.find(store, filters, *within), key, limit, partial(kind.rows_of, store))


def _events(store: Store, filters: Filters, *within: Condition) -> Iterator[Event]:
    filters.check((), "events")
    since, until = filters.period
    return (event for event in store.events(*within) if since <= event.at <= until)


def events_after(store: Store, sequence: int, limit: int) -> list[View]:
    """Gives later events, oldest first. Numbers follow the order of commits, so none turns up behind one read."""
    later = select(events.c.body).where(*store.where(events), events.c.sequence > sequence)
    return [decode(row.body) for row in store.rows(later.order_by(events.c.sequence).limit(limit))]


def active_jobs(store: Store) -> int:
    jobs = TABLES[Job]
    return int(store.rows(select(func.count()).where(*store.where(jobs), jobs.c.active_for > ""))[0][0])
