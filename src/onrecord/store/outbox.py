"""An application's own SQLite store, which holds evidence only until a server has it."""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from onrecord.domain.assets import Asset
from onrecord.domain.errors import Forbidden
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.limits import MIB
from onrecord.store.database import Database
from onrecord.store.erasure import note_unwiped, unwiped, wipe
from onrecord.store.file_locks import file_lock
from onrecord.store.home import prepare_home
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES, contents, events, lookups
from onrecord.store.writing import lookup_key
from onrecord.temporary_folders import remove_abandoned

MAX_SENT_BYTES = 64 * MIB  # what a server takes in one request

_assets, _evaluations, _executions = (TABLES[kind] for kind in (Asset, EvaluationResult, WorkflowExecution))
_EMPTIED = (_assets, _evaluations, _executions, contents, events)
_IN_THE_WAY = ["assets_no_update", *(f"{table.name}_no_delete" for table in _EMPTIED)]


def outbox_folder(home: Path, url: str, tenant: str) -> Path:
    return home / "outbox" / hashlib.sha256(json.dumps([url, tenant]).encode()).hexdigest()[:16]


class Outbox(Store):
    def __init__(self, home: Path, url: str, tenant: str, actor: str) -> None:
        """Opens the outbox for this server and ONRECORD_TENANT, so that evidence never goes to another."""
        self.folder = outbox_folder(home, url, tenant)
        for folder in (home, self.folder, self.folder / "locks", self.folder / "notes"):
            prepare_home(folder)
        super().__init__(Database(self.folder), tenant, actor)
        with self.database.writing() as connection:
            for trigger in _IN_THE_WAY:
                connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS {trigger}")

    def note(self, name: str) -> Any:
        with suppress(FileNotFoundError, ValueError):
            return json.loads((self.folder / "notes" / name).read_bytes())
        return None

    def set_note(self, name: str, value: Any) -> None:
        """Stores a note, or removes it for None. Other processes see the old value or the new one."""
        path = self.folder / "notes" / name
        if value is None:
            path.unlink(missing_ok=True)
            return
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            json.dump(value, file)
        Path(file.name).replace(path)

    def lock(self, name: str, *, shared: bool = False, wait: bool = True) -> AbstractContextManager[bool]:
        return file_lock(self.folder / "locks" / name, shared=shared, wait=wait)

    def artifacts_lock(self, *, shared: bool) -> AbstractContextManager[bool]:
        return self.lock("artifacts", shared=shared, wait=shared)

    def is_held(self, execution_id: str) -> bool:
        """Says whether a live process is still scoring or retrying an execution."""
        if not (self.folder / "locks" / execution_id).exists():
            return False
        with suppress(Forbidden), self.database.exclusive(execution_id):
            return False
        return True

    def free_numbers(self, assets: Sequence[Asset]) -> None:
        """Frees version numbers that a restored server gave out again. The old holder can still be read by its id."""
        with self.database.writing() as connection:
            for asset in assets:
                same = self.where(_assets, kind=asset.kind, name=asset.name, version=asset.version)
                connection.execute(_assets.update().where(*same).values(version=None))

    def note_erased(self, execution_id: str) -> None:
        """Has `tidy` wipe the files of an execution that the server has erased. Call it before `remove`."""
        note_unwiped(self.database, execution_id)

    def remove(self, execution_ids: Sequence[str]) -> None:
        """Removes these delivered executions and their scores."""
        with self.database.writing() as connection:
            scores = connection.scalars(select(_evaluations.c.id).where(_evaluations.c.execution_id.in_(execution_ids)))
            _delete(connection, [*execution_ids, *scores])
        for key in execution_ids:
            (self.folder / "locks" / key).unlink(missing_ok=True)
            self.set_note(key, None)

    def tidy(self) -> bool:
        """Removes the artifacts that nothing here refers to, and what the log file still holds. False if in use."""
        with self.artifacts_lock(shared=False) as tidied:
            if tidied and self.last(Asset, kind="artifact"):
                with self.database.writing() as connection:
                    stored = connection.scalars(select(_assets.c.id).where(*self.where(_assets, kind="artifact"))).all()
                    _delete(connection, [key for key in stored if not self._is_read(connection, key)])
        if tidied and unwiped(self.database):
            remove_abandoned(self.folder)
            return wipe(self.database)
        return self.database.truncate_log() and tidied

    def _is_read(self, connection: Connection, asset_id: str) -> bool:
        readers = select(lookups.c.owner).where(*self.where(lookups, key=lookup_key("artifact", asset_id)))
        return connection.scalar(readers.limit(1)) is not None


def _delete(connection: Connection, record_ids: Sequence[str]) -> None:
    columns = _assets.c.id, _evaluations.c.id, _executions.c.id, contents.c.owner, lookups.c.owner, events.c.record_id
    for page in batches(record_ids):
        for column in columns:
            connection.execute(column.table.delete().where(column.in_(page)))
