"""Marks that say "a process is at work on this", which any other process can see and which die with their holder.

A process may hold thousands, so they share one file or one session. A mark is advice: one that cannot be set
never fails the work, and compare-and-swap still fences off a process that was wrongly thought dead.
"""

import fcntl
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from sqlalchemy import Engine, func, select
from sqlalchemy.exc import SQLAlchemyError

from onrecord.store.postgres import lock_key

_TURN_WAIT_S = 1.0  # while PostgreSQL is away, callers must not queue behind the one that is connecting
# So that the marks of a host that has vanished go within a minute.
_PROBE_THE_CLIENT = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


class FilePresence:
    """Locks one byte of a file for each mark.

    Such a lock belongs to the process, which cannot see its own and loses all when it closes any descriptor of the
    file. So the process has one descriptor, for as long as it holds a mark, and remembers what it holds.
    """

    _turn = threading.RLock()
    _open: dict[Path, tuple[int, set[str]]] = {}  # noqa: RUF012 - shared by every Database on the same file

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()

    def enter(self, name: str) -> None:
        with self._turn, suppress(OSError):
            if self._path not in self._open:
                self._open[self._path] = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), set()
            descriptor, held = self._open[self._path]
            held.add(name)
            _lock_byte(descriptor, fcntl.LOCK_EX, name)

    def leave(self, name: str) -> None:
        with self._turn, suppress(OSError, KeyError):
            descriptor, held = self._open[self._path]
            held.remove(name)
            if held:
                _lock_byte(descriptor, fcntl.LOCK_UN, name)
            else:
                os.close(self._open.pop(self._path)[0])

    def has(self, name: str) -> bool:
        with self._turn:
            if self._path in self._open:
                descriptor, held = self._open[self._path]
                return name in held or _is_locked(descriptor, name)
            with suppress(FileNotFoundError), self._path.open("rb") as file:
                return _is_locked(file.fileno(), name)
            return False

    def close(self) -> None:
        """Closes nothing, since the last mark to go takes the descriptor along."""


def _lock_byte(descriptor: int, operation: int, name: str) -> None:
    fcntl.lockf(descriptor, operation | (0 if operation == fcntl.LOCK_UN else fcntl.LOCK_NB), 1, lock_key(name) % 2**62)


def _is_locked(descriptor: int, name: str) -> bool:
    try:
        _lock_byte(descriptor, fcntl.LOCK_SH, name)
    except (BlockingIOError, PermissionError):
        return True
    _lock_byte(descriptor, fcntl.LOCK_UN, name)
    return False


class SessionPresence:
    """Takes an advisory lock for each mark. After a lost session, the next change takes them all again."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._turn = engine, threading.Lock()
        self._session: Any = None
        self._wanted: set[str] = set()
        self._held: set[str] = set()
        _sessions.add(self)

    def enter(self, name: str) -> None:
        self._wanted.add(name)
        self._catch_up()

    def leave(self, name: str) -> None:
        self._wanted.discard(name)
        self._catch_up()

    def has(self, name: str) -> bool:
        with self._engine.connect() as connection:
            return not connection.scalar(select(func.pg_try_advisory_xact_lock_shared(lock_key(name))))

    def close(self) -> None:
        session, self._session, self._held = self._session, None, set()
        if session:
            session.close()

    def _catch_up(self) -> None:
        if not self._turn.acquire(timeout=_TURN_WAIT_S):
            return None
        try:
            for _ in range(2 if self._session else 1):  # a session that was idle may have ended meanwhile
                try:
                    return self._lock_as_wanted()
                except (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error):
                    self.close()
        finally:
            self._turn.release()

    def _lock_as_wanted(self) -> None:
        wanted = self._wanted.copy()
        if wanted and self._session is None:
            pooled = self._engine.raw_connection()
            self._session = pooled.driver_connection
            pooled.detach()
            self._session.autocommit = True
            self._session.execute(_PROBE_THE_CLIENT)
        for name in wanted ^ self._held:
            function = "pg_try_advisory_lock" if name in wanted else "pg_advisory_unlock"
            self._session.execute(f"SELECT {function}(%s::bigint)", [lock_key(name)])
        self._held = wanted

    def _leave_to_parent(self) -> None:
        if self._session and not self._session.closed:
            os.close(self._session.fileno())  # without a word to the server, which would end the parent's session
        self._turn, self._session, self._wanted, self._held = threading.Lock(), None, set(), set()


_sessions: WeakSet[SessionPresence] = WeakSet()


def _forget_in_child() -> None:
    """Drops a forked child's copies, which would keep the marks of a parent that was killed."""
    FilePresence._turn = threading.RLock()
    while FilePresence._open:
        os.close(FilePresence._open.popitem()[1][0])
    for presence in list(_sessions):
        presence._leave_to_parent()


os.register_at_fork(after_in_child=_forget_in_child)
