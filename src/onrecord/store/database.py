"""Opens SQLite or PostgreSQL, brings it up to date, and hands out transactions and locks."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from weakref import WeakSet

from sqlalchemy import Connection, Engine, create_engine, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from onrecord.domain.errors import BadInput, Conflict, Forbidden, StoreUnavailable
from onrecord.domain.ids import short_id
from onrecord.extras import missing_extra
from onrecord.store import migrations
from onrecord.store.file_locks import file_lock
from onrecord.store.sqlite import Writer, open_sqlite

WORKER_NAME = "onrecord worker"
WORKER_IDLE_LIMIT_S = 10  # so that a frozen worker cannot keep the ledger's head locked
_postgres_engines: WeakSet[Engine] = WeakSet()
_DEADLOCK_DETECTED = "40P01"


class Deadlock(StoreUnavailable):
    """PostgreSQL undid this transaction so that another could go on. Unlike a Conflict, nobody may have stored it."""


def execute(connection: Connection, sql: str, values: Sequence[Any] = ()) -> Any:
    """Runs SQL straight on the driver, which takes a fifth of the time, for the hot paths. `?` marks a value."""
    cursor = connection.connection.cursor()
    cursor.execute(sql if connection.dialect.name == "sqlite" else sql.replace("?", "%s"), values)
    return cursor


class Database:
    def __init__(self, home: Path, url: str | None = None, *, for_worker: bool = False) -> None:
        self.home, self._for_worker = home, for_worker
        self.engine = _postgres(url, for_worker) if url else open_sqlite(home / "onrecord.db")
        self.is_sqlite = not url
        self._writer = Writer(self.engine) if self.is_sqlite else None
        self._migrate()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self.engine.dispose()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        driver = self.engine.dialect.loaded_dbapi
        try:
            yield
        except (IntegrityError, driver.IntegrityError) as error:
            raise Conflict("Another process wrote the same record first.") from error
        except PoolTimeout as error:
            raise StoreUnavailable("The store is too busy: every connection to it is in use.") from error
        except (DBAPIError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            kind = Deadlock if getattr(cause, "sqlstate", None) == _DEADLOCK_DETECTED else StoreUnavailable
            place = f"in {self.home}" if self.is_sqlite else "at ONRECORD_DATABASE_URL"
            raise kind(f"The store {place} cannot be used: {str(cause).strip().splitlines()[0]}") from error

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._explained(), self.engine.connect() as connection:
            yield connection

    def glance(self, sql: str, values: Sequence[Any]) -> list[Any]:
        """Reads a few indexed rows on a hot path. An idle writer has their pages, and spares a trip to the pool."""
        with self._explained():
            if self._writer and (rows := self._writer.read_if_idle(sql, values)) is not None:
                return rows
            with self.engine.connect() as connection:
                return list(execute(connection, sql, values))

    @property
    def turn(self) -> AbstractContextManager[object]:
        """Gives the lock to hold around `transaction`. Unlike `writing`, it is let go wherever Ctrl-C falls."""
        return self._writer.turn if self._writer else nullcontext()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.turn, self.transaction() as connection:
            yield connection

    @contextmanager
    def transaction(self, *, flushed: bool = True) -> Iterator[Connection]:
        """Begins a write. Unless `flushed`, it outlives a killed process at once, and a power cut after a later one."""
        with self._explained(), self._writer.begin(flushed) if self._writer else self.engine.begin() as connection:
            if not (self.is_sqlite or flushed):
                execute(connection, "SET LOCAL synchronous_commit = off")
            if not self.is_sqlite and self._for_worker:
                execute(connection, f"SET LOCAL idle_in_transaction_session_timeout = '{WORKER_IDLE_LIMIT_S}s'")
            yield connection

    @contextmanager
    def exclusive(self, record_id: str) -> Iterator[None]:
        """Keeps two processes off the same work. The lock dies with its holder."""
        with self._lock(record_id, wait=False) as held:
            if not held:
                raise Forbidden(
                    f"{short_id(record_id)} is being worked on by another process. "
                    "Wait for that process, or stop it first."
                )
            yield

    @contextmanager
    def _lock(self, name: str, *, wait: bool) -> Iterator[bool]:
        if self.is_sqlite:
            with file_lock(self.home / "locks" / name, wait=wait) as held:
                yield held
            return
        key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        with self.reading() as connection:
            take = func.pg_advisory_lock if wait else func.pg_try_advisory_lock
            held = connection.scalar(select(take(key))) is not False
            connection.commit()
            try:
                yield held
            finally:
                try:
                    if held:
                        connection.execute(select(func.pg_advisory_unlock(key)))
                except DBAPIError:
                    connection.invalidate()  # closing the session frees the lock too

    def _migrate(self) -> None:
        with self.reading() as connection:
            found = migrations.format_of(connection)
        if found == migrations.FORMAT and not self._lacks_log():
            return
        with self._lock("migration", wait=True):
            if self._lacks_log():
                with self.reading() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            with self.writing() as connection:
                migrations.upgrade(connection)

    def _lacks_log(self) -> bool:
        """Says whether SQLite has no write-ahead log yet, as with a new file or a restored backup."""
        if not self.is_sqlite:
            return False
        with self.reading() as connection:
            return connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal"


def _postgres(url: str, for_worker: bool) -> Engine:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise BadInput("ONRECORD_DATABASE_URL must look like postgresql://user:password@host/database.")
    try:
        engine = create_engine(
            parsed.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            pool_size=10,
            max_overflow=15,
            connect_args={"application_name": WORKER_NAME} if for_worker else {},
            hide_parameters=True,
        )
    except ImportError:
        raise missing_extra("postgres", "PostgreSQL") from None
    _postgres_engines.add(engine)
    return engine


def _leave_connections_to_parent() -> None:
    for engine in list(_postgres_engines):
        engine.dispose(close=False)


os.register_at_fork(after_in_child=_leave_connections_to_parent)
