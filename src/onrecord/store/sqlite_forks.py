"""No SQLite connection may cross a fork.

The child would inherit the belief that it holds the file's locks, but not the locks. The parent, on closing, would then
remove the log that the child is writing to, and the child's commits would be lost without an error.
"""

import os
import sqlite3
import threading
import time
from typing import Any, Protocol
from weakref import WeakKeyDictionary, WeakSet

from onrecord.domain.errors import StoreUnavailable

_WAIT_S = 2.0  # for other threads to finish with their connections


class Owner(Protocol):
    def close_idle(self) -> None: ...

    def forget_other_threads(self) -> None: ...


_owners: WeakSet[Owner] = WeakSet()
_open: WeakKeyDictionary["Tracked", tuple[int, str]] = WeakKeyDictionary()  # the process that opened it, and the file
_opening = threading.RLock()


class Tracked(sqlite3.Connection):
    def __init__(self, path: str, /, **options: Any) -> None:
        real = os.path.realpath(path)
        with _opening:
            if any(file == real and process != os.getpid() for process, file in _open.copy().values()):
                raise StoreUnavailable(
                    f"This process was forked while {path} was in use, so what it wrote there could be lost. "
                    "Start workers with `spawn`, or fork them before the first use of onrecord."
                )
            super().__init__(path, **options)
            _open[self] = os.getpid(), real

    def close(self) -> None:
        super().close()
        _open[self] = 0, ""


def close_before_forks(owner: Owner) -> None:
    with _opening:
        _owners.add(owner)


def _before_fork() -> None:
    _opening.acquire()
    deadline = time.monotonic() + _WAIT_S
    while any(process == os.getpid() for process, _ in _open.copy().values()) and time.monotonic() < deadline:
        for owner in list(_owners):
            owner.close_idle()
        time.sleep(0.001)


def _in_child() -> None:
    _opening.release()
    for owner in list(_owners):
        owner.forget_other_threads()


os.register_at_fork(before=_before_fork, after_in_parent=_opening.release, after_in_child=_in_child)
