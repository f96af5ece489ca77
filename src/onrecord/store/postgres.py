"""PostgreSQL's connections, their settings, and its advisory locks."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from sqlalchemy import Connection, Engine, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from onrecord.domain.errors import BadInput, StoreUnavailable
from onrecord.extras import missing_extra

WORKER_NAME = "onrecord worker"
WORKER_IDLE_LIMIT_S = 10  # so that a frozen worker cannot keep the ledger's head locked

# Settings are statements, since a pooler refuses them at start-up. Before PostgreSQL 14 this one finds no row.
STAY_WHILE_IDLE = "SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'"
# A commit that a crash can undo may already be in a signed checkpoint, or be the intent before a side effect.
_FLUSH_COMMITS = (
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)
# Without these, a host that has vanished is waited for as long as the operating system likes. The URL may set them.
_TIME_LIMITS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}

_DEADLOCK_DETECTED = "40P01"
_SESSION_ENDED = ("08", "57P", "25P03")  # the SQLSTATEs of a failed connection, a shutdown, and idleness
_engines: WeakSet[Engine] = WeakSet()


class Deadlock(StoreUnavailable):
    """PostgreSQL undid this transaction so that another could go on. Unlike a Conflict, nobody may have stored it."""


class Disconnected(StoreUnavailable):
    """PostgreSQL cannot be reached, or the connection ended. A commit that was under way may have gone through."""


def kind_of(error: BaseException) -> type[StoreUnavailable]:
    """Says which of our errors an error of the driver is."""
    from psycopg import OperationalError

    if (state := getattr(error, "sqlstate", None)) is None:
        return Disconnected if isinstance(error, OperationalError) else StoreUnavailable
    if state == _DEADLOCK_DETECTED:
        return Deadlock
    return Disconnected if state.startswith(_SESSION_ENDED) else StoreUnavailable


def open_postgres(url: str, for_worker: bool) -> Engine:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise BadInput("ONRECORD_DATABASE_URL must look like postgresql://user:password@host/database.")
    limits = {name: str(value) for name, value in _TIME_LIMITS.items()}
    try:
        engine = create_engine(
            parsed.set(drivername="postgresql+psycopg", query={**limits, **parsed.query}),
            pool_pre_ping=True,
            pool_size=10,
            max_overflow=15,
            connect_args={"application_name": WORKER_NAME} if for_worker else {},
            hide_parameters=True,
        )
    except ImportError:
        raise missing_extra("postgres", "PostgreSQL") from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute(_FLUSH_COMMITS)
        connection.execute(STAY_WHILE_IDLE)  # a session may hold a lock, or rest between two statements
        connection.commit()

    _engines.add(engine)
    return engine


def lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)


@contextmanager
def advisory_lock(connection: Connection, name: str, *, wait: bool) -> Iterator[bool]:
    """Holds a lock for as long as this session lasts."""
    key = lock_key(name)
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


def _leave_connections_to_parent() -> None:
    for engine in list(_engines):
        engine.dispose(close=False)


os.register_at_fork(after_in_child=_leave_connections_to_parent)
