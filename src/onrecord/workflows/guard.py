"""Sees what a workflow does outside any tool. Recording notes it, and frozen code is stopped before it."""

import os
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from onrecord.workflows.files_read import fingerprint
from onrecord.workflows.places import cache_folder, inside, is_data, is_log, is_logging, own_line
from onrecord.workflows.scope import Invocation, Process, Scope, entered, latest

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_MOST_FILES = 200  # that one execution records as read


def refuse(invocation: Invocation, deed: str, what: str, allowance: str) -> None:
    if (place := own_line()) is None:
        return
    if not invocation.guarded:  # `what` may be personal, and this goes into the record itself
        if not is_logging() and not any(text.startswith(f"{place} ") for text in invocation.noted):
            invocation.note("stray", f"{place} {deed} outside any tool.")
        return
    invocation.stop(
        "not_allowed",
        f"{place} {deed} ({what}) outside any tool, which is refused here. Move it into a function marked "
        f'@onrecord.tool, or let it through with allow=["{allowance}"] on the workflow or on a replay.',
    )


def _path(name: Any) -> str | None:
    return None if isinstance(name, int) or name is None else os.path.realpath(os.fsdecode(name))


def _is_scratch(invocation: Invocation, path: str) -> bool:
    temporary = os.path.realpath(tempfile.gettempdir())
    if Process.hosted:  # there it is a folder of our own
        return inside(path, [temporary, "/dev", "/proc", cache_folder()])
    made_here = [f"{temporary}/{name}" for name in invocation.temporary]
    return str(Path(path).parent) == temporary or inside(path, [*made_here, "/dev", "/proc", cache_folder()])


def writes(invocation: Invocation, *names: Any) -> None:
    for path in filter(None, map(_path, names)):
        is_free = _is_scratch(invocation, path) or (is_log(path) and not invocation.guarded)
        if not is_free and not inside(path, map(os.path.realpath, invocation.allow)):
            refuse(invocation, "writes a file", path, path)


def reads(invocation: Invocation, name: Any) -> None:
    path = _path(name)
    if not path or path in invocation.files or len(invocation.files) >= _MOST_FILES or not is_data(path):
        return
    if not _is_scratch(invocation, path) and not is_log(path) and (place := own_line()) and not invocation.ended:
        invocation.files.add(path)
        if found := fingerprint(path):
            invocation.ask("read_file", path=path, fingerprint=found, place=place)


def _opens(invocation: Invocation, name: Any, mode: Any, flags: int) -> None:
    (writes if flags & _WRITING else reads)(invocation, name)


def _changes(invocation: Invocation, name: Any, *rest: Any) -> None:
    # With a folder's descriptor the name is relative to that, as within rmtree, whose own event covers it.
    if rest[-1:] in ((-1,), (None,), ()):
        writes(invocation, name)


def _makes_folder(invocation: Invocation, name: Any, *rest: Any) -> None:
    if not Path(os.fsdecode(name)).is_dir():
        _changes(invocation, name, *rest)


def _opens_database(invocation: Invocation, name: Any) -> None:
    is_file = os.fsdecode(name) not in ("", ":memory:") and not os.fsdecode(name).startswith("file:")
    if is_file and not Path(os.fsdecode(name)).exists():
        writes(invocation, name)


@cache
def _addresses(host: str) -> set[str]:
    with suppress(OSError, UnicodeError):
        return {host, *(str(found[4][0]) for found in socket.getaddrinfo(host, None))}
    return {host}


def connects(invocation: Invocation, host: Any, port: Any, deed: str = "opens a connection") -> None:
    host = host.decode() if isinstance(host, bytes) else str(host)
    for allowed, _, allowed_port in (entry.rpartition(":") for entry in invocation.allow):
        if allowed_port == str(port) and host in _addresses(allowed.strip("[]")):
            return
    refuse(invocation, deed, f"{host}:{port}", f"{host}:{port}")


def reaches(invocation: Invocation, address: Any, deed: str = "opens a connection") -> None:
    if isinstance(address, tuple):
        connects(invocation, address[0], address[1], deed)
    elif address and os.fsdecode(address) not in invocation.allow:
        refuse(invocation, deed, os.fsdecode(address), os.fsdecode(address))


def uses(invocation: Invocation, deed: str, name: str) -> None:
    """Refuses the use of something that is allowed by its name, such as a program."""
    if name not in invocation.allow:
        refuse(invocation, deed, name[:80], name[:200])


def _starts(invocation: Invocation, program: Any = "a copy of itself", *_: Any) -> None:
    uses(invocation, "starts a process", os.fsdecode(program))


def _signals(invocation: Invocation, process: int, number: int) -> None:
    if number and process != os.getpid() and not invocation.allow:  # an allowed program may have to be ended
        refuse(invocation, "signals a process", str(process), "kill")


_WATCHED: dict[str, Callable[..., Any]] = {
    "open": _opens,
    "os.mkdir": _makes_folder,
    **dict.fromkeys(["os.remove", "os.rmdir", "os.chmod", "os.chown", "os.utime", "shutil.rmtree"], _changes),
    **dict.fromkeys(["os.truncate", "os.setxattr"], lambda invocation, name, *_: writes(invocation, name)),
    "os.rename": lambda invocation, old, new, *_: writes(invocation, old, new),
    **dict.fromkeys(["os.link", "os.symlink"], lambda invocation, _, new, *rest: writes(invocation, new)),
    "tempfile.mkdtemp": lambda invocation, name: invocation.temporary.add(Path(os.fsdecode(name)).name),
    "sqlite3.connect": _opens_database,
    "socket.getaddrinfo": lambda invocation, host, port, *_: reaches(invocation, host and port and (host, port)),
    **dict.fromkeys(
        ["socket.connect", "socket.sendto", "socket.sendmsg"], lambda invocation, _, to: reaches(invocation, to)
    ),
    "http.client.send": lambda invocation, connection, _: connects(invocation, connection.host, connection.port),
    **dict.fromkeys(["subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork"], _starts),
    **dict.fromkeys(["os.kill", "os.killpg"], _signals),
}


def watch(look: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `look` with the invocation, if a workflow's own code is running outside any tool."""
    if (scope := latest()) and scope.within is None and (scope.invocation.guarded or not scope.invocation.ended):
        with entered(Scope(scope.invocation, "onrecord")):
            return look(scope.invocation, *arguments)
    return None


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _WATCHED:
        watch(_WATCHED[event], *arguments)


@cache
def install() -> None:
    tempfile.gettempdir()  # its first call writes a file while it holds a lock, which the hook would then wait for
    sys.addaudithook(_hook)
