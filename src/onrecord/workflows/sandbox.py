"""Has Linux deny this process, and all that it starts, the network and writes outside some folders.

Landlock governs files and TCP ports, and a seccomp filter the rest. Neither needs root.
"""

import ctypes
import errno
import os
import platform
import shutil
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, TypedDict


class Sandbox(TypedDict):
    """What the operating system ensured."""

    files: bool
    network: bool
    exceptions: list[str]  # the paths and ports that it left open


NO_SANDBOX = Sandbox(files=False, network=False, exceptions=[])

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_CONNECT_TCP, _SCOPE_SOCKETS_AND_SIGNALS = 1 << 1, 0b11
# Python's own thread pool keeps a semaphore in /dev/shm, and a model on a GPU writes to its device.
_DEVICES = ("null", "zero", "full", "tty", "urandom", "shm", "nvidia*", "dri", "kfd")

_ARCHITECTURES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}  # seccomp's name, and the column below
_SENDTO = (44, 206)
_NETWORK = [(42, 203), (46, 211), (307, 269)]  # connect, sendmsg, sendmmsg
_IO_URING, _TRUNCATE_BY_PATH = (425, 425), (76, 45)
# Landlock does not govern a file's mode, owner, times and attributes. These calls succeed, and do nothing.
_METADATA = [
    *((number,) for number in (90, 92, 94, 132, 235, 261)),  # only x86-64 has the old forms
    *[(91, 52), (93, 55), (260, 54), (268, 53), (280, 88), (452, 452), (463, 463), (466, 466)],
    *[(188, 5), (189, 6), (190, 7), (197, 14), (198, 15), (199, 16)],
]
_LOAD, _JUMP_IF_EQUAL, _RETURN, _ALLOW, _ERRNO = 0x20, 0x15, 0x06, 0x7FFF0000, 0x00050000


def _call(function: str, *arguments: Any) -> int:
    numbers = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    return int(getattr(ctypes.CDLL(None), function)(*numbers))


def confine(scratch: str, allow: Sequence[str]) -> Sandbox:
    """Confines the calling thread and what it starts from now on, as far as this system can."""
    if sys.platform != "linux" or _call("prctl", 38, 1, 0, 0, 0):  # PR_SET_NO_NEW_PRIVS
        return NO_SANDBOX
    ports = {int(port) for host, _, port in (entry.rpartition(":") for entry in allow) if host and port.isdigit()}
    paths = [Path(entry).absolute() for entry in allow if not entry.rpartition(":")[2].isdigit()]
    sockets = [path for path in paths if path.is_socket()]
    writable = [_writable(path) for path in paths if path not in sockets and not shutil.which(path.name)]
    version = _call("syscall", _CREATE_RULESET, 0, 0, 1)
    devices = [device for pattern in _DEVICES for device in Path("/dev").glob(pattern)]
    files = version > 0 and _landlock(version, [Path(scratch), *devices, *writable], ports)
    offline = not ports and not sockets
    filtered = _seccomp([_IO_URING, *_NETWORK * offline, *[_TRUNCATE_BY_PATH] * (version < 3)], offline)
    os.utime = _on_existing(os.utime)
    exceptions = [*map(str, writable), *map(str, sockets), *(f"port {port}" for port in sorted(ports))]
    return Sandbox(files=files and filtered, network=offline and filtered, exceptions=exceptions)


def _on_existing(utime: Callable[..., None]) -> Callable[..., None]:
    """Lets `utime`, which now does nothing, still fail on a missing file. `Path.touch` makes the file only then."""

    @wraps(utime)
    def checked(path: Any, *args: Any, **kwargs: Any) -> None:
        os.stat(path, **{key: value for key, value in kwargs.items() if key not in ("ns", "times")})  # noqa: PTH116
        utime(path, *args, **kwargs)

    return checked


def _writable(path: Path) -> Path:
    """Gives what must be open for a path to be written: its folder, if it is new or SQLite keeps a journal there."""
    if path.is_file():
        with path.open("rb") as file:
            return path.parent if file.read(6) in (b"SQLite", b"") and path.suffix != ".log" else path
    return next(folder for folder in (path, *path.parents) if folder.exists())


def _landlock(version: int, writable: list[Path], ports: set[int]) -> bool:
    on_files = _WRITE_FILE | _TRUNCATE * (version >= 3)
    on_folders = on_files | _REMOVE_AND_MAKE | _REFER * (version >= 2)
    handled = struct.pack("QQQ", on_folders, _CONNECT_TCP * (version >= 4), _SCOPE_SOCKETS_AND_SIGNALS * (version >= 6))
    if (ruleset := _call("syscall", _CREATE_RULESET, handled, len(handled), 0)) < 0:
        return False
    for path in writable:
        descriptor = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", on_folders if path.is_dir() else on_files, descriptor)
        _call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
        os.close(descriptor)
    for port in ports if version >= 4 else ():
        _call("syscall", _ADD_RULE, ruleset, 2, struct.pack("QQ", _CONNECT_TCP, port), 0)
    failed = _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    return not failed


def _seccomp(denied: Sequence[tuple[int, ...]], offline: bool) -> bool:
    if platform.machine() not in _ARCHITECTURES:
        return False
    program = [struct.pack("HBBI", *instruction) for instruction in _filter(denied, offline)]
    code = ctypes.create_string_buffer(b"".join(program))
    return not _call("prctl", 22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)  # PR_SET_SECCOMP


def _filter(denied: Sequence[tuple[int, ...]], offline: bool) -> Iterator[tuple[int, int, int, int]]:
    """Yields a BPF program. An instruction is its code, how many to skip if true and if false, and its operand."""
    architecture, column = _ARCHITECTURES[platform.machine()]
    refuse = _RETURN, 0, 0, _ERRNO | errno.EACCES
    yield from [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 1, 0, architecture), refuse, (_LOAD, 0, 0, 0)]
    for calls, outcome in ((denied, refuse), (_METADATA, (_RETURN, 0, 0, _ERRNO))):
        for numbers in (one for one in calls if column < len(one)):
            yield from [(_JUMP_IF_EQUAL, 0, 1, numbers[column]), outcome]
    if offline:  # `send` is `sendto` with an address of no length, and only reaches a socket's own pair
        yield from [(_JUMP_IF_EQUAL, 0, 3, _SENDTO[column]), (_LOAD, 0, 0, 56), (_JUMP_IF_EQUAL, 1, 0, 0), refuse]
    yield _RETURN, 0, 0, _ALLOW


def assurance(sandbox: Sandbox) -> str:
    """Says in words what was ensured, and no more."""
    denied = ["the network"] * sandbox["network"] + ["all writes outside a scratch folder"] * sandbox["files"]
    sentences = ["No tool with a side effect was run."]
    if denied:
        apart = f", apart from {', '.join(sandbox['exceptions'])}" if sandbox["exceptions"] else ""
        sentences.append(f"The operating system denied the code {' and '.join(denied)}{apart}.")
    if len(denied) < 2:
        where = "On the network" if sandbox["files"] else "For files" if sandbox["network"] else "Outside tools"
        sentences.append(f"{where}, Python's own calls and the known drivers were guarded, but not other native code.")
    return " ".join(sentences)
