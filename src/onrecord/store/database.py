"""Opens SQLite or PostgreSQL, brings it up to date, and hands out transactions and locks."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from onrecord.domain.errors import Conflict, Forbidden, StoreUnavailable
from onrecord.domain.ids import short_id
from onrecord.store import migrations
from onrecord.store.file_locks import file_lock
from onrecord.store.postgres import WORKER_IDLE_LIMIT_S, advisory_lock, kind_of, open_postgres
from onrecord.store.sqlite import Writer, copy_into, open_sqlite


def execute(connection: Connection, sql: str, values: Sequence[Any] = ()) -> Any:
    """Runs SQL straight on the driver, which takes a fifth of the time, for the hot paths. `?` marks a value."""
    cursor = connection.connection.cursor()
    cursor.execute(sql if connection.dialect.name == "sqlite" else sql.replace("?", "%s"), values)
    return cursor


class Database:
    def __init__(
        self, home: Path, url: str | None = None, *, for_worker: bool = False, blank: Path | None = None
    ) -> None:
        """`blank` is the home of an empty SQLite store. A new one copies its tables, which is faster than migrating."""
        self.home, self._for_worker = home, for_worker
        self.engine = open_postgres(url, for_worker) if url else open_sqlite(home / "onrecord.db")
        self.is_sqlite = not url
        self._writer = Writer(self.engine) if self.is_sqlite else None
        self._migrate(blank)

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
            kind = StoreUnavailable if self.is_sqlite else kind_of(cause)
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
        """Begins a write. Unless `flushed`, it outlives a killed process at once, and a power cut after a later one.

        PostgreSQL flushes every commit, since it can crash while the writer lives on and builds on what was lost.
        """
        with self._explained(), self._writer.begin(flushed) if self._writer else self.engine.begin() as connection:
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
        with self.reading() as connection, advisory_lock(connection, name, wait=wait) as held:
            yield held

    def _migrate(self, blank: Path | None) -> None:
        with self.reading() as connection:
            found = migrations.format_of(connection)
        if found == migrations.FORMAT and not self._lacks_log():
            return
        with self._lock("migration", wait=True):
            if self._lacks_log():
                with self.reading() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            if blank:
                with self.reading() as connection:
                    if migrations.format_of(connection) == 0:  # another process may have come first
                        copy_into(connection, blank / "onrecord.db")
            with self.writing() as connection:
                migrations.upgrade(connection)

    def _lacks_log(self) -> bool:
        """Says whether SQLite has no write-ahead log yet, as with a new file or a restored backup."""
        if not self.is_sqlite:
            return False
        with self.reading() as connection:
            return connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal"
