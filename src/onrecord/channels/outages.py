"""What is known of a channel whose last try failed, and when it is tried again."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import select

from onrecord.domain.channels import Channel
from onrecord.domain.ids import timestamp
from onrecord.store.store import Store
from onrecord.store.tables.channels import channel_outages

FIRST_WAIT_S, LONGEST_WAIT_S, LONGEST_RETRY_AFTER_S = 30.0, 15 * 60.0, 24 * 3600.0


@dataclass(frozen=True)
class Failure:
    """Says why a message did not arrive, in words that quote neither the URL nor the receiver's reply."""

    error: str
    retry_after_s: float | None = None
    of_the_message: bool = False  # the receiver is up, and may take the next message
    of_this_machine: bool = False  # nothing was sent, and another worker may do better at once


@dataclass(frozen=True)
class Outage:
    channel_id: str
    since: str
    tries: int
    error: str
    undelivered: int
    next_try_at: str
    asked_to_wait: bool

    def allows_a_try(self, waiting: int) -> bool:
        """Says whether the back-off is over. A new message ends it early, unless the receiver asked for the wait."""
        return self.next_try_at <= timestamp() or (waiting > self.undelivered and not self.asked_to_wait)


def outage_of(store: Store, channel: Channel) -> Outage | None:
    rows = store.rows(select(channel_outages).where(channel_outages.c.channel_id == channel.id))
    return Outage(*rows[0]) if rows else None


def note_failure(store: Store, channel: Channel, failure: Failure, undelivered: int) -> None:
    earlier, now = outage_of(store, channel), datetime.now(UTC)
    tries = earlier.tries if earlier else 0
    back_off_s = 0 if failure.of_this_machine else min(FIRST_WAIT_S * 2 ** min(tries, 20), LONGEST_WAIT_S)
    asked_s = min(failure.retry_after_s or 0, LONGEST_RETRY_AFTER_S)
    outage = Outage(
        channel.id,
        since=earlier.since if earlier else timestamp(now),
        tries=tries + (not failure.of_this_machine),
        error=failure.error,
        undelivered=undelivered,
        next_try_at=timestamp(now + timedelta(seconds=max(back_off_s, asked_s))),
        asked_to_wait=asked_s > 0,
    )
    with store.database.writing() as connection:
        connection.execute(channel_outages.delete().where(channel_outages.c.channel_id == channel.id))
        connection.execute(channel_outages.insert().values(vars(outage)))


def end_outage(store: Store, channel: Channel) -> None:
    if outage_of(store, channel):
        with store.database.writing() as connection:
            connection.execute(channel_outages.delete().where(channel_outages.c.channel_id == channel.id))
