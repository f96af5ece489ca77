"""Queues notifications in the transaction that they tell of, and delivers each at least once."""

import logging
import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from onrecord.channels.outages import Failure, end_outage, note_failure, outage_of
from onrecord.channels.sending import message, send
from onrecord.channels.standing import channel_named, channels_of, waiting_for
from onrecord.channels.views import NotificationView, notification_view
from onrecord.domain.channels import Channel, EventType, Notification
from onrecord.domain.content import Content
from onrecord.domain.errors import Conflict, Forbidden
from onrecord.domain.ids import timestamp
from onrecord.domain.values import digest, encode
from onrecord.store.ledger_order import in_ledger_order
from onrecord.store.store import Store
from onrecord.store.writing import Write

FAILING_AFTER = timedelta(hours=1)
_MOST_REFUSALS = 5
_AT_ONCE = 8
_room = threading.Semaphore(_AT_ONCE)  # over all tenants, since a channel's lock takes a connection from the pool
log = logging.getLogger("onrecord.channels")


def require_channels(store: Store, names: Iterable[str]) -> None:
    """Raises BadInput for a name that no channel has."""
    for name in names:
        channel_named(store, name)


def subscribers(store: Store, event_type: EventType) -> list[str]:
    return [name for name, channel in channels_of(store).items() if event_type in channel.on]


def notifications(
    store: Store,
    channel_names: Iterable[str],
    event_type: EventType,
    record_id: str,
    summary: str,
    data: dict[str, Any],
) -> list[Write]:
    """Gives the writes to commit with the record. `summary` and `data` are never erased, so nothing personal goes in.

    A channel that has been removed stops nothing: its notification is stored as dropped.
    """
    channels, body, writes = channels_of(store), message(store.tenant, event_type, record_id, summary, data), []
    for name in dict.fromkeys(channel_names):
        status, event = ("waiting", "queued") if name in channels else ("dropped", "dropped")
        notification = store.new(Notification, channel=name, type=event_type, record_id=record_id, status=status)
        writes.append(Write(f"notification.{event}", notification, [Content.of("message", body)]))
    return writes


def deliver_due(store: Store) -> None:
    """Sends what waits, to each channel on a thread of its own. A failure is noted for a later call, not raised."""
    if channels := [channel for name, channel in channels_of(store).items() if waiting_for(store, name)]:
        with ThreadPoolExecutor(_AT_ONCE, "onrecord-channel") as threads:
            list(threads.map(partial(_deliver, store), channels))


def deliveries_of(store: Store, record_id: str) -> list[NotificationView]:
    """Gives the state of each notification about a record, oldest first."""
    return [notification_view(store, one) for one in in_ledger_order(store, Notification, record_id=record_id)]


def failing_channels(store: Store, names: Iterable[str]) -> dict[str, str]:
    """Gives the error of each of these channels that has been failing for an hour, or has been removed."""
    channels, long_ago, failing = channels_of(store), timestamp(datetime.now(UTC) - FAILING_AFTER), {}
    for name in names:
        if name not in channels:
            failing[name] = "The channel has been removed."
        elif (outage := outage_of(store, channels[name])) and outage.since <= long_ago:
            failing[name] = outage.error
    return failing


def _deliver(store: Store, channel: Channel) -> None:
    """Sends a channel's messages, unless another process is doing so or the operator removes the channel meanwhile."""
    lock = f"channel_{digest(encode([store.tenant, channel.name]))[-32:]}"
    with _room, suppress(Forbidden, Conflict), store.database.exclusive(lock):
        waiting, outage = waiting_for(store, channel.name), outage_of(store, channel)
        if store.get(Channel, channel.id).removed_at or (outage and not outage.allows_a_try(len(waiting))):
            return
        failure, undelivered = _send_in_order(store, channel, waiting)
        if failure:
            note_failure(store, channel, failure, undelivered)
            about = {"tenant": store.tenant, "channel": channel.name, "error": failure.error, "waiting": undelivered}
            log.info("notification not delivered", extra=about)
        else:
            end_outage(store, channel)


def _send_in_order(store: Store, channel: Channel, waiting: list[Notification]) -> tuple[Failure | None, int]:
    """Gives the last failure, and how many are left.

    After a refusal it goes on from the newest, and only so far, since a receiver may refuse one message or all.
    """
    untried, failures = deque(waiting), list[Failure]()
    while untried and len(failures) < _MOST_REFUSALS and all(one.of_the_message for one in failures):
        notification = untried.pop() if failures else untried.popleft()
        if failure := send(store.database.home, channel, notification.id, store.value(notification.id, "message")):
            failures.append(failure)
        else:
            delivered = notification.model_copy(update={"status": "delivered", "delivered_at": timestamp()})
            store.save("notification.delivered", delivered)
    return failures[-1] if failures else None, len(untried) + len(failures)
