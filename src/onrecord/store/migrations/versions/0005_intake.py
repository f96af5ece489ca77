"""Model connections and spans that await their trace."""

from alembic import op
from sqlalchemy import Column, Double, Integer, LargeBinary, Text

from onrecord.store.migrations.ddl import create_record_table, protect

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    create_record_table("connections", "tenant id")
    create_record_table("amendments", "execution_id", execution_id=Text)
    op.create_table(
        "staged_spans",
        Column("id", Text, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("trace_id", Text, nullable=False),
        Column("received_at", Double, nullable=False),
        Column("root_at", Double),
        Column("span_count", Integer, nullable=False),
        Column("actor", Text, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_index("staged_spans_due", "staged_spans", ["tenant", "trace_id", "received_at", "root_at", "span_count"])
    op.create_table(
        "traces",
        Column("tenant", Text, primary_key=True),
        Column("trace_id", Text, primary_key=True),
        Column("execution_id", Text),
    )
    protect("traces", refuse_update_when="TRUE")
