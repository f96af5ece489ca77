"""Opens a workspace's store, and decides what happens where there is none."""

import getpass
import os
import tempfile
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Literal

from onrecord.domain.errors import NotFound
from onrecord.domain.ways_out import WayOut
from onrecord.store.database import Database
from onrecord.store.home import has_database, prepare_home
from onrecord.work.listener import Listener

IfMissing = Literal["create", "defer", "refuse"]


def local_actor() -> str:
    with suppress(OSError, KeyError):  # a container's user may have no name
        return os.environ.get("ONRECORD_ACTOR") or getpass.getuser()
    return "unknown"


def local_tenant(given: str | None = None) -> str:
    return given or os.environ.get("ONRECORD_TENANT") or "default"


def open_database(home: Path, url: str | None, if_missing: IfMissing, listener: Listener) -> Database:
    """Opens the SQLite database in `home`, or the PostgreSQL one at `url`."""
    if url or has_database(home):
        prepare_home(home)
        return Database(home, url)
    if if_missing == "refuse":
        raise NotFound(
            f"There is no workspace in {home}. Go to the folder that has it, or set ONRECORD_HOME to it or "
            "ONRECORD_URL to its server.",
            WayOut("store_something"),
        )
    if if_missing == "defer":
        return _DeferredDatabase(home, listener)
    return Database(_make_home(home, listener))


def _make_home(home: Path, listener: Listener) -> Path:
    prepare_home(home)
    listener.notice(f"Made a new workspace in {home}.")
    return home


class _DeferredDatabase(Database):
    """Reads as empty until the first write, so that bad input or a dry run leaves no workspace behind."""

    _pending: tuple[Path, Listener] | None = None

    def __init__(self, home: Path, listener: Listener) -> None:
        self._stand_in = tempfile.TemporaryDirectory(prefix="onrecord-")
        super().__init__(Path(self._stand_in.name))
        self._pending = home, listener

    @property
    def turn(self) -> AbstractContextManager[object]:
        """Moves to the real folder, since every write begins by taking its turn."""
        if self._pending:
            home, self._pending = _make_home(*self._pending), None
            super().close()
            super().__init__(home, blank=self.home)
            self._stand_in.cleanup()
        return super().turn

    def close(self) -> None:
        super().close()
        self._stand_in.cleanup()
