"""Where this process records to."""

import os
import threading

from onrecord.operations.recording import Recorder
from onrecord.store.home import find_home
from onrecord.workspace import Workspace

_recorders: dict[tuple[object, ...], Recorder] = {}
_lock = threading.Lock()


def recorder() -> Recorder:
    """A forked worker gets its own, since connections and threads do not survive a fork."""
    key = (os.getpid(), find_home(), *map(os.environ.get, ("ONRECORD_DATABASE_URL", "ONRECORD_TENANT")))
    with _lock:
        if key not in _recorders:
            _recorders[key] = Recorder(Workspace().store)
        return _recorders[key]
