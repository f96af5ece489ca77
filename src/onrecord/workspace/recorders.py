"""Gives an application the recorder that its environment asks for."""

from pathlib import Path

from onrecord.intake.outbox.link import Link
from onrecord.intake.outbox.recorder import RemoteRecorder
from onrecord.intake.recording import Recorder
from onrecord.store.home import find_home
from onrecord.workspace.local import LocalWorkspace
from onrecord.workspace.opening import local_tenant
from onrecord.workspace.outbox import open_outbox

__all__ = ["find_home", "open_recorder"]


def open_recorder(home: Path) -> Recorder:
    """Records through the outbox to the server at ONRECORD_URL, or else into the workspace in `home`."""
    if link := Link.from_environment():
        return RemoteRecorder(open_outbox(link, home, local_tenant()), link)
    return Recorder(LocalWorkspace(home).store)
