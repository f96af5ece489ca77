"""Replays, drift, drift studies and reviews."""

from sqlalchemy import Integer, Text

from onrecord.store.migrations.ddl import create_record_table

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    create_record_table(
        "replays",
        "tenant id",
        "source_execution_id",
        "produced_execution_id",
        "unique study_id source_execution_id repeat",
        source_execution_id=Text,
        produced_execution_id=Text,
        study_id=Text,
        repeat=Integer,
        status=Text,
        created_at=Text,
        execution_job_id=Text,
        evaluation_job_id=Text,
    )
    create_record_table("drifts")
    create_record_table("studies", "tenant id", status=Text, created_at=Text)
    create_record_table("reviews", "target_id", target_id=Text)
