"""Calibrations of evaluators."""

from sqlalchemy import Text

from onrecord.store.migrations.ddl import create_record_table

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    create_record_table("calibrations", "tenant evaluator_version id", evaluator_version=Text)
