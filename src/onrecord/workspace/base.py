"""Opens a workspace, and reads any record in it."""

import builtins
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, Self

from onrecord.assets.parts import register
from onrecord.domain.errors import BadInput
from onrecord.domain.filters import Filters
from onrecord.domain.jobs import Job
from onrecord.domain.views import View
from onrecord.evidence.listing import list_records
from onrecord.evidence.registry import view_of
from onrecord.replays.views import job_view
from onrecord.store.home import find_home
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.work.listener import Listener
from onrecord.workspace.opening import IfMissing, local_actor, local_tenant, open_database
from onrecord.workspace.performing import Silent

PathLike = str | os.PathLike[str]


class Queue(Protocol):
    """Where a remote workspace leaves its long work."""

    def enqueue(self, store: Store, job: Write) -> None: ...

    def wake(self) -> None: ...


class Records:
    _queue: Queue | None = None

    def __init__(
        self,
        home: PathLike | None = None,
        *,
        tenant: str | None = None,
        database_url: str | None = None,
        listener: Listener | None = None,
        allow_code: bool = False,
        if_missing: IfMissing = "create",
    ) -> None:
        self.home, self.listener = find_home(home), listener or Listener()
        url = database_url or os.environ.get("ONRECORD_DATABASE_URL")
        self.store = Store(
            open_database(self.home, url, if_missing, self.listener), local_tenant(tenant), local_actor()
        )
        self.store.allow_code = allow_code

    @classmethod
    def remotely(cls, home: Path, store: Store, queue: Queue) -> Self:
        workspace = cls.__new__(cls)
        workspace.home, workspace.store, workspace.listener, workspace._queue = home, store, Silent(), queue
        return workspace

    @property
    def remote(self) -> bool:
        """Whether the caller is on another machine, and so may name no file, variable, host or code on this one."""
        return self._queue is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self.remote:
            self.store.database.close()

    def show(self, record: str) -> View:
        job = job_view(self.store, record) if re.fullmatch("job_[0-9a-f]{8,}", record) else None
        if job:
            return job
        return view_of(self.store, self.store.resolve(record))

    def active_job(self, record: str) -> View | None:
        """The job that is queued or running for a record. Work from the command line has none."""
        job = self.store.last(Job, active_for=self.store.resolve(record).id)
        return view_of(self.store, job) if job else None

    def stream(self, kind: str, *, limit: int | None = None, **filters: str | None) -> Iterator[View]:
        """Like `list`, without holding it all."""
        if limit is not None and limit < 0:
            raise BadInput("The limit cannot be negative.")
        return islice(list_records(self.store, kind, Filters(**filters)), limit)

    def list(self, kind: str, *, limit: int | None = None, **filters: str | None) -> builtins.list[View]:
        return [*self.stream(kind, limit=limit, **filters)]

    def register(self, kind: str, name: str, file: PathLike, **dataset_options: Any) -> View:
        """A dataset takes `columns`, `sheet`, `header_row` and `encoding`."""
        if self.remote:
            raise BadInput("A file cannot be named here. Upload it as an asset.")
        return view_of(self.store, register(self.store, kind, name, Path(file), self.listener, **dataset_options))
