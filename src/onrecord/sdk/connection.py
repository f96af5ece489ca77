"""Where this process records to."""

import os
from functools import cache, lru_cache
from pathlib import Path

from onrecord.intake import first_calls
from onrecord.intake.outbox.exits import catch_termination
from onrecord.intake.recording import Recorder
from onrecord.workflows import clients, drivers, guard, variables
from onrecord.workflows.scope import follow_threads
from onrecord.workspace.recorders import find_home, open_recorder

_SETTINGS = ("ONRECORD_DATABASE_URL", "ONRECORD_TENANT", "ONRECORD_URL", "ONRECORD_TOKEN")
_recorders: dict[tuple[object, ...], Recorder] = {}


@lru_cache(maxsize=64)
def _home(folder: str, named: str | None) -> Path:
    """Looked for once in each working folder."""
    return find_home(named)


def recorder() -> Recorder:
    """A forked worker gets its own, since connections and threads do not survive a fork."""
    home = _home(os.getcwd(), os.environ.get("ONRECORD_HOME"))  # noqa: PTH109
    key = (os.getpid(), home, *map(os.environ.get, _SETTINGS))
    if key not in _recorders:
        with first_calls.lock:
            if key not in _recorders:
                _recorders[key] = open_recorder(home)
    return _recorders[key]


def prepare_for_exit() -> None:
    """Has SIGTERM deliver the outbox. It is set up when a workflow is declared, which is on the main thread."""
    if os.environ.get("ONRECORD_URL"):
        catch_termination()


@cache
def watch_process() -> None:
    with first_calls.lock:
        follow_threads()
        for part in (guard, drivers, variables, clients):
            part.install()
