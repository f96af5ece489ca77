"""Stores a production execution step by step."""

import threading
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import cast

from onrecord.domain.assets import Asset
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.store.assets import put_setup
from onrecord.store.store import Store
from onrecord.workflows import off_loop
from onrecord.workflows.journal import Journal

cannot_wait = ContextVar("cannot_wait", default=False)  # the caller is a plain call on the application's event loop


@lru_cache(maxsize=1024)  # each execution of an application comes by the same few
def _extended(store: Store, setup_id: str, field: str, name: str, asset_id: str) -> Setup:
    setup = store.get(Setup, setup_id)
    pins = getattr(setup.configuration, field) | {name: store.get(Asset, asset_id).pin}
    used = setup.configuration.model_copy(update={field: dict(sorted(pins.items()))})
    return put_setup(store, used, setup.evaluators, setup.site)


class Saver:
    """Commits what is new in a journal. `lock` guards the journal, and is never held while the store is waited for."""

    def __init__(self, store: Store, journal: Journal) -> None:
        self._store, self._journal = store, journal
        self.lock, self._turn = threading.RLock(), threading.Lock()
        self.used: dict[tuple[str, str], Asset] = {}  # by the configuration's field and the name that was asked for
        self._broken: Exception | None = None
        self._closed = False

    def check(self) -> None:
        """Raises if evidence has been lost, since nothing more is allowed to happen then."""
        if self._broken:
            raise self._broken

    def save(self, event: str, *, flushed: bool) -> None:
        """Commits now, or from another thread if the caller cannot wait and the step can be done again."""
        self.check()
        if cannot_wait.get() and not flushed:
            off_loop.start(self._save_quietly, event)
        else:
            self._save(event, flushed)

    def _save_quietly(self, event: str) -> None:
        with suppress(Exception):  # the execution's next step raises it
            self._save(event, False)

    def _save(self, event: str, flushed: bool) -> None:
        with self._turn:
            self.check()
            if self._closed:
                return
            try:
                self._pin_what_was_used()
                with self.lock:
                    write = self._journal.write(event)
                commit = self._store.commit if flushed else self._store.commit_unflushed
                self._journal.execution = cast(WorkflowExecution, commit([write])[0])
            except Exception as error:
                self._broken = error
                raise

    def _pin_what_was_used(self) -> None:
        for (field, name), asset in self.used.copy().items():
            if name not in getattr(self._journal.setup.configuration, field):
                self._journal.setup = _extended(self._store, self._journal.setup.id, field, name, asset.id)

    def close(self) -> None:
        """Waits for the commit under way, and leaves the journal ready to be sealed."""
        with self._turn:
            self._closed = True
            self.check()
            self._pin_what_was_used()
