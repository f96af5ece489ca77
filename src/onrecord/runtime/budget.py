"""Stops spending at a limit, counting the calls in flight at what such calls have cost."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Table, func, select

from onrecord.analysis.wording import dollars
from onrecord.domain.calls import Price, Usage
from onrecord.domain.executions import Step
from onrecord.providers import cost_of
from onrecord.store.store import Store


class BudgetSpent(Exception):
    def __init__(self, limit: float, spent: float) -> None:
        super().__init__(
            f"The budget of {dollars(limit)} allows no more calls: {dollars(spent)} is spent. "
            "Give a higher one with --budget-usd."
        )


def tokens_in(characters: int) -> int:
    """A rough count, for estimates alone."""
    return characters // 4 + 1


def charge_for(step: Step) -> float:
    """What a step counts toward a budget. Where the provider gave no usage, that is an estimate."""
    if step.kind != "model" or step.source != "live":
        return 0.0
    if step.cost_usd is not None or step.price is None or step.error:
        return step.cost_usd or 0.0
    usage = Usage(input_tokens=tokens_in(len(step.request)), output_tokens=tokens_in(len(step.text or "")))
    return cost_of(usage, Price.model_validate(step.price)) or 0.0


def likely_cost(history: tuple[int, float] | None) -> float | None:
    """From the number of such calls so far, and their cost."""
    return history[1] / history[0] if history else None


@dataclass(frozen=True)
class Spent:
    """By earlier passes, and on how many executions and scores."""

    usd: float = 0.0
    results: int = 0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(self.usd + other.usd, self.results + other.results)

    @classmethod
    def on(cls, store: Store, table: Table, *conditions: ColumnElement[bool]) -> "Spent":
        usd = table.c.spent_usd
        [(total, paid)] = store.rows(select(func.sum(usd), func.count(func.nullif(usd, 0.0))).where(*conditions))
        return cls(total or 0.0, paid)


NOTHING = Spent()


def fits(limit: float, spent: float, held: float, in_flight: int, likely: float | None, earlier: Spent) -> bool:
    if likely is None:  # the first call of its kind goes alone
        if in_flight or spent >= limit:
            return False
        likely = earlier.usd / (earlier.results or 1)  # or a retry would make the call that was just refused
    return spent + held + likely <= limit * (1 + 1e-9)


class Budget:
    def __init__(self, limit: float | None = None, earlier: Spent = NOTHING) -> None:
        self.limit, self.earlier, self.spent = limit, earlier, earlier.usd
        self._held = 0.0
        self._in_flight = 0
        self._history: dict[Hashable, tuple[int, float]] = {}
        self._changed = asyncio.Condition()

    def charge(self, payee: Hashable, amount: float) -> None:
        calls, total = self._history.get(payee, (0, 0.0))
        self._history[payee] = calls + 1, total + amount
        self.spent += amount

    def _fits(self, payee: Hashable, limit: float) -> bool:
        return fits(limit, self.spent, self._held, self._in_flight, likely_cost(self._history.get(payee)), self.earlier)

    @asynccontextmanager
    async def hold(self, payee: Hashable, *, free: bool) -> AsyncIterator[None]:
        limit = self.limit
        if limit is None or free:
            yield
            return
        async with self._changed:
            await self._changed.wait_for(lambda: self._in_flight == 0 or self._fits(payee, limit))
            if not self._fits(payee, limit):
                raise BudgetSpent(limit, self.spent)
            likely = likely_cost(self._history.get(payee))
            held = limit if likely is None else likely
            self._held, self._in_flight = self._held + held, self._in_flight + 1
        try:
            yield
        finally:
            self._held, self._in_flight = self._held - held, self._in_flight - 1
            async with self._changed:
                self._changed.notify_all()
