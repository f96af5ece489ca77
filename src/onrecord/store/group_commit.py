"""Commits whatever is waiting as one transaction, off the event loop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Self

from onrecord.domain.errors import Conflict
from onrecord.domain.record import Record
from onrecord.store.store import Store
from onrecord.store.writing import Write


class GroupCommit:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[tuple[list[Write], asyncio.Future[list[Record | None]]]] = []
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="onrecord-commit")
        self._draining: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._draining:
            await self._draining
        self._thread.shutdown()

    async def commit(self, write: Write) -> Record | None:
        """The record once it is durable, or None if another writer stored it first.

        The write goes through even if the caller is cancelled, because its answer is already paid for.
        """
        return (await self.commit_all([write]))[0]

    async def commit_all(self, writes: list[Write]) -> list[Record | None]:
        done = asyncio.get_running_loop().create_future()
        self._waiting.append((writes, done))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        stored: list[Record | None] = await done
        return stored

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            group, self._waiting = self._waiting, []
            together = [write for writes, _ in group for write in writes]
            try:
                stored = iter(await loop.run_in_executor(self._thread, self._write, together))
            except Exception as error:
                for _, done in group:
                    if not done.done():
                        done.set_exception(error)
                continue
            for writes, done in group:
                own = list(islice(stored, len(writes)))
                if not done.done():
                    done.set_result(own)

    def _write(self, writes: list[Write]) -> list[Record | None]:
        try:
            return list(self._store.commit(writes))
        except Conflict:
            return [None] if len(writes) == 1 else [self._write([write])[0] for write in writes]
