"""Jobs, and what workers share."""

from sqlalchemy import Text

from onrecord.store.migrations.ddl import create_record_table

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    create_record_table("jobs", "unique active_for", "record_id", record_id=Text, active_for=Text)
