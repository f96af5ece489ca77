"""Reads a workflow's production executions and scores in the order of the ledger.

The ledger's numbers follow the order of commits, so a check that remembers one number misses nothing that came late,
and reads nothing twice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select

from onrecord.domain.assets import Pin
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.ids import timestamp
from onrecord.domain.monitors import Named
from onrecord.domain.values import as_text
from onrecord.executions.actions import actions_of
from onrecord.executions.recorded import steps_in
from onrecord.store.store import Store, batches, load
from onrecord.store.tables import TABLES, events

REFERENCE_SIZE, _LARGEST_REFERENCE = 2000, 150_000
_EVENTS_AT_ONCE = 2000

# CROSS JOIN makes SQLite start from the range of events. A sealed execution's last event is the one that sealed it.
_EXECUTIONS = """
    SELECT event.sequence, own.body FROM events AS event CROSS JOIN executions AS own
    WHERE event.tenant = ? AND event.sequence >= ? AND event.sequence < ? AND own.id = event.record_id
    AND own.workflow = ? AND own.origin = 'production' AND own.sealed AND NOT EXISTS (
        SELECT 1 FROM events AS later
        WHERE later.record_id = event.record_id AND later.tenant = event.tenant AND later.sequence > event.sequence
    )
    ORDER BY event.sequence
"""
_SCORES = """
    SELECT event.sequence, own.body FROM events AS event CROSS JOIN evaluations AS own CROSS JOIN executions AS scored
    WHERE event.tenant = ? AND event.sequence >= ? AND event.sequence < ? AND own.id = event.record_id
    AND scored.id = own.execution_id AND scored.workflow = ? AND scored.origin = 'production' AND own.check_for = ''
    ORDER BY event.sequence
"""

Ended = tuple[int, WorkflowExecution]  # with the position at which it ended
Ingredient = Pin | str  # an asset version, or a served model


@dataclass(frozen=True)
class Reading:
    """What a monitor reads in an execution's content."""

    names: dict[Named, list[str]]  # its decision, and its actions in sorted order
    routes: list[tuple[str, str]]  # each model that it asked for, and the one that answered


def ranges(start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cuts a range of positions into pages."""
    return ((first, min(first + _EVENTS_AT_ONCE, end)) for first in range(start, end, _EVENTS_AT_ONCE))


def ended_in(store: Store, workflow: str, start: int, end: int) -> Iterator[Ended]:
    """Gives the executions that ended from one position up to, and not including, another."""
    for first, last in ranges(start, end):
        rows = store.fetch(_EXECUTIONS, (store.tenant, first, last, workflow))
        yield from ((position, load(WorkflowExecution, body)) for position, body in rows)


def ended_before(store: Store, workflow: str, end: int, floor: int) -> Iterator[Ended]:
    """Gives the executions that ended before a position, latest first, back to the position `floor`."""
    for last in range(end, floor, -_EVENTS_AT_ONCE):
        yield from reversed(list(ended_in(store, workflow, max(floor, last - _EVENTS_AT_ONCE), last)))


def own_scores_in(store: Store, workflow: str, start: int, end: int) -> list[tuple[int, EvaluationResult]]:
    """Gives the scores from the workflow's own evaluators. What people scored later is no random sample."""
    rows = store.fetch(_SCORES, (store.tenant, start, end, workflow))
    results = ((position, load(EvaluationResult, body)) for position, body in rows)
    return [(position, result) for position, result in results if not result.retrospective]


def start_of_reference(store: Store, workflow: str, before: int, since: datetime | None = None) -> int:
    """Gives the position from which the workflow's last executions before another position are read.

    With `since`, they reach back to that moment too, since a few busy hours do not show how the mix varies in a week.
    """
    executions = TABLES[WorkflowExecution]
    first_event = select(func.min(events.c.sequence)).where(
        events.c.record_id == executions.c.id, events.c.tenant == executions.c.tenant
    )
    began = first_event.scalar_subquery()
    own = store.where(executions, origin="production", workflow=workflow)
    query = select(began).select_from(executions).where(*own, began < before).order_by(executions.c.id.desc())
    rows = [*store.rows(query.limit(REFERENCE_SIZE))]
    if since and len(rows) == REFERENCE_SIZE:
        rows += store.rows(query.where(executions.c.started_at >= timestamp(since)).limit(_LARGEST_REFERENCE))
    return min((row[0] for row in rows), default=before)


def position_of(store: Store, record_id: str) -> int:
    """Gives the position of a record's first event."""
    return int(store.rows(select(func.min(events.c.sequence)).where(*store.where(events, record_id=record_id)))[0][0])


def began_at(execution: WorkflowExecution) -> float:
    """Gives when an execution began in epoch seconds, or when it arrived if its sender's clock is ahead."""
    return datetime.fromisoformat(min(execution.started_at, execution.created_at)).timestamp()


def ingredients_of(store: Store, execution: WorkflowExecution) -> list[Ingredient]:
    return list(dict.fromkeys([*store.get(Setup, execution.setup_id).configuration.pins, *execution.served_models]))


def readings_of(store: Store, ids: Sequence[str]) -> dict[str, Reading]:
    """Reads the content of executions, and leaves out those that are erased."""
    readings = {}
    for page in batches(ids, 64):
        for key, pieces in store.contents(page, ["summary", "step"]).items():
            summaries = [piece for piece in pieces if piece.slot == "summary"]
            if not summaries or summaries[-1].erased:
                continue
            decision, steps = summaries[-1].value["decision"], steps_in(pieces)
            [actions] = actions_of([steps], has_decision=decision is not None)
            readings[key] = Reading(
                {
                    "decision": [] if decision is None else [as_text(decision)],
                    "action": sorted({action.name for action in actions}),
                },
                [(step.name, step.served_model) for step in steps if step.kind == "model" and step.served_model],
            )
    return readings
