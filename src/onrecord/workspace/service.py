"""What a server or a worker holds for as long as it runs: the database, and the jobs' runner."""

import os
from collections.abc import Collection
from typing import Self

from onrecord.domain.jobs import Job
from onrecord.jobs.local import LocalRunner
from onrecord.operations.performing import perform
from onrecord.store.database import Database
from onrecord.store.home import find_home, prepare_home
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.workspace import Workspace
from onrecord.workspace.base import PathLike


class Service:
    """One to a process. Python that arrived over HTTP runs only for the tenants in `allow_code`."""

    def __init__(
        self, home: PathLike | None = None, database_url: str | None = None, *, allow_code: Collection[str] = ()
    ) -> None:
        self.home = find_home(home)
        prepare_home(self.home)
        self.database = Database(self.home, database_url or os.environ.get("ONRECORD_DATABASE_URL"))
        self.allow_code = frozenset(allow_code)
        self._runner: LocalRunner | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def workspace(self, tenant: str, actor: str) -> Workspace:
        """A remote workspace: it names no file, and queues its long work. Closing it closes nothing."""
        return Workspace.remotely(self.home, self._store(tenant, actor), self)

    def start(self, *, work_here: bool = False) -> None:
        """Begins working, first on the jobs that were left unfinished. SQLite's jobs are always done here."""
        self._runner = self._runner or LocalRunner(self.database, self._store_for, perform)

    def close(self) -> None:
        """Work in progress saves what it has, and is continued at the next start."""
        if self._runner:
            self._runner.close()
            self._runner = None
        self.database.close()

    def enqueue(self, store: Store, job: Write) -> None:
        store.commit([job])

    def wake(self) -> None:
        if self._runner:
            self._runner.wake()

    def _store(self, tenant: str, actor: str) -> Store:
        store = Store(self.database, tenant, actor)
        store.allow_code = tenant in self.allow_code
        return store

    def _store_for(self, job: Job) -> Store:
        return self._store(job.tenant, job.created_by)
