"""Remembers for a day which requests were carried out, so that a repeated one is not carried out again."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta

from onrecord.domain.errors import BadInput, Conflict
from onrecord.domain.ids import timestamp
from onrecord.store.database import Database
from onrecord.store.tables.access import idempotency_keys as keys

KEPT_FOR = timedelta(hours=24)


@dataclass(frozen=True)
class Outcome:
    """Ids alone. Content would outlive its erasure here."""

    status: int
    location: str | None
    record_id: str | None
    job_id: str | None


def claim(database: Database, key: str, request_digest: str) -> Outcome | None:
    """None if the request is new, and is now the caller's to carry out; else what came of it before."""
    try:
        with database.writing() as connection:
            connection.execute(keys.delete().where(keys.c.created_at < timestamp(datetime.now(UTC) - KEPT_FOR)))
            connection.execute(keys.insert().values(digest=key, request_digest=request_digest, created_at=timestamp()))
        return None
    except Conflict:
        with database.reading() as connection:
            first = connection.execute(keys.select().where(keys.c.digest == key)).first()
    if first and first.request_digest != request_digest:
        raise BadInput("This Idempotency-Key was used for another request. Use a new key for each request.")
    if first is None or first.status is None:
        raise Conflict(
            "The first request with this Idempotency-Key has no answer yet. Send it again shortly. If the server "
            "stopped meanwhile, look whether it was carried out, and if not, send it with a new key."
        )
    return Outcome(first.status, first.location, first.record_id, first.job_id)


def settle(database: Database, key: str, outcome: Outcome | None) -> None:
    """Without an outcome the request was refused, and the key is free again."""
    change = keys.update().values(asdict(outcome)) if outcome else keys.delete()
    with database.writing() as connection:
        connection.execute(change.where(keys.c.digest == key))
