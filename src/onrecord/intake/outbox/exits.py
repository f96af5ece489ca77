"""Has a process deliver its outbox on the ways out that skip Python's exit handlers."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, Protocol


class Leaving(Protocol):
    def close(self) -> None:
        """Delivers what waits, at the process's end."""

    def hurry(self, *, is_dying: bool) -> None:
        """Delivers what waits from within a signal handler, and from then on each execution as it ends."""


_by_process: dict[int, list[Leaving]] = {}


def on_exit(recorder: Leaving) -> None:
    _by_process.setdefault(os.getpid(), []).append(recorder)
    atexit.register(recorder.close)
    if util := sys.modules.get("multiprocessing.util"):  # its workers leave through os._exit
        util.Finalize(None, recorder.close, exitpriority=0)
    catch_termination()


def forget(recorder: Leaving) -> None:
    atexit.unregister(recorder.close)
    _by_process[os.getpid()] = [one for one in _by_process.get(os.getpid(), []) if one is not recorder]


class _Handler:
    """Delivers, and then does what SIGTERM did before."""

    def __init__(self, before: Callable[[int, FrameType | None], Any] | int) -> None:
        self._before = before

    def __call__(self, number: int, frame: FrameType | None) -> None:
        for recorder in _by_process.get(os.getpid(), []):
            recorder.hurry(is_dying=not callable(self._before))
        if callable(self._before):
            self._before(number, frame)
        else:
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)


def catch_termination() -> None:
    """Puts a handler before the one that SIGTERM has. Only the main thread can, so elsewhere it does nothing."""
    before = signal.getsignal(signal.SIGTERM)
    is_ours_or_none = isinstance(before, _Handler) or before in (None, signal.SIG_IGN)
    if before is not None and not is_ours_or_none and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _Handler(before))
