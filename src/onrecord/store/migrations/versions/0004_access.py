"""Tokens, sign-ins and idempotency keys."""

from alembic import op
from sqlalchemy import Column, Integer, Text

from onrecord.store.migrations.ddl import create_record_table

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    create_record_table("tokens", "tenant id")
    op.create_table(
        "credentials",
        Column("digest", Text, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("tenant", Text, nullable=False),
        Column("holder", Text, nullable=False),
        Column("expires_at", Text),
    )
    op.create_table(
        "idempotency_keys",
        Column("digest", Text, primary_key=True),
        Column("request_digest", Text, nullable=False),
        Column("created_at", Text, nullable=False),
        Column("status", Integer),
        Column("location", Text),
        Column("record_id", Text),
        Column("job_id", Text),
    )
    op.create_index("idempotency_keys_created_at", "idempotency_keys", ["created_at"])
