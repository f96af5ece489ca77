"""Finds a tenant's channels, and what waits for each."""

from sqlalchemy import select

from onrecord.domain.channels import Channel, Notification
from onrecord.domain.errors import NotFound, suggestion
from onrecord.domain.ways_out import WayOut
from onrecord.store.database import Database
from onrecord.store.ledger_order import in_ledger_order
from onrecord.store.store import Store
from onrecord.store.tables import TABLES


def channels_of(store: Store) -> dict[str, Channel]:
    """Gives the channels that have not been removed, by name."""
    return {channel.name: channel for channel in store.find(Channel) if not channel.removed_at}


def channel_named(store: Store, name: str) -> Channel:
    if name not in (channels := channels_of(store)):
        raise NotFound(f"There is no channel {name[:60]!r}. {suggestion(name, channels)}", WayOut("add_channel"))
    return channels[name]


def tenants_with_waiting(database: Database) -> list[str]:
    table = TABLES[Notification]
    with database.reading() as connection:
        return sorted({*connection.scalars(select(table.c.tenant).where(table.c.waiting_for > ""))})


def waiting_for(store: Store, name: str) -> list[Notification]:
    return list(in_ledger_order(store, Notification, waiting_for=name))
