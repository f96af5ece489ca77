"""Locks between threads and processes alike. Each dies with its holder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_descriptors: set[int] = set()


@contextmanager
def file_lock(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Gives False if it is another's and `wait` is off."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    process = os.getpid()
    _descriptors.add(descriptor := os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    try:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            held = True
        except BlockingIOError:
            held = False
        yield held
    finally:
        if os.getpid() == process:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough while a fork has a copy of the descriptor
            _descriptors.remove(descriptor)
            os.close(descriptor)


def _close_copies() -> None:
    """Closes a forked child's copies of the locks, which would outlive a parent that was killed."""
    while _descriptors:
        os.close(_descriptors.pop())


os.register_at_fork(after_in_child=_close_copies)
