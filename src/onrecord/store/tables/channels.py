"""Channels, their notifications, and their outages."""

from sqlalchemy import Boolean, Column, Integer, Table, Text

from onrecord.domain.channels import Channel, Notification
from onrecord.store.tables.core import TABLES, metadata, record_table

TABLES[Channel] = record_table("channels", "tenant id", "unique tenant active_name", active_name=Text)
TABLES[Notification] = record_table(
    "notifications", "tenant id", "record_id", "sparse waiting_for tenant", record_id=Text, waiting_for=Text
)

# A row for each channel whose last try failed. It is no record, or each try would add to the ledger.
channel_outages = Table(
    "channel_outages",
    metadata,
    Column("channel_id", Text, primary_key=True),
    Column("since", Text, nullable=False),
    Column("tries", Integer, nullable=False),
    Column("error", Text, nullable=False),
    Column("undelivered", Integer, nullable=False),
    Column("next_try_at", Text, nullable=False),
    Column("asked_to_wait", Boolean, nullable=False),
)
