"""Opens a workspace, and reads any record in it."""

import builtins
import getpass
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self

from onrecord.domain.errors import BadInput
from onrecord.operations.listener import Listener
from onrecord.operations.listing import Filters, list_records
from onrecord.operations.parts import register
from onrecord.operations.views import View, view_of
from onrecord.operations.views.replays import job_view
from onrecord.store.database import Database
from onrecord.store.home import find_home, prepare_home
from onrecord.store.store import Store

PathLike = str | os.PathLike[str]


class Records:
    def __init__(
        self,
        home: PathLike | None = None,
        *,
        tenant: str | None = None,
        database_url: str | None = None,
        listener: Listener | None = None,
    ) -> None:
        self.home = find_home(home)
        prepare_home(self.home)
        self.listener = listener or Listener()
        database = Database(self.home, database_url or os.environ.get("ONRECORD_DATABASE_URL"))
        self.store = Store(database, tenant or os.environ.get("ONRECORD_TENANT") or "default", _actor())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.database.close()

    def show(self, record: str) -> View:
        job = job_view(self.store, record) if re.fullmatch("job_[0-9a-f]{8,}", record) else None
        return job or view_of(self.store, self.store.resolve(record))

    def stream(self, kind: str, *, limit: int | None = None, **filters: str | None) -> Iterator[View]:
        """Like `list`, without holding it all."""
        if limit is not None and limit < 0:
            raise BadInput("The limit cannot be negative.")
        return islice(list_records(self.store, kind, Filters(**filters)), limit)

    def list(self, kind: str, *, limit: int | None = None, **filters: str | None) -> builtins.list[View]:
        return [*self.stream(kind, limit=limit, **filters)]

    def register(self, kind: str, name: str, file: PathLike, **dataset_options: Any) -> View:
        """A dataset takes `columns`, `sheet`, `header_row` and `encoding`."""
        return view_of(self.store, register(self.store, kind, name, Path(file), self.listener, **dataset_options))


def _actor() -> str:
    with suppress(OSError, KeyError):  # a container's user may have no name
        return os.environ.get("ONRECORD_ACTOR") or getpass.getuser()
    return "unknown"
