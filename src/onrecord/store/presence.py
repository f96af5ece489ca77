"""Marks that say "a process is at work on this", which any other process can see and which die with their holder.

A process may hold thousands, so they share one file or one session. A mark is advice: one that cannot be set
never fails the work, and compare-and-swap still fences off a process that was wrongly thought dead.
"""

import fcntl
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from sqlalchemy import Engine, func, select, text
from sqlalchemy.exc import SQLAlchemyError

from onrecord.store.postgres import lock_key

_TURN_WAIT_S = 1.0  # while PostgreSQL is away, callers must not queue behind the one that is connecting
_CHECK_EVERY_S = 1.0  # how soon a holder notices that its session is lost
_BACK_WITHIN_S = 3.0  # how long holders get to take their marks again, once PostgreSQL has restarted
# PostgreSQL does not say when its recovery ended, so in its first minute the age of the oldest session stands for that.
_BACK_FOR_S = text(
    "SELECT extract(epoch FROM clock_timestamp() - min(backend_start)) FROM pg_stat_activity "
    "WHERE backend_type = 'client backend' AND pg_postmaster_start_time() > clock_timestamp() - interval '1 minute'"
)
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
    """Takes an advisory lock for each mark. While it holds any, a thread takes them again if the session is lost."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._turn = engine, threading.Lock()
        self._session: Any = None
        self._wanted: set[str] = set()
        self._held: set[str] = set()
        self._is_watched = False
        _sessions.add(self)

    def enter(self, name: str) -> None:
        self._wanted.add(name)
        self._catch_up()

    def leave(self, name: str) -> None:
        self._wanted.discard(name)
        self._catch_up()

    def has(self, name: str) -> bool:
        """Looks twice just after a restart, when a mark may be missing only because its holder is not back yet."""
        look = select(func.pg_try_advisory_xact_lock_shared(lock_key(name)))
        with self._engine.connect() as connection:
            back_for_s = connection.scalar(_BACK_FOR_S)
            is_free = connection.scalar(look)
            if is_free and back_for_s is not None and 0 <= back_for_s < _BACK_WITHIN_S:
                connection.rollback()  # the look holds a lock, which would keep the holder from taking its own
                time.sleep(_BACK_WITHIN_S - float(back_for_s))
                is_free = connection.scalar(look)
        return not is_free

    def close(self) -> None:
        self._wanted.clear()
        with self._turn:
            self._drop_session()

    def _drop_session(self) -> None:
        session, self._session, self._held = self._session, None, set()
        if session:
            session.close()

    def _catch_up(self) -> None:
        if not self._turn.acquire(timeout=_TURN_WAIT_S):
            return
        try:
            self._try_to_lock()
            if self._wanted and not self._is_watched:
                with suppress(RuntimeError):  # no thread starts while Python exits
                    threading.Thread(target=self._watch, name="onrecord-presence", daemon=True).start()
                    self._is_watched = True
        finally:
            self._turn.release()

    def _watch(self) -> None:
        while True:
            time.sleep(_CHECK_EVERY_S)
            with self._turn:
                if not self._wanted:
                    self._is_watched = False
                    return
                self._try_to_lock(probing=True)

    def _try_to_lock(self, *, probing: bool = False) -> None:
        for _ in range(2 if self._session else 1):  # a session that was idle may have ended meanwhile
            try:
                if probing and self._session:
                    self._session.execute("SELECT 1")
                return self._lock_as_wanted()
            except (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error):
                self._drop_session()
        return None

    def _lock_as_wanted(self) -> None:
        wanted = self._wanted.copy()
        if wanted and self._session is None:
            pooled = self._engine.raw_connection()
            self._session = pooled.driver_connection
            pooled.detach()
            self._session.autocommit = True
            self._session.execute(_PROBE_THE_CLIENT)
        for name in self._held - wanted:
            self._session.execute("SELECT pg_advisory_unlock(%s::bigint)", [lock_key(name)])
        self._held &= wanted
        for name in wanted - self._held:  # one that is refused, since someone is looking at it, is tried again
            if self._session.execute("SELECT pg_try_advisory_lock(%s::bigint)", [lock_key(name)]).fetchone()[0]:
                self._held.add(name)

    def _leave_to_parent(self) -> None:
        if self._session and not self._session.closed:
            os.close(self._session.fileno())  # without a word to the server, which would end the parent's session
        self._turn, self._session, self._wanted, self._held = threading.Lock(), None, set(), set()
        self._is_watched = False


_sessions: WeakSet[SessionPresence] = WeakSet()


def _forget_in_child() -> None:
    """Drops a forked child's copies, which would keep the marks of a parent that was killed."""
    FilePresence._turn = threading.RLock()
    while FilePresence._open:
        os.close(FilePresence._open.popitem()[1][0])
    for presence in list(_sessions):
        presence._leave_to_parent()


os.register_at_fork(after_in_child=_forget_in_child)
