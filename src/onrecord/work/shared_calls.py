"""Blocks, Retry-After and the budget, held across all the workers on a job."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from onrecord.domain.calls import Model, Reply
from onrecord.domain.executions import Attempt, Step
from onrecord.domain.experiments import RunOptions
from onrecord.providers import Connections
from onrecord.providers.budget import Budget, BudgetSpent, Spent, fits, likely_cost
from onrecord.providers.calling import Blocked, Caller, Endpoint
from onrecord.work.board import Board, Reservation
from onrecord.work.history import History
from onrecord.work.strands import StrandStore

T = TypeVar("T")
_LOOK_FOR_ROOM_EVERY_S = 0.05


async def _change(store: StrandStore, change: Callable[[Board], T]) -> T:
    def apply() -> T:
        with store.changing() as (_, board):
            return change(board)

    return await asyncio.to_thread(apply)


class SharedBudget(Budget):
    def __init__(self, store: StrandStore, limit: float | None, earlier: Spent) -> None:
        super().__init__(limit, earlier)
        self._store = store
        self._charges: dict[object, float] = {}  # by the task that made the call
        self._in_line = asyncio.Lock()

    def charge(self, payee: str, amount: float) -> None:
        super().charge(payee, amount)
        self._charges[asyncio.current_task()] = amount

    @asynccontextmanager
    async def hold(self, payee: str, *, free: bool) -> AsyncIterator[None]:
        limit, key = self.limit, uuid.uuid4().hex
        if limit is None or free:
            yield
            return

        def reserve(board: Board) -> bool:
            board.spent = max(board.spent, self.earlier.usd)
            board.history = self.earlier.history | board.history
            likely = likely_cost(board.history.get(payee))
            held = [limit if hold.likely is None else hold.likely for hold in board.holds.values()]
            if fits(limit, board.spent, sum(held), len(held), likely):
                board.holds[key] = Reservation(strand=self._store.strand.number, likely=likely)
            elif not held:
                raise BudgetSpent(limit, board.spent)
            return key in board.holds

        def settle(board: Board) -> None:
            del board.holds[key]
            if charged:
                calls, total = board.history.get(payee, (0, 0.0))
                board.history[payee], board.spent = (calls + 1, total + charged), board.spent + charged

        async with self._in_line:
            while not await _change(self._store, reserve):
                await asyncio.sleep(_LOOK_FOR_ROOM_EVERY_S)
        self._charges.pop(asyncio.current_task(), None)
        try:
            yield
        except Blocked:  # before the call; any other way out leaves the hold to be written off
            charged = 0.0
            await _change(self._store, settle)
            raise
        charged = self._charges.pop(asyncio.current_task(), 0.0)
        await _change(self._store, settle)


class SharedCaller(Caller):
    """Reads the board before each try, which also stops a worker that has been taken over."""

    def __init__(self, store: StrandStore, connections: Connections, options: RunOptions, history: History) -> None:
        super().__init__(connections, options, SharedBudget(store, options.budget_usd, history.spent), history.steps)
        self._store = store

    async def call(self, model: Model, body: bytes, attempts: list[Attempt]) -> Step:
        endpoint = self.endpoint(model)
        if endpoint.blocked:
            raise Blocked(endpoint.blocked)

        def block(board: Board) -> None:
            news = board.endpoint(endpoint.name)
            news.blocked = news.blocked or endpoint.blocked

        try:
            return await super().call(model, body, attempts)
        except Blocked:
            await _change(self._store, block)
            raise

    async def _try(self, model: Model, body: bytes, endpoint: Endpoint) -> tuple[Reply, Step]:
        while (wait := await self._hear(endpoint)) > 0:
            await endpoint.wait(time.monotonic() + wait)
        reply, step = await super()._try(model, body, endpoint)
        if reply.outcome in ("answered", "failed"):
            await self._tell_of_answer(endpoint)
        return reply, step

    async def _hear(self, endpoint: Endpoint) -> float:
        """Reads the board, and returns the seconds that are still to be waited."""
        board, now = await asyncio.to_thread(self._store.board)
        news = board.endpoint(endpoint.name)
        if reason := news.blocked or endpoint.blocked:
            raise endpoint.block(reason)
        endpoint.exhausted_in_silence = news.exhausted_in_silence
        return news.resume_at - now

    async def _count_silence(self, endpoint: Endpoint) -> int:
        def count(board: Board) -> int:
            board.endpoint(endpoint.name).exhausted_in_silence += 1
            return board.endpoint(endpoint.name).exhausted_in_silence

        return await _change(self._store, count)

    async def _tell_of_answer(self, endpoint: Endpoint) -> None:
        """Ends a silence, so that a strand with a run of bad cases does not take the endpoint to be down."""

        def end_silence(board: Board) -> None:
            board.endpoint(endpoint.name).exhausted_in_silence = 0

        if endpoint.exhausted_in_silence:
            await _change(self._store, end_silence)

    async def _tell_to_wait(self, endpoint: Endpoint, reply: Reply) -> None:
        _, now = await asyncio.to_thread(self._store.board)
        await _change(self._store, lambda board: board.endpoint(endpoint.name).put_off(now, reply))
