"""Alerts, and how far each monitor has got."""

from sqlalchemy import Column, Integer, LargeBinary, Table, Text

from onrecord.domain.monitors import Alert, AlertUpdate
from onrecord.store.tables.core import TABLES, metadata, record_table

TABLES[Alert] = record_table("alerts", "tenant id", workflow=Text, created_at=Text)
TABLES[AlertUpdate] = record_table("alert_updates", "alert_id", alert_id=Text)

# A row holds counts and ids, and no content. It is working state, so the ledger does not commit to it.
watches = Table(
    "watches",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("monitor", Text, primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("body", LargeBinary, nullable=False),
)
