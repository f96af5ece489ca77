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
from onrecord.store.presence import FilePresence, SessionPresence
from onrecord.store.sqlite import Writer, copy_into, open_sqlite
from onrecord.store.sqlite_pages import has_own_layout, mark_own_layout
from onrecord.store.sqlite_read_only import is_read_only, open_read_only, unchanged_meanwhile

_CHECKPOINT_WAIT_MS = 50  # writers wait while a checkpoint waits for readers


def execute(connection: Connection, sql: str, values: Sequence[Any] = ()) -> Any:
    """Runs SQL straight on the driver, which takes a fifth of the time, for the hot paths. `?` marks a value."""
    cursor = connection.connection.cursor()
    cursor.execute(sql if connection.dialect.name == "sqlite" else sql.replace("?", "%s"), values)
    return cursor


class Database:
    _read_only = False

    def __init__(
        self, home: Path, url: str | None = None, *, for_worker: bool = False, blank: Path | None = None
    ) -> None:
        """`blank` is the home of an empty SQLite store. A new one copies its tables, which is faster than migrating."""
        self.home, self._for_worker = home, for_worker
        self.is_sqlite, self._writer, file = not url, None, home / "onrecord.db"
        self._read_only = self.is_sqlite and is_read_only(file)
        if url:
            self.engine = open_postgres(url, for_worker)
        elif self._read_only:
            self.engine = open_read_only(file)
        else:
            self.engine = open_sqlite(file)
            self._writer = Writer(self.engine, home / "locks" / "writer")
        self.presence = SessionPresence(self.engine) if url else FilePresence(home / "locks" / "presence")
        self._migrate(blank)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self.presence.close()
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
        with (
            self._explained(),
            self.engine.connect() as connection,
            unchanged_meanwhile(connection) if self._read_only else nullcontext(),
        ):
            yield connection

    def glance(self, sql: str, values: Sequence[Any]) -> list[Any]:
        """Reads a few indexed rows on a hot path. An idle writer has their pages, and spares a trip to the pool."""
        with self._explained():
            if self._writer and (rows := self._writer.read_if_idle(sql, values)) is not None:
                return rows
            with self.reading() as connection:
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
        self._refuse_if_read_only()
        with self._explained(), self._writer.begin(flushed) if self._writer else self.engine.begin() as connection:
            if not self.is_sqlite and self._for_worker:
                execute(connection, f"SET LOCAL idle_in_transaction_session_timeout = '{WORKER_IDLE_LIMIT_S}s'")
            yield connection

    @contextmanager
    def alone(self) -> Iterator[Connection]:
        """Gives SQLite's writing connection outside a transaction, while every other writer waits."""
        self._refuse_if_read_only()
        assert self._writer, "only SQLite has one writer"
        with self.turn, self._explained(), self._writer.begin(flushed=True, transaction=False) as connection:
            yield connection

    def truncate_log(self) -> bool:
        """Moves SQLite's log into the file and empties it. Gives False if a reader still needs it."""
        with self.alone() as connection:
            usual = connection.exec_driver_sql("PRAGMA busy_timeout").scalar_one()
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
            busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {usual}")  # after an error the connection is closed
        return not busy

    def _refuse_if_read_only(self) -> None:
        if self._read_only:
            raise StoreUnavailable(
                f"The store in {self.home} is read-only, and this would write to it. "
                "Make the folder and its files writable, or work on a copy."
            )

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

    def is_at_work(self, mark: str) -> bool:
        """Says whether any process has entered this mark in `presence`, and is still alive."""
        with self._explained():
            return self.presence.has(mark)

    @contextmanager
    def _lock(self, name: str, *, wait: bool) -> Iterator[bool]:
        self._refuse_if_read_only()
        if self.is_sqlite:
            with file_lock(self.home / "locks" / name, wait=wait) as held:
                yield held
            return
        with self.reading() as connection, advisory_lock(connection, name, wait=wait) as held:
            yield held

    def _migrate(self, blank: Path | None) -> None:
        with self.reading() as connection:
            found = migrations.format_of(connection)
        if found == migrations.FORMAT and (self._read_only or not self._lacks_log()):
            return
        if self._read_only:
            raise StoreUnavailable(
                f"The store in {self.home} is read-only and has format {found}, which must be migrated to format "
                f"{migrations.FORMAT} before it can be read. Copy the folder to where it can be written, and use the "
                "copy. Its records, and the checkpoints that cover them, stay the same."
            )
        with self._lock("migration", wait=True):
            if self._lacks_log():
                with self.reading() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            if blank:
                with self.alone() as connection:
                    if migrations.format_of(connection) == 0:  # another process may have come first
                        copy_into(connection, blank / "onrecord.db")
                        mark_own_layout(connection)
            with self.writing() as connection:
                own = self.is_sqlite and has_own_layout(connection)
                migrations.upgrade(connection)
                if own:
                    mark_own_layout(connection)

    def _lacks_log(self) -> bool:
        """Says whether SQLite has no write-ahead log yet, as with a new file or a restored backup."""
        if not self.is_sqlite:
            return False
        with self.reading() as connection:
            return connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal"
