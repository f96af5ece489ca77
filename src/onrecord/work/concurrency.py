"""A fixed number of workers over one stream of work."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


async def work_through(items: Iterable[T], handle: Callable[[T], Awaitable[None]], workers: int) -> None:
    """Takes the items in order. The first error stops the others and is raised as itself."""
    shared = iter(items)

    async def work() -> None:
        for item in shared:
            await handle(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(workers):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
