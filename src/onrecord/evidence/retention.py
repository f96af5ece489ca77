"""Erases by age. It is off until a tenant sets a period, and it passes over what is on hold."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import exists, select

from onrecord.assets.going_live import WRITABLE
from onrecord.domain.assets import Asset
from onrecord.domain.errors import BadInput
from onrecord.domain.evidence import Places, Retention
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.experiments import Experiment
from onrecord.domain.ids import timestamp
from onrecord.domain.intake import can_be_right
from onrecord.evidence.erasing import Erasing
from onrecord.evidence.holds import Cover, held_subjects
from onrecord.evidence.mentions import Search
from onrecord.evidence.planning import ErasurePlan, Request
from onrecord.evidence.reach import Reach
from onrecord.evidence.registry import KINDS
from onrecord.evidence.relations import pieces_left
from onrecord.experiments.design import candidates_of
from onrecord.experiments.lifecycle import state_of
from onrecord.store.database import Database
from onrecord.store.pinned import snapshot
from onrecord.store.store import Store, batches, type_of
from onrecord.store.tables import TABLES, contents

MAX_DAYS = 36_500
_EXECUTIONS_AT_ONCE, _ROWS_AT_ONCE = 1000, 50_000
_executions = TABLES[WorkflowExecution]

Adding = Callable[[Reach, list[Any]], None]


def check_days(days: int) -> int:
    if not 1 <= days <= MAX_DAYS:
        raise BadInput(f"A retention period is from 1 to {MAX_DAYS:,} days.")
    return days


def cutoff(days: int) -> str:
    return timestamp(datetime.now(UTC) - timedelta(days=days))


def tenants_with_a_period(database: Database) -> list[str]:
    """Lists the tenants that ever set a retention period."""
    with database.reading() as connection:
        return sorted(connection.scalars(select(TABLES[Retention].c.tenant).distinct()))


def expire(store: Store, days: int, *, confirm: bool) -> dict[str, int]:
    """Counts what is due, and with `confirm` erases it. Each batch is one erasure, so writers never wait long."""
    counts: Counter[str] = Counter()
    reason, search = f"Older than the retention period of {days:,} days.", Search()

    def take(add: Adding, items: list[Any]) -> None:
        request = Request("retention", reason, lambda reach: add(reach, items))
        with snapshot(store) as now:
            plan = ErasurePlan(now, request, search)
            holds, due = plan.holds, plan.counts
        if not holds:
            counts.update(Erasing(store, request, search).commit()[1]["counts"] if confirm else due)
        elif items[1:]:  # one of them would take something along that a hold covers, such as a file or a review
            take(add, items[: len(items) // 2])
            take(add, items[len(items) // 2 :])
        else:
            counts["held"] += add is Reach.add_executions

    for add, items in _expired(store, cutoff(days), _held(store, search), counts):
        take(add, items)
    return {"executions": 0, "dataset_rows": 0, "pieces": 0, "held": 0} | counts


def _expired(store: Store, before: str, held: Places, counts: Counter[str]) -> Iterator[tuple[Adding, list[Any]]]:
    """Gives batches of what is due, each with the way to add it to an erasure."""
    busy, in_use = _in_use(store, before)
    whole = exists().where(contents.c.owner == _executions.c.id, contents.c.position == 0, contents.c.salt.is_not(None))
    not_recent = ~_executions.c.started_at.between(before, timestamp())
    found = store.find(WorkflowExecution, not_recent, whole, source_execution_id=None)
    old = (one for one in found if _ages_from(one) < before)
    for page in batches((one.id for one in old if one.experiment_id not in busy), _EXECUTIONS_AT_ONCE):
        free = [key for key in page if key not in held]
        counts["held"] += len(page) - len(free)
        yield Reach.add_executions, free
    for dataset in store.find(Asset, kind="dataset"):
        if dataset.created_at < before and dataset.id not in in_use:
            rows = pieces_left(store, [dataset.id], "row").get(dataset.id, set()) - held.get(dataset.id, set())
            for some in batches(sorted(rows), _ROWS_AT_ONCE):
                yield partial(_add_rows, dataset.id), some
    # These may name a subject whose executions are long gone.
    ageing = [(kind.record, kind.ages_from) for kind in KINDS if kind.ages_from]
    aged = [one.id for kind, since in ageing for one in store.find(kind, sealed=True) if getattr(one, since) < before]
    aged += [one.id for one in store.find(Asset, kind=list(WRITABLE)) if one.created_at < before]  # why it was written
    if left := pieces_left(store, aged).keys() - held.keys():
        yield (lambda reach, ids: reach.records.update(ids)), sorted(left)


def _ages_from(execution: WorkflowExecution) -> str:
    """Gives an execution's start, or its arrival if the sender's clock cannot have been right."""
    started, arrived = map(datetime.fromisoformat, (execution.started_at, execution.created_at))
    return execution.started_at if can_be_right(started, arrived) else execution.created_at


def _add_rows(dataset_id: str, reach: Reach, positions: list[int]) -> None:
    reach.add_rows(dataset_id, positions)


def _held(store: Store, search: Search) -> Places:
    """Finds what holds cover, and the executions that it stems from, since erasing those would take it along."""
    with snapshot(store) as now:
        subjects = held_subjects(now)
        search.catch_up(now, subjects.values())
        held = Cover(now, subjects, search).places
    above = {key for key in held if type_of(key) is WorkflowExecution}
    while above:
        found = (one for page in batches(above) for one in store.find(WorkflowExecution, id=page))
        above = {one.source_execution_id for one in found if one.source_execution_id} - held.keys()
        held |= {key: set() for key in above}
    return held


def _in_use(store: Store, before: str) -> tuple[set[str], set[str]]:
    """Finds the experiments that are still at work, and the datasets of all that were active within the period."""
    busy, datasets = set(), set()
    for experiment in store.find(Experiment):
        state = state_of(store, experiment.id)
        if state.created_at >= before:
            busy |= {experiment.id} if state.status == "RUNNING" else set()
            setups = (store.get(Setup, one.setup_id) for one in candidates_of(store, experiment.id))
            datasets |= {pin.id for pin in (experiment.dataset, *(one.configuration.dataset for one in setups)) if pin}
        # A backtest's rows are ids, which its views and retries need.
        datasets |= {experiment.dataset.id} if experiment.origin == "backtest" else set()
    return busy, datasets
