"""Locks between threads and processes alike. Each dies with its holder."""

import fcntl
import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_descriptors: set[int] = set()
_POLL_S = 0.002


@contextmanager
def file_lock(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Gives False if it is another's and `wait` is off."""
    descriptor, process = _open(path), os.getpid()
    try:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            held = True
        except BlockingIOError:
            held = False
        yield held
    finally:
        _close(descriptor, process)


class OpenLock:
    """An exclusive lock whose file stays open, for one that is taken many times a second."""

    def __init__(self, path: Path) -> None:
        self._descriptor = _open(path)
        self.close = weakref.finalize(self, _close, self._descriptor, os.getpid())
        self.close.atexit = False  # an application may record until its very end

    def acquire(self, timeout_s: float) -> bool:
        """Takes the lock, or gives False once the time has passed."""
        deadline = time.monotonic() + timeout_s
        while True:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    return False
            time.sleep(_POLL_S)

    def release(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)


def _open(path: Path) -> int:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    _descriptors.add(descriptor := os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    return descriptor


def _close(descriptor: int, process: int) -> None:
    if os.getpid() == process:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough while a fork has a copy of the descriptor
        _descriptors.remove(descriptor)
        os.close(descriptor)


def _close_copies() -> None:
    """Closes a forked child's copies of the locks, which would outlive a parent that was killed."""
    while _descriptors:
        os.close(_descriptors.pop())


os.register_at_fork(after_in_child=_close_copies)
