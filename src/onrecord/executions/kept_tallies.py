"""Keeps tallies in a server's memory, and counts again only the hours that the ledger shows to have changed.

Counting 100,000 executions takes SQL many times what a page may. Nothing is stored, no decision's text is kept,
and all is forgotten as soon as the ledger shows an erasure.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from weakref import WeakKeyDictionary

from sqlalchemy import func, select

from onrecord.domain.evidence import Erasure
from onrecord.domain.executions import WorkflowExecution
from onrecord.executions.tallies import HOUR_DIGITS, IdRange, Tally, added, hour_of, tally_hours, widened
from onrecord.store.database import Database
from onrecord.store.store import Store
from onrecord.store.tables import TABLES

_KEPT_S = 24 * 3600  # so that memory holds what is being looked at, and not all that ever was
_MOST_EVENTS = 200_000  # past this, starting afresh is less work than catching up
_NOTHING = Tally()

_NEW_EVENTS = "event.tenant = ? AND event.sequence >= ? AND event.sequence < ?"
_ERASED = f"SELECT 1 FROM events AS event WHERE {_NEW_EVENTS} AND substr(record_id, 1, 4) = '{Erasure.prefix}_' LIMIT 1"
# CROSS JOIN makes SQLite start from the range of events.
_CHANGED = f"""
    SELECT own.workflow, min(own.started_at), max(own.started_at), min(own.id), max(own.id)
    FROM events AS event LEFT JOIN evaluations AS result ON result.id = event.record_id CROSS JOIN executions AS own
    WHERE {_NEW_EVENTS} AND own.id = coalesce(result.execution_id, event.record_id)
    AND own.origin = 'production' AND own.workflow IS NOT NULL
    GROUP BY own.workflow, substr(own.started_at, 1, {HOUR_DIGITS})
"""


@dataclass
class _Workflow:
    hours: dict[int, Tally] = field(default_factory=dict)
    stale: dict[int, IdRange] = field(default_factory=dict)  # with the ids that each hour may now have
    sums: dict[range, Tally] = field(default_factory=dict)


class Kept:
    """One tenant's tallies, as of a position in its ledger."""

    def __init__(self, store: Store, position: int) -> None:
        self.position, self.made = position, time.monotonic()
        executions = TABLES[WorkflowExecution]
        own = executions.c
        query = select(own.workflow, func.min(own.started_at), func.max(own.started_at)).group_by(own.workflow)
        rows = store.rows(query.where(*store.where(executions, origin="production"), own.workflow.is_not(None)))
        self.active: dict[str, tuple[str, str]] = {name: (first, last) for name, first, last in rows}
        self.assets_of: dict[str, list[tuple[str, str, str]]] = {}  # by set-up: each version's kind, name and id
        self._workflows: dict[str, _Workflow] = defaultdict(_Workflow)

    def can_reach(self, store: Store, position: int) -> bool:
        if not 0 <= position - self.position <= _MOST_EVENTS or time.monotonic() - self.made > _KEPT_S:
            return False
        return position == self.position or not store.fetch(_ERASED, (store.tenant, self.position, position))

    def advance(self, store: Store, position: int) -> None:
        """Marks the hours that have changed. One may be counted with later events too, and is then counted again."""
        changed = store.fetch(_CHANGED, (store.tenant, self.position, position)) if position > self.position else []
        for name, first, last, lowest, highest in changed:
            self.active[name] = widened(self.active.get(name), (first, last))
            workflow, hour = self._workflows[name], hour_of(first)
            if hour in workflow.hours:
                workflow.stale[hour] = widened(workflow.stale.get(hour, workflow.hours[hour].ids), (lowest, highest))
                workflow.sums = {hours: total for hours, total in workflow.sums.items() if hour not in hours}
        self.position = position

    def tallies(self, store: Store, name: str, spans: list[range]) -> list[Tally]:
        """Gives a tally for each of these spans of hours, which follow one another. The caller must not change them."""
        workflow = self._workflows[name] if name in self.active else None
        if workflow is None:
            return [_NOTHING] * len(spans)
        needed = [span for span in spans if span not in workflow.sums]
        whole = range(needed[0].start, needed[-1].stop) if needed else ()
        for unread in [list(run) for is_read, run in groupby(whole, workflow.hours.__contains__) if not is_read]:
            self._count(store, name, range(unread[0], unread[-1] + 1), None)
        for hour in [hour for span in needed for hour in span if hour in workflow.stale]:
            self._count(store, name, range(hour, hour + 1), workflow.stale[hour])
        for span in needed:
            workflow.sums[span] = added(workflow.hours[hour] for hour in span)
        return [workflow.sums[span] for span in spans]

    def _count(self, store: Store, name: str, hours: range, ids: IdRange | None) -> None:
        workflow, counted = self._workflows[name], tally_hours(store, name, hours, ids)
        for hour in hours:
            workflow.hours[hour] = counted.get(hour, _NOTHING)
            workflow.stale.pop(hour, None)


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    kept: Kept | None = None


_SLOTS: WeakKeyDictionary[Database, dict[str, _Slot]] = WeakKeyDictionary()


@contextmanager
def kept_tallies(store: Store) -> Iterator[Kept]:
    """Gives the tenant's tallies, brought up to the end of its ledger, to one thread at a time."""
    slot = _SLOTS.setdefault(store.database, {}).setdefault(store.tenant, _Slot())
    with slot.lock:
        position = store.ledger_size()
        if slot.kept is None or not slot.kept.can_reach(store, position):
            slot.kept = Kept(store, position)
        slot.kept.advance(store, position)
        yield slot.kept
