"""What earlier passes over a piece of work spent, got answered, and counted against its cases."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Column, ColumnElement, func, select

from onrecord.domain.executions import Step
from onrecord.providers.budget import Spent, charge_for, payee_of
from onrecord.providers.calling import Earlier
from onrecord.store.store import PAGE, Store

# Executions or evaluations: a column whose value is the same in those that call the same models, and conditions.
ResultQuery = tuple[Column[Any], Sequence[ColumnElement[bool]]]


@dataclass(frozen=True)
class History:
    spent: Spent = field(default_factory=Spent)
    suspects: Collection[str] = ()
    steps: Earlier | None = None  # recent calls, of which one may be sent again as a control


def history_of(store: Store, endings: Iterable[str], *results: ResultQuery) -> History:
    """Reads the history. `endings` are the ids of the records that keep what each pass left over."""
    left = [piece.value for pieces in store.contents(endings, ["leftover"]).values() for piece in pieces if piece.value]
    spent = Spent(sum(one["controls_usd"] for one in left))
    for some in results:
        _add_spending(store, spent, some)
    suspects = {name for one in left for name in one["suspects"]}
    return History(spent, suspects, lambda: (step for some in results for step in _recent_steps(store, some)))


def _add_spending(store: Store, spent: Spent, results: ResultQuery) -> None:
    """Adds what the results cost. One of each group shows how the group's cost is shared among models."""
    alike, conditions = results
    columns = alike.table.c
    sums = select(func.max(columns.id), func.count(), func.sum(columns.spent_usd))
    for sample, count, total in store.rows(sums.where(*conditions, columns.spent_usd > 0).group_by(alike)):
        spent.usd += total
        steps = _steps_in(store, [sample])
        charges = [(payee_of(step.target, step.name), charge) for step in steps if (charge := charge_for(step))]
        for payee, charge in charges:
            calls, cost = spent.history.get(payee, (0, 0.0))
            spent.history[payee] = calls + count, cost + total * charge / sum(one for _, one in charges)


def _recent_steps(store: Store, results: ResultQuery) -> Iterator[Step]:
    alike, conditions = results
    columns = alike.table.c
    for [value] in store.rows(select(alike).where(*conditions).distinct()):
        newest = select(columns.id).where(*conditions, alike == value, columns.sealed).order_by(columns.id.desc())
        yield from _steps_in(store, [row.id for row in store.rows(newest.limit(PAGE))])


def _steps_in(store: Store, owners: Iterable[str]) -> Iterator[Step]:
    found = store.contents(owners, ["step"]).values()
    return (Step(**piece.value) for pieces in found for piece in pieces if not piece.erased)
