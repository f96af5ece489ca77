"""Turns staged spans into executions and amendments. Any number of processes may do so at once."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, cast

from sqlalchemy import select

from onrecord.domain.errors import Conflict
from onrecord.domain.executions import ELSEWHERE, Configuration, WorkflowExecution
from onrecord.domain.ids import new_id
from onrecord.domain.intake import Amendment
from onrecord.intake.backlog import due_traces
from onrecord.intake.erased_subjects import ErasedSubjects
from onrecord.intake.staged_spans import of_traces, stage
from onrecord.intake.trace_records import amendment_write, execution_write
from onrecord.readers.traces.parcels import Parcel, subjects_among
from onrecord.store.assets import put_setup
from onrecord.store.database import Database
from onrecord.store.erasure import any_erased, note_unwiped, unwiped, wipe
from onrecord.store.store import Store, batches
from onrecord.store.tables.intake import staged_spans, traces
from onrecord.store.writing import Inserts, Write, write

Outcome = Literal["created", "amended", "unchanged", "erased", "waiting", "ignored"]
Page = tuple[str, list[str]]  # a tenant, and the ids of traces that are sealed in one commit
Note = Callable[[str, Mapping[Outcome, int]], None]  # hears what became of a page of one tenant's traces
Pool = Callable[[deque[Page], Callable[[], bool], Note], Counter[Outcome]]
_AT_ONCE = 128  # traces to a commit, so that intake never waits long for the store


def seal_due(
    database: Database,
    now: float | None = None,
    stopping: Callable[[], bool] = bool,
    pool: Pool | None = None,
    note: Note = lambda *_: None,
) -> Counter[Outcome]:
    """Seals the traces that have waited long enough. A `pool` may take some of the pages first."""
    due = due_traces(database, time.time() if now is None else now)
    pages = deque((tenant, page) for tenant, trace_ids in due.items() for page in batches(trace_ids, _AT_ONCE))
    counts: Counter[Outcome] = pool(pages, stopping, note) if pool else Counter()
    faults: list[Exception] = []
    while pages and len(faults) < _AT_ONCE and not stopping():
        tenant, page = pages.popleft()
        try:
            counts.update(outcomes := seal_page(database, tenant, page))
            note(tenant, outcomes)
        except Exception as error:  # one trace that the store will not take must not hold up the others
            faults.append(error)
            pages.extend((tenant, [key]) for key in page if len(page) > 1)
    if counts["erased"] and unwiped(database):  # the discarded spans stood in the files while they were staged
        wipe(database)
    if faults:
        raise faults[0]
    return counts


def seal_page(database: Database, tenant: str, trace_ids: list[str]) -> Counter[Outcome]:
    try:
        return Counter(outcome for outcome, _ in _Sealing(Store(database, tenant, "otlp"), trace_ids).run({}).values())
    except Conflict:  # another server is at it, and what that leaves is still due
        return Counter()


def import_parcels(store: Store, parcels: Mapping[str, Parcel]) -> dict[str, tuple[Outcome, str | None]]:
    """Seals them now, with whatever is staged of the same traces. Gives each trace's outcome and execution."""
    outcomes: dict[str, tuple[Outcome, str | None]] = {}
    in_order = sorted(parcels, key=lambda key: (min((span.start_ns for span in parcels[key].spans), default=0), key))
    for page in batches(in_order, _AT_ONCE):
        while page[0] not in outcomes:
            with suppress(Conflict):
                outcomes |= _Sealing(store, page).run({key: parcels[key] for key in page})
    if any(outcome == "erased" for outcome, _ in outcomes.values()) and unwiped(store.database):
        wipe(store.database)
    stage(store, {key: parcels[key] for key, (outcome, _) in outcomes.items() if outcome == "waiting"})
    return outcomes


