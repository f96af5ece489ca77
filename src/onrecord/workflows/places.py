"""Says whose code is running, and what kind of file a path names."""

import ctypes.util
import logging
import os
import platform
import re
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import FrameType

from onrecord.workflows.credential_code import fetches_credentials, module_of

own_files: dict[str, str] = {}  # the workflow's source files: each path, and its name in messages
NO_LINE = "The workflow"

# These make temporary files, or ask about the machine, as the model clients do for their User-Agent.
_HARMLESS = {tempfile.__file__, platform.__file__, ctypes.util.__file__}
_LOG = re.compile(r"\.log(\.[\d_.-]+)?$|/logs?(/[^/]+)?$", re.IGNORECASE)
_LOGGERS = ("loguru.", "agents.tracing.")
_LOGGING = {logging.Handler.handle.__code__, logging.FileHandler._open.__code__}


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def own_line() -> str | None:
    """Gives the user's line that led here, or None for a library's import, a harmless module or a credential."""
    for frame in frames():
        file = frame.f_code.co_filename
        if file in own_files:
            return f"{own_files[file]}:{frame.f_lineno}"
        if file.startswith("<frozen importlib") or file in _HARMLESS or fetches_credentials(frame):
            return None
    return NO_LINE


def is_logging() -> bool:
    """Whether a log handler is at work, or the exporter of traces that the OpenAI Agents SDK runs by default."""
    return any(frame.f_code in _LOGGING or module_of(frame).startswith(_LOGGERS) for frame in frames())


def inside(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(folder.rstrip(os.sep) + os.sep) for folder in folders)


def is_log(path: str) -> bool:
    return _LOG.search(path) is not None


@cache
def cache_folder() -> str:
    return os.path.realpath(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


@cache
def _system_folders() -> list[str]:
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    system = ["/dev", "/proc", "/sys", "/etc", "/run", "/usr/share", "/usr/lib", "/System", cache_folder()]
    return [*map(os.path.realpath, libraries), *system]


def is_key_file(path: str) -> bool:
    """Whether a file is of the kind that keys are kept in, such as .env."""
    name = Path(path).name
    return name.startswith(".") or name.endswith((".env", ".pem", ".key"))


def is_data(path: str) -> bool:
    """Whether a file is the application's data, and not code, the system's own, or a store of keys."""
    is_code = path.endswith((".py", ".pyc")) or "-packages/" in path or ".egg-info/" in path
    return not (is_code or inside(path, _system_folders()) or is_key_file(path) or path.startswith(f"{Path.home()}/."))
