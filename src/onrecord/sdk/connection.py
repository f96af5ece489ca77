"""Where this process records to."""

import os
from functools import cache, lru_cache
from pathlib import Path

from onrecord.intake import first_calls
from onrecord.intake.outbox.link import Link
from onrecord.intake.outbox.recorder import RemoteRecorder
from onrecord.intake.recording import Recorder
from onrecord.store.home import find_home
from onrecord.workflows import guard
from onrecord.workflows.scope import follow_threads
from onrecord.workspace import Workspace
from onrecord.workspace.intake import open_outbox

_SETTINGS = ("ONRECORD_DATABASE_URL", "ONRECORD_TENANT", "ONRECORD_URL", "ONRECORD_TOKEN")
_recorders: dict[tuple[object, ...], Recorder] = {}


@lru_cache(maxsize=64)
def _home(folder: str, named: str | None) -> Path:
    """Looked for once in each working folder."""
    return find_home(named)


def recorder() -> Recorder:
    """A forked worker gets its own, since connections and threads do not survive a fork."""
    key = (os.getpid(), _home(os.getcwd(), os.environ.get("ONRECORD_HOME")), *map(os.environ.get, _SETTINGS))  # noqa: PTH109
    if key not in _recorders:
        with first_calls.lock:
            if key not in _recorders:
                link = Link.from_environment()
                _recorders[key] = RemoteRecorder(open_outbox(link), link) if link else Recorder(Workspace().store)
    return _recorders[key]


@cache
def watch_process() -> None:
    with first_calls.lock:
        follow_threads()
        guard.install()
