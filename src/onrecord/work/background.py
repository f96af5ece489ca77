"""An event loop on a thread of its own, for callers that have none or must not give up theirs."""

import asyncio
import atexit
import contextvars
import threading
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self.cleanup = AsyncExitStack()  # closed when the program ends
        self._loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self._loop.run_forever, name="onrecord-calls", daemon=True)
        contextvars.Context().run(thread.start)
        atexit.register(lambda: thread.is_alive() and self.run(self.cleanup.aclose()))

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self._loop).result()
