"""Stops spending at a limit, counting the calls in flight at what such calls have cost."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache

from onrecord.analysis.wording import dollars
from onrecord.domain.calls import Message, Price, Usage
from onrecord.domain.conversations import readable
from onrecord.domain.executions import Step
from onrecord.domain.values import digest
from onrecord.providers import cost_of
from onrecord.providers.wire.turns import Media, turns_in

_CHARACTERS_OF_AN_IMAGE = 4000  # vendors count about a thousand tokens for a photograph


class BudgetSpent(Exception):
    def __init__(self, limit: float, spent: float) -> None:
        super().__init__(
            f"The budget of {dollars(limit)} allows no more calls: {dollars(spent)} is spent. "
            "Retry with a higher budget."
        )


def tokens_in(characters: int) -> int:
    """Returns a rough count of tokens, for estimates alone."""
    return characters // 4 + 1


def characters_in(messages: list[Message]) -> int:
    """Returns a prompt's length for `tokens_in`. An image or a file counts the same whatever its size."""
    media = sum(isinstance(part.meaning, Media) for turn in turns_in(messages) for part in turn.parts)
    return sum(len(readable(message)) for message in messages) + media * _CHARACTERS_OF_AN_IMAGE


def charge_for(step: Step) -> float:
    """Returns what a step counts toward a budget. Where the provider gave no usage, that is an estimate."""
    if step.kind != "model" or step.source != "live":
        return 0.0
    if step.cost_usd is not None or step.price is None or step.error:
        return step.cost_usd or 0.0
    usage = Usage(input_tokens=tokens_in(len(step.request)), output_tokens=tokens_in(len(step.text or "")))
    return cost_of(usage, Price.model_validate(step.price)) or 0.0


def likely_cost(history: tuple[int, float] | None) -> float | None:
    """Returns the mean cost of the calls so far, given their number and their total."""
    return history[1] / history[0] if history else None


@lru_cache(maxsize=1024)
def payee_of(target: str | None, model: str) -> str:
    """Names who is paid by a digest, since the name is stored and an address may hold a secret."""
    return digest(ascii((target, model)).encode())


@dataclass
class Spent:
    """What earlier passes spent. Without their history, a retry would make the very call that was just refused."""

    usd: float = 0.0
    history: dict[str, tuple[int, float]] = field(default_factory=dict)  # by payee: its calls, and their cost


def fits(limit: float, spent: float, held: float, in_flight: int, likely: float | None) -> bool:
    if likely is None:  # the first call of its kind goes alone
        return in_flight == 0 and spent < limit
    return spent + held + likely <= limit * (1 + 1e-9)


class Budget:
    def __init__(self, limit: float | None = None, earlier: Spent | None = None) -> None:
        self.limit, self.earlier = limit, earlier or Spent()
        self.spent, self.history = self.earlier.usd, dict(self.earlier.history)
        self.has_refused = False
        self._held = 0.0
        self._in_flight = 0
        self._changed = asyncio.Condition()

    def charge(self, payee: str, amount: float) -> None:
        calls, total = self.history.get(payee, (0, 0.0))
        self.history[payee] = calls + 1, total + amount
        self.spent += amount

    def _fits(self, payee: str, limit: float) -> bool:
        return fits(limit, self.spent, self._held, self._in_flight, likely_cost(self.history.get(payee)))

    @asynccontextmanager
    async def hold(self, payee: str, *, free: bool) -> AsyncIterator[None]:
        limit = self.limit
        if limit is None or free:
            yield
            return
        async with self._changed:
            await self._changed.wait_for(lambda: self._in_flight == 0 or self._fits(payee, limit))
            if not self._fits(payee, limit):
                self.has_refused = True
                raise BudgetSpent(limit, self.spent)
            likely = likely_cost(self.history.get(payee))
            held = limit if likely is None else likely
            self._held, self._in_flight = self._held + held, self._in_flight + 1
        try:
            yield
        finally:
            self._held, self._in_flight = self._held - held, self._in_flight - 1
            async with self._changed:
                self._changed.notify_all()
