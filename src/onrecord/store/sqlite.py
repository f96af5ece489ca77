"""SQLite's settings, and its one writer."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

from onrecord.store.sqlite_forks import Tracked, close_before_forks

_BUSY_TIMEOUT_S = 600  # another process may be storing a dataset at the size limit
_ROOM = ("cache_size = -16000", "wal_autocheckpoint = 4000")  # 16 MB each, so that indexes' pages are rewritten less


def open_sqlite(path: Path) -> Engine:
    if not path.exists():
        with suppress(OSError):  # connecting then says what is wrong
            path.touch(0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None, "factory": Tracked},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        # Without recursive triggers, REPLACE would delete a sealed row unchallenged.
        for pragma in ("synchronous = FULL", "secure_delete = ON", "recursive_triggers = ON", *_ROOM):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def copy_into(connection: Connection, source: Path) -> None:
    """Replaces the connection's database with another file's, in one transaction."""
    target: Any = connection.connection.driver_connection
    with closing(Tracked(str(source))) as original:
        original.backup(target)


@dataclass
class _Open:
    connection: Connection
    driver: Any
    flushed: bool = True


class Writer:
    """Threads take turns here instead of polling SQLite's lock, and share one connection, whose cache stays warm."""

    def __init__(self, engine: Engine) -> None:
        self.turn, self._engine = threading.RLock(), engine
        self._open: _Open | None = None
        self._idle = True
        close_before_forks(self)

    @contextmanager
    def begin(self, flushed: bool) -> Iterator[Connection]:
        """Begins a transaction for the thread whose turn it is."""
        if not self._idle:  # Ctrl-C came between two lines, and left a transaction open
            self._disconnect()
        self._idle = False
        try:
            self._open = own = self._open or self._connect()
            if flushed != own.flushed:
                own.driver.execute(f"PRAGMA synchronous = {'FULL' if flushed else 'NORMAL'}")
                own.flushed = flushed
            own.driver.execute("BEGIN IMMEDIATE")  # one that began as a reader could not wait for the write lock
            yield own.connection
            own.connection.commit()  # which does nothing if all went straight to the driver
            own.driver.commit()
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
        connection = self._engine.connect()
        opened = _Open(connection, connection.connection.driver_connection)
        connection.detach()  # so that its setting never reaches the pool
        return opened

    def _disconnect(self) -> None:
        """Closes through the driver, since SQLAlchemy leaves a detached connection open once Ctrl-C has met it."""
        if own := self._open:
            with suppress(sqlite3.Error):
                own.driver.rollback()  # closing would put that off while a traceback holds a cursor
            own.driver.close()
            if not own.connection.invalidated:
                own.connection.invalidate()
        self._open, self._idle = None, True
