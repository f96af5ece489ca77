"""Adds, tests and removes channels, which only the operator does."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from onrecord.channels import addresses
from onrecord.channels.outages import Failure, end_outage
from onrecord.channels.sending import message, send
from onrecord.channels.services import service_at
from onrecord.channels.standing import channel_named, channels_of, waiting_for
from onrecord.domain.channels import Channel, Notification
from onrecord.domain.errors import BadInput, Conflict
from onrecord.domain.ids import new_id, timestamp
from onrecord.domain.record import check_name
from onrecord.store.store import Store
from onrecord.store.writing import Write

SUBSCRIBABLE = ("leaderboard.accepted",)
_VARIABLE = re.compile(r"(?!whsec_)[A-Za-z_][A-Za-z0-9_]*")


def add_channel(
    store: Store, name: str, url: str | None, url_env: str | None, secret_env: str | None, on: Sequence[str]
) -> tuple[Channel, str | None]:
    """Adds a channel in place of any of that name, and gives the signing secret if it made one."""
    _check(name, url, url_env, secret_env, on)
    url = addresses.from_variable(url_env) if url_env else (url or "").strip()
    service = service_at(url)
    if secret_env and service != addresses.WEBHOOK:
        raise BadInput(f"Only a webhook is signed, so a channel to {service} takes no signing secret.")
    given = addresses.secret_from_variable(secret_env) if secret_env else None
    made = addresses.new_secret() if service == addresses.WEBHOOK and not given else None
    channel = store.new(Channel, name=name, service=service, on=sorted({*on}), url_env=url_env, secret_env=secret_env)
    earlier = channels_of(store).get(name)

    addresses.keep(store.database.home, channel, addresses.Address(url, given or made))
    try:
        store.commit([*([_ending(earlier, "channel.replaced")] if earlier else []), Write("channel.added", channel)])
    except Conflict:
        addresses.forget(store.database.home, channel)
        raise
    if earlier:
        _clean_up(store, earlier)
    return store.get(Channel, channel.id), made


def remove_channel(store: Store, name: str) -> Channel:
    """Removes a channel with its secrets, and drops what waits for it."""
    channel = channel_named(store, name)
    dropped = (one.model_copy(update={"status": "dropped"}) for one in waiting_for(store, name))
    store.commit([_ending(channel, "channel.removed"), *(Write("notification.dropped", one) for one in dropped)])
    _clean_up(store, channel)
    return store.get(Channel, channel.id)


def send_test(store: Store, name: str) -> Failure | None:
    """Sends a test message at once. If it arrives, what waits for the channel need not wait out its back-off."""
    channel = channel_named(store, name)
    body = message(store.tenant, "channel.test", channel.id, f"This is a test of the channel {name}.", {})
    with ThreadPoolExecutor(1) as thread:  # the caller's own may have an event loop
        failure = thread.submit(send, store.database.home, channel, new_id(Notification.prefix), body).result()
    if failure is None:
        end_outage(store, channel)
    return failure


def _check(name: str, url: str | None, url_env: str | None, secret_env: str | None, on: Sequence[str]) -> None:
    """Refuses what cannot be used. A name is stored and shown, so a secret that is given as one is not even quoted."""
    if "://" in name:
        raise BadInput("A channel's name cannot be a URL. Give a short name, such as ops, and the URL apart.")
    check_name(name, "a channel")
    if (url is None) == (url_env is None):
        raise BadInput("A channel needs either a URL or the name of a variable that holds one.")
    if not all(variable is None or _VARIABLE.fullmatch(variable) for variable in (url_env, secret_env)):
        raise BadInput("Give the name of the variable, such as OPS_WEBHOOK, and not its value.")
    if unknown := [event for event in on if event not in SUBSCRIBABLE]:
        raise BadInput(
            f"A channel cannot subscribe to {unknown[0][:60]!r}, only to {', '.join(SUBSCRIBABLE)}. "
            "It gets a monitor's alerts when that monitor names it under `notify`."
        )


def _ending(channel: Channel, event: str) -> Write:
    return Write(event, channel.model_copy(update={"removed_at": timestamp()}))


def _clean_up(store: Store, channel: Channel) -> None:
    addresses.forget(store.database.home, channel)
    end_outage(store, channel)
