"""Remembers for a day which requests were carried out, so that a repeated one is not carried out again.

Each commit of a request also marks its key. So after a crash the key tells whether anything was stored, and a
request that has lost its key to a repeat can store nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, Connection

from onrecord.domain.errors import BadInput, Conflict, Forbidden
from onrecord.domain.ids import timestamp
from onrecord.store.database import Database
from onrecord.store.tables.access import idempotency_keys as keys

KEPT_FOR = timedelta(hours=24)
HELD_FOR = timedelta(seconds=60)  # by a request that has neither stored nor answered anything
_HAS_STORED = 0  # in place of a status


@dataclass(frozen=True)
class Outcome:
    """Ids alone. Content would outlive its erasure here."""

    status: int
    location: str | None
    record_id: str | None
    job_id: str | None


@dataclass
class Claim:
    """One request's exclusive use of its key."""

    key: str
    since: str = field(default_factory=timestamp)
    settled: bool = False

    @property
    def row(self) -> ColumnElement[bool]:
        return (keys.c.digest == self.key) & (keys.c.created_at == self.since)


_current: ContextVar[Claim | None] = ContextVar("claim", default=None)


class KeyedDatabase(Database):
    """Marks the key of the request that is being answered, in each of its transactions."""

    @contextmanager
    def transaction(self, *, flushed: bool = True) -> Iterator[Connection]:
        with super().transaction(flushed=flushed) as connection:
            yield connection
            held, marking = _current.get(), keys.update().values(status=_HAS_STORED)
            if held and not held.settled and not connection.execute(marking.where(held.row)).rowcount:
                raise Forbidden("A repeat with this Idempotency-Key took the request over. Send it again.")


@contextmanager
def answering(held: Claim) -> Iterator[None]:
    token = _current.set(held)
    try:
        yield
    finally:
        _current.reset(token)


def claim(database: Database, key: str, request_digest: str) -> Claim | Outcome:
    """Gives a Claim if the request is now the caller's to carry out, and else what came of it before."""
    now, this = datetime.now(UTC), keys.c.digest == key
    given_up = this & keys.c.status.is_(None) & (keys.c.created_at < timestamp(now - HELD_FOR))
    with suppress(Conflict), database.writing() as connection:
        connection.execute(keys.delete().where(given_up | (keys.c.created_at < timestamp(now - KEPT_FOR))))
        held = Claim(key)
        connection.execute(keys.insert().values(digest=key, request_digest=request_digest, created_at=held.since))
        return held
    with database.reading() as connection:
        first = connection.execute(keys.select().where(this)).first()
    if first and first.request_digest != request_digest:
        raise BadInput("This Idempotency-Key was used for another request. Use a new key for each request.")
    if first is None or first.status is None:
        raise Conflict(
            "The first request with this Idempotency-Key has no answer yet. Send it again shortly. If it was cut off, "
            f"a repeat is carried out {HELD_FOR.seconds} s after it."
        )
    if first.status == _HAS_STORED:
        raise Conflict(
            "The first request with this Idempotency-Key has stored something, and has no answer yet. Send it again "
            f"shortly. If it was cut off, `events?since={first.created_at}` shows how far it got: "
            "`retry` that record, or use a new key."
        )
    return Outcome(first.status, first.location, first.record_id, first.job_id)


def settle(database: Database, held: Claim, outcome: Outcome) -> None:
    """Keeps an outcome under its key. A refusal frees the key, and so does a failure that stored nothing."""
    held.settled = True
    change = keys.update().values(asdict(outcome)) if outcome.status < 400 else keys.delete()
    unless_stored = [keys.c.status.is_(None)] if outcome.status >= 500 else []
    with database.writing() as connection:
        connection.execute(change.where(held.row, *unless_stored))
