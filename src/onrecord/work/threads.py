"""The one bridge between threads and event loops: a coroutine that has a thread and a loop of its own.

It serves callers that have no loop, those that must not give up theirs, and work that must not hold up other work.
"""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import Context
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")
R = TypeVar("R")


class LoopThread(Generic[T]):
    """Starts the work at once, without the caller's context variables."""

    def __init__(self, work: Coroutine[Any, Any, T], name: str = "onrecord-job") -> None:
        self.finished: Future[T | None] = Future()  # gives None once cancelled work has saved what it has
        self.finished.set_running_or_notify_cancel()
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(work, context=Context())
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        Context().run(self._thread.start)

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop):
                result = self._loop.run_until_complete(self._task)
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and self._task.cancelling():
                self.finished.set_result(None)
            else:
                self.finished.set_exception(error)
        else:
            self.finished.set_result(result)

    @property
    def alive(self) -> bool:
        """Tells whether the thread runs, which it does not in a forked child."""
        return self._thread.is_alive()

    def run(self, work: Coroutine[Any, Any, R]) -> R:
        """Runs more work on the same loop, and waits for its result."""
        return Context().run(asyncio.run_coroutine_threadsafe, work, self._loop).result()

    def cancel(self) -> None:
        """Asks the work to stop, without waiting for it. A second call would interrupt its saving."""
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._task.cancel)


def run_here(job: Coroutine[Any, Any, T]) -> T:
    """Runs a job to its end, whether or not the caller has an event loop, as a notebook does.

    Ctrl-C cancels the job, waits for it to save what it has, and is raised again. A second one does not wait.
    """
    running = LoopThread(job)
    try:
        while not running.finished.done():
            wait([running.finished], 0.2)  # a signal that lands on another thread does not end a wait
        return cast(T, running.finished.result())
    except KeyboardInterrupt:
        running.cancel()
        running.finished.exception()
        raise
