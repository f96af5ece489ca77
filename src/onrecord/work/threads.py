"""Each piece of work gets a thread and an event loop of its own, so that none can hold up another."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

_LOOK_FOR_STOP_EVERY_S = 0.1


def on_own_thread(work: Callable[[], Coroutine[Any, Any, None]], stop: threading.Event) -> Future[None]:
    """Setting `stop` cancels the work. The future is done once the work has saved what it has."""
    finished: Future[None] = Future()
    finished.set_running_or_notify_cancel()

    async def main() -> None:
        task = asyncio.create_task(work())
        while not task.done() and not stop.is_set():
            await asyncio.wait([task], timeout=_LOOK_FOR_STOP_EVERY_S)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    def run() -> None:
        try:
            finished.set_result(asyncio.run(main()))
        except BaseException as error:
            finished.set_exception(error)

    threading.Thread(target=run, name="onrecord-job", daemon=True).start()
    return finished
