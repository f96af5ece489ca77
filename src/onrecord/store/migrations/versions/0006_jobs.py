"""Jobs, and what workers share."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text

from onrecord.store.migrations.ddl import create_record_table

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    create_record_table("jobs", "unique active_for", "record_id", record_id=Text, active_for=Text)
    op.create_table(
        "job_strands",
        Column("job_id", Text, primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("stage", Text, nullable=False),
        Column("among", Integer, nullable=False),
        Column("position", Integer, nullable=False),
        Column("ticket", BigInteger, nullable=False),
        Column("takeovers", Integer, nullable=False),
    )
    op.create_table("job_boards", Column("job_id", Text, primary_key=True), Column("body", LargeBinary, nullable=False))
    op.create_table(
        "job_notes", Column("job_id", Text, nullable=False, index=True), Column("body", LargeBinary, nullable=False)
    )
