"""The second format, in which content may be compressed, people label answers, and monitors raise alerts."""

from sqlalchemy import Boolean, Column, Double, Integer, LargeBinary, Text

from onrecord.store.migrations.schema import Schema


def upgrade(schema: Schema) -> None:
    _allow_compression(schema)
    _index_retries(schema)
    _add_labels(schema)
    _add_channels(schema)
    _add_monitors(schema)


def _allow_compression(schema: Schema) -> None:
    """Adds the column that marks a compressed piece. What is stored already stays plain, so no row is rewritten."""
    schema.execute("ALTER TABLE contents ADD COLUMN lookback INTEGER")


def _add_channels(schema: Schema) -> None:
    schema.record_table("channels", "tenant id", "unique tenant active_name", active_name=Text)
    schema.record_table(
        "notifications", "tenant id", "record_id", "sparse waiting_for tenant", record_id=Text, waiting_for=Text
    )
    schema.table(
        "channel_outages",
        Column("channel_id", Text, primary_key=True),
        Column("since", Text, nullable=False),
        Column("tries", Integer, nullable=False),
        Column("error", Text, nullable=False),
        Column("undelivered", Integer, nullable=False),
        Column("next_try_at", Text, nullable=False),
        Column("asked_to_wait", Boolean, nullable=False),
    )


def _index_retries(schema: Schema) -> None:
    """Lets the audit trail find people's retries among the far more numerous events of executions."""
    marker = b'"type":"execution.retried"'.hex()
    place = f"position('\\x{marker}'::bytea IN body)" if schema.is_postgres else f"instr(body, x'{marker}')"
    schema.execute(f"CREATE INDEX events_retries ON events (tenant, sequence) WHERE {place} > 0")


def _add_labels(schema: Schema) -> None:
    schema.record_table(
        "samples",
        "tenant id",
        "unique experiment_id metric_name number",
        experiment_id=Text,
        metric_name=Text,
        number=Integer,
    )
    schema.record_table(
        "labels",
        "tenant id",
        "unique execution_id number",
        "sparse experiment_id",
        execution_id=Text,
        number=Integer,
        metric=Text,
        value=Double,
        experiment_id=Text,
        sample_id=Text,
    )


def _add_monitors(schema: Schema) -> None:
    schema.record_table("alerts", "tenant id", workflow=Text, created_at=Text)
    schema.record_table("alert_updates", "alert_id", alert_id=Text)
    schema.table(
        "watches",
        Column("tenant", Text, primary_key=True),
        Column("monitor", Text, primary_key=True),
        Column("revision", Integer, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
