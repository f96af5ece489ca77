"""Stops spending at a limit, counting the calls in flight at what such calls have cost."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from onrecord.analysis.wording import dollars
from onrecord.domain.calls import Price, Usage
from onrecord.domain.executions import Step
from onrecord.providers import cost_of


class BudgetSpent(Exception):
    pass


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


class Budget:
    def __init__(self, limit: float | None = None, spent: float = 0.0) -> None:
        self.limit, self.spent = limit, spent
        self._held = 0.0
        self._in_flight = 0
        self._history: dict[Hashable, tuple[int, float]] = {}
        self._changed = asyncio.Condition()

    def charge(self, payee: Hashable, amount: float) -> None:
        calls, total = self._history.get(payee, (0, 0.0))
        self._history[payee] = calls + 1, total + amount
        self.spent += amount

    def _likely(self, payee: Hashable) -> float | None:
        calls, total = self._history.get(payee, (0, 0.0))
        return total / calls if calls else None

    def _fits(self, payee: Hashable, limit: float) -> bool:
        likely = self._likely(payee)
        if likely is None:  # the first call of its kind goes alone
            return self._in_flight == 0 and self.spent < limit
        return self.spent + self._held + likely <= limit * (1 + 1e-9)

    @asynccontextmanager
    async def hold(self, payee: Hashable, *, free: bool) -> AsyncIterator[None]:
        limit = self.limit
        if limit is None or free:
            yield
            return
        async with self._changed:
            await self._changed.wait_for(lambda: self._in_flight == 0 or self._fits(payee, limit))
            if not self._fits(payee, limit):
                raise BudgetSpent(
                    f"The budget of {dollars(limit)} allows no more calls: {dollars(self.spent)} is spent. "
                    "Give a higher one with --budget-usd."
                )
            likely = self._likely(payee)
            held = limit if likely is None else likely
            self._held, self._in_flight = self._held + held, self._in_flight + 1
        try:
            yield
        finally:
            self._held, self._in_flight = self._held - held, self._in_flight - 1
            async with self._changed:
                self._changed.notify_all()
