"""An application's store, which waits while PostgreSQL restarts and then goes on where it was."""

import logging
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Row, Select

from onrecord.domain.errors import Conflict
from onrecord.domain.record import Record
from onrecord.domain.values import digest
from onrecord.store.postgres import Disconnected
from onrecord.store.store import Store
from onrecord.store.tables import events
from onrecord.store.writing import Write, write

T = TypeVar("T")
WAIT_S = 30.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 1.0
_SAME_OUTAGE_S = 5.0  # a try that fails this soon after another has met the same outage
_log = logging.getLogger("onrecord")


@dataclass(frozen=True)
class _Outage:
    began: float
    last_seen: float


class Patience:
    """Tries again until an outage has lasted WAIT_S.

    All threads count from the outage's start, so that calls do not pile up behind a database that stays away.
    """

    def __init__(self) -> None:
        self._outage: _Outage | None = None

    def wait_for(self, attempt: Callable[[], T]) -> T:
        deadline, pause_s = None, _FIRST_PAUSE_S
        while True:
            tried_at = time.monotonic()
            try:
                result = attempt()
            except Disconnected as error:
                began = self._note_failure(tried_at, error)
                deadline = deadline or began + WAIT_S
                if time.monotonic() >= deadline:
                    raise Disconnected(f"{error} It has not come back within {WAIT_S:g} s.") from error
            else:
                self._outage = None
                return result
            time.sleep(random.uniform(pause_s / 2, pause_s))
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _note_failure(self, tried_at: float, error: Disconnected) -> float:
        """Gives the time at which the outage began, and warns of a new one."""
        known, now = self._outage, time.monotonic()
        began = known.began if known and tried_at - known.last_seen < _SAME_OUTAGE_S else now
        self._outage = _Outage(began, now)
        if began == now:
            _log.warning("Recording waits up to %g s for the database. %s", WAIT_S, error)
        return began


class PatientStore(Store):
    def __init__(self, store: Store, patience: Patience) -> None:
        super().__init__(store.database, store.tenant, store.actor)
        self._patience = patience

    def rows(self, query: Select[*tuple[Any, ...]]) -> Sequence[Row[*tuple[Any, ...]]]:
        return self._patience.wait_for(partial(super().rows, query))

    def stream(self, query: Select[*tuple[Any, ...]], at_once: int = 2000) -> Iterator[Row[*tuple[Any, ...]]]:
        """Reads all the rows at once, since a read that is half done cannot be tried again."""
        return iter(self.rows(query))

    def glance(self, sql: str, values: Sequence[Any]) -> list[Any]:
        return self._patience.wait_for(partial(super().glance, sql, values))

    def fetch(self, sql: str, values: Sequence[Any]) -> list[Any]:
        return self._patience.wait_for(partial(super().fetch, sql, values))

    def _commit(self, writes: Sequence[Write], *, flushed: bool) -> list[Record]:
        """Stores the writes once, even if the answer to a COMMIT is lost.

        A repeat of a commit that went through meets it as a Conflict, and the ledger then tells whose it was.
        """
        repeatable = [replace(one, contents=list(one.contents)) if _is_one_pass(one) else one for one in writes]
        unanswered: list[list[Record]] = []

        def attempt() -> list[Record]:
            try:
                with self.database.transaction(flushed=flushed) as connection:
                    unanswered.append(write(connection, self.tenant, self.actor, repeatable))
            except Conflict:
                if own := next((tried for tried in unanswered if all(map(self._is_in_ledger, tried))), None):
                    return own
                raise
            return unanswered[-1]

        return self._patience.wait_for(attempt)

    def _is_in_ledger(self, record: Record) -> bool:
        wanted = digest(record.to_bytes())
        return any(event.record_digest == wanted for event in self.events(events.c.record_id == record.id))


def _is_one_pass(one: Write) -> bool:
    return isinstance(one.contents, Iterator)