class _Sealing:
    """Seals some traces in one commit, and raises Conflict unless it alone takes the staged rows that it read."""

    def __init__(self, store: Store, trace_ids: list[str]) -> None:
        self.store = store
        self.staged: dict[str, list[Any]] = defaultdict(list)
        query = select(staged_spans).where(*of_traces(store, staged_spans, trace_ids))
        for row in sorted(store.rows(query), key=lambda row: row.id):
            self.staged[row.trace_id].append(row)
        query = select(traces.c.trace_id, traces.c.execution_id).where(*of_traces(store, traces, trace_ids))
        self.sealed: dict[str, str | None] = {row.trace_id: row.execution_id for row in store.rows(query)}
        self.setup = put_setup(store, Configuration(adapter="trace"), [], ELSEWHERE)
        self.writes: dict[str, list[Write]] = defaultdict(list)  # by who sent the spans
        self.erased = ErasedSubjects(store)
        self.created: dict[str, str | None] = {}  # each new trace's execution, unless an erasure keeps it out
        self.amended: list[str] = []
        # The rows of traces that came due by a span with a remote parent, while their own root is still to come.
        self.postponed: list[str] = []

    def run(self, given: Mapping[str, Parcel]) -> dict[str, tuple[Outcome, str | None]]:
        outcomes, taken = {}, []
        for trace_id in dict.fromkeys([*given, *sorted(self.staged, key=lambda key: self.staged[key][0].id)]):
            rows, parcel = self.staged[trace_id], Parcel()
            for one in (given.get(trace_id, Parcel()), *(Parcel.from_bytes(row.body) for row in rows)):
                parcel += one
            if not given and trace_id not in self.sealed and not parcel.has_root and any(row.root_at for row in rows):
                self.postponed += [row.id for row in rows]
                continue
            sender = self.store if given else Store(self.store.database, self.store.tenant, rows[0].actor)
            outcomes[trace_id] = self._take(sender, trace_id, parcel)
            if outcomes[trace_id][0] != "waiting" or not given:  # log events alone come due only to be given up
                taken += [row.id for row in rows]
        self._commit(taken, discarding=any(self.staged[key] for key, (one, _) in outcomes.items() if one == "erased"))
        return outcomes

    def _take(self, sender: Store, trace_id: str, parcel: Parcel) -> tuple[Outcome, str | None]:
        if trace_id in self.sealed:
            execution_id = self.sealed[trace_id]
            return self._amend(sender, execution_id, parcel) if execution_id else "erased", execution_id
        if not parcel.spans:
            return "waiting", None
        if not parcel.is_of_ai:
            return "ignored", None
        arrived = min((row.received_at for row in self.staged[trace_id]), default=time.time())
        sealing = execution_write(sender, self.setup, parcel.beyond(Parcel()), datetime.fromtimestamp(arrived, UTC))
        if self._is_erased(cast(WorkflowExecution, sealing.record).started_at, parcel):
            self.created[trace_id] = None
            return "erased", None
        self.writes[sender.actor].append(sealing)
        self.created[trace_id] = sealing.record.id
        return "created", sealing.record.id

    def _amend(self, sender: Store, execution_id: str, parcel: Parcel) -> Outcome:
        owners = [execution_id, *(one.id for one in sender.find(Amendment, execution_id=execution_id))]
        pieces = [piece for some in sender.contents(owners, ["summary", "spans"]).values() for piece in some]
        if any(piece.erased for piece in pieces):
            return "erased"
        known = Parcel()
        for piece in pieces:
            if piece.slot == "spans" and piece.data:
                known += Parcel.from_bytes(piece.data)
        if not (late := parcel.beyond(known)):
            return "unchanged"
        known += late
        if self._is_erased(sender.get(WorkflowExecution, execution_id).started_at, known):
            return "erased"
        subjects = sorted({*pieces[0].value["subjects"], *subjects_among(known.named)})
        self.writes[sender.actor].append(amendment_write(sender, execution_id, subjects, late))
        self.amended.append(execution_id)
        return "amended"

    def _is_erased(self, began: str, parcel: Parcel) -> bool:
        """Says whether an erasure since the trace began would have taken it."""
        if not self.erased.may_cover(began):
            return False
        return self.erased.cover(began, subjects_among(parcel.named), [("spans", parcel.to_bytes())])

    def _commit(self, taken: Iterable[str], *, discarding: bool) -> None:
        with self.store.database.writing() as connection:
            if discarding:
                note_unwiped(self.store.database, new_id("batch"))
            for page in batches(sorted(taken)):
                if connection.execute(staged_spans.delete().where(staged_spans.c.id.in_(page))).rowcount != len(page):
                    raise Conflict("Another process took these spans first.")
            for page in batches(sorted(self.postponed)):
                connection.execute(staged_spans.update().where(staged_spans.c.id.in_(page)).values(root_at=None))
            inserts = Inserts(connection)
            for trace_id, execution_id in self.created.items():
                inserts.add(traces, (self.store.tenant, trace_id, execution_id))
            inserts.flush()
            if any_erased(connection, self.store, self.amended):
                raise Conflict("An execution was erased meanwhile.")
            for actor, writes in self.writes.items():
                write(connection, self.store.tenant, actor, writes)
            if self.erased.are_outdated(connection):
                raise Conflict("An erasure came meanwhile.")
