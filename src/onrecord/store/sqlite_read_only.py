"""Reads a SQLite store that cannot be written, such as an archived copy, and leaves no file beside it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, NullPool, create_engine

from onrecord.domain.errors import StoreUnavailable


def is_read_only(path: Path) -> bool:
    return os.access(path, os.R_OK) and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))


def open_read_only(path: Path) -> Engine:
    """Makes a new connection for each read, since someone who may write can open or close the store at any time."""
    real = path.resolve()
    return create_engine("sqlite://", creator=lambda: _Reader(real), poolclass=NullPool, hide_parameters=True)


class _Reader(sqlite3.Connection):
    """Joins SQLite's locking where the log and its index exist. Otherwise it would have to create them."""

    def __init__(self, path: Path) -> None:
        has_log, has_index = (Path(f"{path}-{suffix}").exists() for suffix in ("wal", "shm"))
        self._path, self._locks, self._stamp = path, has_log and has_index, _stamp(path)
        how = "" if self._locks else "&vfs=unix-none" if has_log else "&immutable=1"
        super().__init__(f"{path.as_uri()}?mode=ro{how}", uri=True, isolation_level=None, check_same_thread=False)
        if has_log and not has_index:
            self.execute("PRAGMA locking_mode = EXCLUSIVE")  # which keeps the index in memory

    def saw_one_state(self) -> bool:
        return self._locks or _stamp(self._path) == self._stamp


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


@contextmanager
def unchanged_meanwhile(connection: Connection) -> Iterator[None]:
    """Raises if the file was written under a read that held no lock, whatever that read concluded."""
    reader = connection.connection.driver_connection
    assert isinstance(reader, _Reader)
    try:
        yield
    finally:
        if not reader.saw_one_state():
            raise StoreUnavailable("The store was written while it was being read without write access. Try again.")
