"""Notes what modules read and reach while they are imported, which is before any workflow is declared."""

import os
import sys
from contextlib import suppress
from types import FrameType
from typing import Any

from onrecord.workflows.credential_code import fetches_credentials

_MOST = 2000
_WRITING = os.O_WRONLY | os.O_RDWR
_EVENTS = {"open", "sqlite3.connect", "socket.getaddrinfo", "socket.connect", "subprocess.Popen"}
_FREEZING = "onrecord/intake/freezing.py"

# Each is a module's file and line, the audit event, and for a file its path.
seen: set[tuple[str, int, str, str]] = set()


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (event == "open" and (isinstance(arguments[0], int) or arguments[2] & _WRITING)):
        return
    frame: FrameType | None = sys._getframe().f_back
    while frame and frame.f_code.co_name != "<module>":
        if frame.f_code.co_filename.startswith("<frozen importlib") or frame.f_code.co_filename.endswith(_FREEZING):
            return
        if fetches_credentials(frame):
            return
        frame = frame.f_back
    if frame and "-packages/" not in frame.f_code.co_filename and len(seen) < _MOST:
        with suppress(OSError, TypeError):  # the working folder is gone, or the call will fail by itself
            is_file = event in ("open", "sqlite3.connect")
            path = os.path.abspath(os.fsdecode(arguments[0])) if is_file else ""  # noqa: PTH100
            if "-packages/" not in path:
                seen.add((frame.f_code.co_filename, frame.f_lineno, event, path))


sys.addaudithook(_hook)
