"""Runs a job in this process, whether or not the caller already has an event loop, as a notebook does."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run_here(job: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C cancels the job, waits for it to save what it has, and is raised again. A second one does not wait."""
    started: Future[asyncio.Task[Any] | None] = Future()
    finished: Future[T] = Future()

    async def main() -> T:
        started.set_result(asyncio.current_task())
        return await job

    def work() -> None:
        try:
            finished.set_result(asyncio.run(main()))
        except BaseException as error:
            finished.set_exception(error)

    threading.Thread(target=work, name="onrecord-job", daemon=True).start()
    try:
        while not finished.done():
            wait([finished], 0.2)  # a signal that lands on another thread does not end a wait
        return finished.result()
    except KeyboardInterrupt:
        if task := started.result():
            with suppress(RuntimeError):  # the loop has just closed
                task.get_loop().call_soon_threadsafe(task.cancel)
        finished.exception()
        raise
