"""SQLite's settings, and its one writer."""

import logging
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

from onrecord.store.file_locks import OpenLock
from onrecord.store.sqlite_forks import Tracked, close_before_forks

_BUSY_TIMEOUT_S = 600  # another process may be storing a dataset at the size limit
_SETTINGS = (
    "synchronous = FULL",
    "fullfsync = ON",  # on macOS a plain fsync leaves the data in the drive's cache
    "secure_delete = ON",
    "recursive_triggers = ON",  # or REPLACE would delete a sealed row unchallenged
    "cache_size = -16000",  # this and the log take 16 MB each, so that indexes' pages are rewritten less
    "wal_autocheckpoint = 4000",
)
_MOUNTS = Path("/proc/self/mounts")
_NETWORK_FILE_SYSTEMS = {"nfs", "nfs4", "cifs", "smb3", "9p", "afs", "ceph", "lustre", "fuse.glusterfs", "fuse.sshfs"}


def open_sqlite(path: Path) -> Engine:
    if not path.exists():
        with suppress(OSError):  # connecting then says what is wrong
            path.touch(0o600)
    _warn_of_network_file_system(path)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None, "factory": Tracked},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        for pragma in _SETTINGS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def copy_into(connection: Connection, source: Path) -> None:
    """Replaces the connection's database with another file's, in one transaction."""
    target: Any = connection.connection.dbapi_connection
    with closing(Tracked(str(source))) as original:
        original.backup(target)


def _warn_of_network_file_system(path: Path) -> None:
    """Warns where Linux says that other machines may share the file, since the log's index is in shared memory."""
    real, kinds = path.resolve(), {}
    with suppress(OSError):
        for line in _MOUNTS.read_bytes().splitlines():
            _, place, kind, *_ = os.fsdecode(line).split(" ")
            kinds[Path(place.replace("\\040", " "))] = kind
    kind = next((kinds[place] for place in (real, *real.parents) if place in kinds), "")
    if kind in _NETWORK_FILE_SYSTEMS:
        logging.getLogger("onrecord").warning(
            "%s is on a network file system (%s), where SQLite can lose or damage records, and will if two machines "
            "use it. Set ONRECORD_HOME to a folder on a local disk, or use PostgreSQL.",
            path,
            kind,
        )


@dataclass
class _Open:
    connection: Connection
    driver: Any
    lock: OpenLock
    flushed: bool = True


class Writer:
    """Threads take turns here instead of polling SQLite's lock, and share one connection, whose cache stays warm.

    Processes take turns by a lock file, which covers a commit and the checkpoint that may follow it. SQLite's own lock
    does not, and before 3.51.3 a checkpoint that overlaps another connection's commit can lose committed pages
    (https://sqlite.org/wal.html#walresetbug).
    """

    def __init__(self, engine: Engine, lock_file: Path) -> None:
        self.turn, self._engine, self._lock_file = threading.RLock(), engine, lock_file
        self._open: _Open | None = None
        self._idle = True
        close_before_forks(self)

    @contextmanager
    def begin(self, flushed: bool, *, transaction: bool = True) -> Iterator[Connection]:
        """Shuts out every other writer for the thread whose turn it is, and as a rule begins a transaction."""
        if not self._idle:  # Ctrl-C came between two lines, and left a transaction open
            self._disconnect()
        self._idle = False
        try:
            self._open = own = self._open or self._connect()
            if flushed != own.flushed:
                own.driver.execute(f"PRAGMA synchronous = {'FULL' if flushed else 'NORMAL'}")
                own.flushed = flushed
            if not own.lock.acquire(_BUSY_TIMEOUT_S):
                raise sqlite3.OperationalError("database is locked")
            if transaction:
                own.driver.execute("BEGIN IMMEDIATE")  # one that began as a reader could not wait for the write lock
            yield own.connection
            own.connection.commit()  # which does nothing if all went straight to the driver
            own.driver.commit()
            own.lock.release()
        except GeneratorExit:  # it was abandoned, and the turn may be another thread's by now
            raise
        except BaseException:
            self._disconnect()
            raise
        self._idle = True

    def read_if_idle(self, sql: str, values: Sequence[Any]) -> list[Any] | None:
        if self._idle and self.turn.acquire(blocking=False):  # whoever has the turn may be waiting for another process
            try:
                if self._idle and self._open:
                    return list(self._open.driver.execute(sql, values))
            finally:
                self.turn.release()
        return None

    def close(self) -> None:
        with self.turn:
            self._disconnect()

    def close_idle(self) -> None:
        self._engine.pool.dispose()
        if self._open and self.turn.acquire(timeout=0.01):
            try:
                if self._idle:
                    self._disconnect()
            finally:
                self.turn.release()

    def forget_other_threads(self) -> None:
        self.turn, self._open = threading.RLock(), None
        self._engine.dispose(close=False)

    def _connect(self) -> _Open:
        try:
            lock = OpenLock(self._lock_file)
        except OSError as error:
            raise sqlite3.OperationalError(f"{self._lock_file}: {error.strerror}") from error
        connection = self._engine.connect()
        opened = _Open(connection, connection.connection.driver_connection, lock)
        connection.detach()  # so that its setting never reaches the pool
        return opened

    def _disconnect(self) -> None:
        """Closes through the driver, since SQLAlchemy leaves a detached connection open once Ctrl-C has met it."""
        if own := self._open:
            with suppress(sqlite3.Error):
                own.driver.rollback()  # closing would put that off while a traceback holds a cursor
            own.driver.close()
            own.lock.close()
            if not own.connection.invalidated:
                own.connection.invalidate()
        self._open, self._idle = None, True
