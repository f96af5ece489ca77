"""SQLite's settings, and its one writer."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

_BUSY_TIMEOUT_S = 600  # another process may be storing a dataset at the size limit
_ROOM = ("cache_size = -16000", "wal_autocheckpoint = 4000")  # 16 MB each, so that indexes' pages are rewritten less


def open_sqlite(path: Path) -> Engine:
    if not path.exists():
        with suppress(OSError):  # connecting then says what is wrong
            path.touch(0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        # Without recursive triggers, REPLACE would delete a sealed row unchallenged.
        for pragma in ("synchronous = FULL", "secure_delete = ON", "recursive_triggers = ON", *_ROOM):
            connection.execute(f"PRAGMA {pragma}")

    return engine


class Writer:
    """Threads queue here instead of polling SQLite's lock, and share one connection, whose cache stays warm."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._turn = engine, threading.Lock()
        self._connection: Connection | None = None
        self._flushed = True

    @contextmanager
    def begin(self, flushed: bool) -> Iterator[Connection]:
        with self._turn:
            if self._connection is None:
                self._connection, self._flushed = self._engine.connect(), True
                self._connection.detach()  # so that its setting never reaches the pool
            try:
                with self._connection.begin():
                    cursor = self._connection.connection.cursor()
                    if flushed != self._flushed:
                        cursor.execute(f"PRAGMA synchronous = {'FULL' if flushed else 'NORMAL'}")
                        self._flushed = flushed
                    cursor.execute("BEGIN IMMEDIATE")  # one that began as a reader could not wait for the write lock
                    yield self._connection
            except BaseException:
                self._disconnect()  # a commit that failed may have left the transaction open
                raise

    def read_if_idle(self, sql: str, values: Sequence[Any]) -> list[Any] | None:
        if not self._turn.acquire(blocking=False):
            return None
        try:
            return list(self._connection.connection.cursor().execute(sql, values)) if self._connection else None
        finally:
            self._turn.release()

    def close(self) -> None:
        with self._turn:
            self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
