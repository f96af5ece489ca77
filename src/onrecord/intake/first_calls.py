"""A workflow's first call imports modules and takes locks, which a child forked just then would find held for ever."""

import os
import threading
from contextlib import suppress

from onrecord.store import sqlite_forks  # noqa: F401 - its fork hook must be the older, to run after this one

_WAIT_S = 5.0  # limited, since another library's fork hook may hold something that the first call needs

lock = threading.RLock()


def _let_go() -> None:
    with suppress(RuntimeError):  # the wait ran out
        lock.release()


def _start_anew() -> None:
    global lock
    lock = threading.RLock()


os.register_at_fork(before=lambda: lock.acquire(timeout=_WAIT_S), after_in_parent=_let_go, after_in_child=_start_anew)
