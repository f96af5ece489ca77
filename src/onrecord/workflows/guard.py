"""Sees a workflow touch the world outside any tool. It guards against accidents, and is no sandbox."""

import ctypes.util
import os
import platform
import socket
import sqlite3
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FrameType
from typing import Any

from onrecord.workflows.scope import Process, Scope, Session, Stop, entered, latest

own_files: dict[str, str] = {}  # the workflow's source files: each path, and its name in messages

# They make temporary files, or ask about the machine, as the model clients do for their User-Agent.
_HARMLESS = {tempfile.__file__, platform.__file__, ctypes.util.__file__}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_SQL_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_PRAGMA}
_SQL_READS |= {sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT, sqlite3.SQLITE_RECURSIVE}


def _inside(path: str, folders: Any) -> bool:
    return any(path == folder or path.startswith(folder.rstrip(os.sep) + os.sep) for folder in folders)


@cache
def _scratch() -> list[str]:
    return ["/dev", "/proc", os.path.realpath(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")]


@cache
def _installed() -> list[str]:
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    return [*map(os.path.realpath, libraries), "/etc", "/usr/share", "/usr/lib", "/sys", "/System"]


def _blame() -> str | None:
    """The user's own line. None for what an import or a harmless module does."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        file = frame.f_code.co_filename
        if file in own_files:
            return f"{own_files[file]}:{frame.f_lineno}"
        if file.startswith("<frozen importlib") or file in _HARMLESS:
            return None
        frame = frame.f_back
    return "The workflow"


def _refuse(session: Session, deed: str, what: str, allowance: str | None) -> None:
    if (place := _blame()) is None:
        return
    if not session.guarded:  # `what` may be personal, and this goes into the record itself
        session.note("stray", f"{place} {deed} outside any tool.")
        return
    fix = "Move it into a function marked @onrecord.tool"
    if allowance:
        fix += f', or let it through with allow=["{allowance}"] on the workflow (--allow on a replay)'
    session.stop("not_allowed", f"{place} {deed} ({what}) outside any tool, which is refused here. {fix}.")


def _path(name: Any) -> str | None:
    return None if isinstance(name, int) or name is None else os.path.realpath(os.fsdecode(name))


def _is_scratch(session: Session, path: str) -> bool:
    temporary = os.path.realpath(tempfile.gettempdir())
    if Process.hosted and _inside(path, [temporary]):  # there it is a folder of our own
        return True
    made_here = str(Path(path).parent) == temporary or _inside(
        path, [f"{temporary}/{name}" for name in session.temporary]
    )
    return (made_here and not Process.hosted) or _inside(path, _scratch())


def _writes(session: Session, *names: Any) -> None:
    for path in filter(None, map(_path, names)):
        if not _is_scratch(session, path) and not _inside(path, map(os.path.realpath, session.allow)):
            _refuse(session, "writes a file", path, path)


def _reads(session: Session, name: Any) -> None:
    path = _path(name) if Process.hosted else None
    outside = path and not _is_scratch(session, path) and not _inside(path, _installed())
    if outside and not str(path).endswith((".py", ".pyc")) and Path(str(path)).is_file() and _blame():
        session.note("read_outside", str(path))


def _opens(session: Session, name: Any, mode: Any, flags: int) -> None:
    (_writes if flags & _WRITING else _reads)(session, name)


def _changes(session: Session, name: Any, *rest: Any) -> None:
    # With a folder's descriptor the name is relative to that, as within rmtree, whose own event covers it.
    if rest[-1:] in ((-1,), (None,), ()):
        _writes(session, name)


def _makes_folder(session: Session, name: Any, *rest: Any) -> None:
    if not Path(os.fsdecode(name)).is_dir():
        _changes(session, name, *rest)


@cache
def _addresses(host: str) -> set[str]:
    with suppress(OSError, UnicodeError):
        return {host, *(str(found[4][0]) for found in socket.getaddrinfo(host, None))}
    return {host}


def connects(session: Session, host: Any, port: Any) -> None:
    host = host.decode() if isinstance(host, bytes) else str(host)
    for allowed, _, allowed_port in (entry.rpartition(":") for entry in session.allow):
        if allowed_port == str(port) and host in _addresses(allowed.strip("[]")):
            return
    _refuse(session, "opens a connection", f"{host}:{port}", f"{host}:{port}")


def _reaches(session: Session, _: Any, address: Any) -> None:
    if isinstance(address, tuple):
        connects(session, *address[:2])
    elif address and os.fsdecode(address) not in session.allow:
        _refuse(session, "opens a connection", os.fsdecode(address), os.fsdecode(address))


def _starts(session: Session, program: Any = "a copy of itself", *_: Any) -> None:
    if (name := os.fsdecode(program)) not in session.allow:
        _refuse(session, "starts a process", name[:80], name[:200])


_WATCHED: dict[str, Callable[..., Any]] = {
    "open": _opens,
    "os.mkdir": _makes_folder,
    **dict.fromkeys(["os.remove", "os.rmdir", "os.chmod", "os.chown", "shutil.rmtree"], _changes),
    "os.truncate": lambda session, name, _: _writes(session, name),
    "os.rename": lambda session, old, new, *_: _writes(session, old, new),
    **dict.fromkeys(["os.link", "os.symlink"], lambda session, _, new, *rest: _writes(session, new)),
    "tempfile.mkdtemp": lambda session, name: session.temporary.add(Path(os.fsdecode(name)).name),
    "sqlite3.connect": _reads,
    "socket.getaddrinfo": lambda session, host, port, *_: connects(session, host, port) if host and port else None,
    **dict.fromkeys(["socket.connect", "socket.sendto", "socket.sendmsg"], _reaches),
    "http.client.send": lambda session, connection, _: connects(session, connection.host, connection.port),
    **dict.fromkeys(["subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork"], _starts),
}


def watch(look: Callable[..., Any], *arguments: Any) -> None:
    if (scope := latest()) and scope.within is None and (scope.session.guarded or not scope.session.ended):
        with entered(Scope(scope.session, "onrecord")):
            look(scope.session, *arguments)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _WATCHED:
        watch(_WATCHED[event], *arguments)


@cache
def install() -> None:
    sys.addaudithook(_hook)


def guard_sqlite() -> None:
    """SQLite writes from C, where no audit event shows it."""
    connect = sqlite3.connect

    def authorize(path: str, action: int, *_: Any) -> int:
        try:
            if action not in _SQL_READS:
                watch(_writes, path)
        except Stop:
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    def guarded(*args: Any, **kwargs: Any) -> Any:
        # A statement that was prepared inside a tool must be looked at again outside it.
        kwargs["cached_statements"] = 0
        connection = connect(*args, **kwargs)
        if path := connection.execute("PRAGMA database_list").fetchone()[2]:
            connection.set_authorizer(partial(authorize, path))
        return connection

    sqlite3.connect = sqlite3.dbapi2.connect = guarded
