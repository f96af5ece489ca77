"""Stores what was taken from executions, unless an erasure has come in between."""

from collections.abc import Iterable, Sequence

from onrecord.domain.errors import Forbidden
from onrecord.domain.record import Record
from onrecord.store.erasure import any_erased
from onrecord.store.store import Store
from onrecord.store.writing import Write, write


class WhileUnerased(Store):
    """A store whose commits fail once one of these executions is erased, since that erasure would have missed them."""

    def __init__(self, store: Store, executions: Iterable[str]) -> None:
        super().__init__(store.database, store.tenant, store.actor)
        self._executions = set(executions)

    def _commit(self, writes: Sequence[Write], *, flushed: bool) -> list[Record]:
        with self.database.turn, self.database.transaction(flushed=flushed) as connection:
            if any_erased(connection, self, self._executions):
                raise Forbidden("One of these executions has just been erased, so nothing was stored. Try again.")
            return write(connection, self.tenant, self.actor, writes)
