"""Gives an application the recorder that its environment asks for."""

import os
from functools import cache
from pathlib import Path

from onrecord.intake.outbox.link import Link
from onrecord.intake.outbox.recorder import RemoteRecorder
from onrecord.intake.recording import Recorder
from onrecord.store.home import find_home
from onrecord.store.patient import Patience, PatientStore
from onrecord.workspace.local import LocalWorkspace
from onrecord.workspace.opening import local_tenant
from onrecord.workspace.outbox import open_outbox

__all__ = ["find_home", "open_recorder"]


def open_recorder(home: Path) -> Recorder:
    """Records through the outbox to the server at ONRECORD_URL, or else into the workspace in `home`."""
    if link := Link.from_environment():
        return RemoteRecorder(open_outbox(link, home, local_tenant()), link)
    patience = _patience_with(os.environ.get("ONRECORD_DATABASE_URL"))
    store = patience.wait_for(lambda: LocalWorkspace(home).store)
    return Recorder(store if store.database.is_sqlite else PatientStore(store, patience))


@cache
def _patience_with(database_url: str | None) -> Patience:
    """Gives one for each database, so that an outage is counted from its start before a recorder is open too."""
    return Patience()
