"""Tokens, sign-ins and idempotency keys."""

from sqlalchemy import Column, Index, Integer, Table, Text

from onrecord.domain.access import Token
from onrecord.store.tables.core import TABLES, metadata, record_table

TABLES[Token] = record_table("tokens", "tenant id")

# A secret's digest and what it opens. `holder` is a token's id; for a one-time code it is who asked for the code.
credentials = Table(
    "credentials",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("holder", Text, nullable=False),
    Column("expires_at", Text),
)

# `status` is NULL while the first request is being answered.
idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("request_digest", Text, nullable=False),
    Column("created_at", Text, nullable=False),
    Column("status", Integer),
    Column("location", Text),
    Column("record_id", Text),
    Column("job_id", Text),
    Index("idempotency_keys_created_at", "created_at"),
)
