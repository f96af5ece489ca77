"""Runs blocking work for async code on threads of our own.

The loop's default executor belongs to the application, whose own work, such as resolving a host name, waits there.
"""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_THREADS = 1024  # each is started only when none is idle


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "onrecord")


def start(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
    try:
        return _threads(os.getpid()).submit(copy_context().run, function, *args, **kwargs)
    except RuntimeError:  # the interpreter is exiting, and starts no thread
        done: Future[T] = Future()
        done.set_result(function(*args, **kwargs))
        return done


async def finished(work: Future[T]) -> T:
    """Waits for the work, which goes on if the waiting task is cancelled."""
    return await asyncio.shield(asyncio.wrap_future(work))


def is_on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
