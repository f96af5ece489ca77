"""Commits whatever is waiting as one transaction, off the event loop."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Self

from onrecord.domain.errors import Conflict
from onrecord.domain.record import Record
from onrecord.store.postgres import Deadlock
from onrecord.store.store import Store
from onrecord.store.writing import Write

_ENOUGH_FOR_A_GROUP = 32  # a larger one costs hardly less for each write
_QUIET_TURNS = 3  # of the event loop. Writers that queue for a lock arrive two turns apart


class GroupCommit:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[tuple[Sequence[Write], asyncio.Future[Record | None]]] = []
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="onrecord-commit")
        self._draining: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._draining:
            await self._draining
        self._thread.shutdown()

    def commit(self, write: Write, *alongside: Write) -> asyncio.Future[Record | None]:
        """Gives the record once it is durable with all that is `alongside`, or None if another writer was first.

        The write goes through even if the caller is cancelled, because its answer is already paid for.
        """
        done = asyncio.get_running_loop().create_future()
        self._waiting.append(((write, *alongside), done))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return done

    async def commit_all(self, writes: Sequence[Write]) -> None:
        """Commits each write by itself, so that one conflict spoils no other."""
        await asyncio.gather(*map(self.commit, writes))

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            await self._let_a_burst_arrive()
            group, self._waiting = self._waiting, []
            try:
                outcomes = await loop.run_in_executor(self._thread, self._write, [writes for writes, _ in group])
            except Exception as error:
                outcomes = [error] * len(group)
            for (_, done), outcome in zip(group, outcomes, strict=True):
                if done.done():
                    continue
                if isinstance(outcome, Exception):
                    done.set_exception(outcome)
                    done.exception()  # or asyncio prints a traceback for a caller that was cancelled
                else:
                    done.set_result(outcome)

    async def _let_a_burst_arrive(self) -> None:
        """Yields to the event loop while writes keep coming, since much of a commit's cost is the same for any size.

        It sets no timer, so a lone write waits for nothing but other work that is ready to run.
        """
        seen = 0
        while seen < len(self._waiting) < _ENOUGH_FOR_A_GROUP:
            seen = len(self._waiting)
            for _ in range(_QUIET_TURNS):
                await asyncio.sleep(0)

    def _write(self, units: list[Sequence[Write]]) -> list[Record | Exception | None]:
        try:
            stored = self._store.commit([write for unit in units for write in unit])
        except (Conflict, Deadlock) as error:  # two groups deadlock if they hold the same cases in another order
            if len(units) > 1:
                return [self._write([unit])[0] for unit in units]
            return [error if isinstance(error, Deadlock) else None]
        return [stored[first] for first in accumulate(map(len, units[:-1]), initial=0)]
