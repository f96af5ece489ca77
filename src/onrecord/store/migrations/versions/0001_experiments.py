"""The ledger, erasable content, assets and experiments."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

from onrecord.store.migrations.ddl import create_record_table, create_refusal, protect

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_refusal()
    _create_ledger()
    _create_content()
    _create_records()


def _create_ledger() -> None:
    op.create_table(
        "ledger_heads", Column("tenant", Text, primary_key=True), Column("size", BigInteger, nullable=False)
    )
    protect("ledger_heads", refuse_update_when="NEW.size <= OLD.size OR NEW.tenant <> OLD.tenant")
    op.create_table(
        "events",
        Column("tenant", Text, primary_key=True),
        Column("sequence", BigInteger, primary_key=True, autoincrement=False),
        Column("record_id", Text, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_index("events_record_id", "events", ["record_id"])
    protect("events", refuse_update_when="TRUE")


def _create_content() -> None:
    op.create_table(
        "contents",
        Column("owner", Text, primary_key=True),
        Column("position", Integer, primary_key=True, autoincrement=False),
        Column("tenant", Text, nullable=False),
        Column("slot", Text, nullable=False),
        Column("commitment", LargeBinary, nullable=False),
        Column("salt", LargeBinary),
        Column("data", LargeBinary),
    )
    moved = [f"NEW.{name} <> OLD.{name}" for name in ("owner", "position", "tenant", "slot", "commitment")]
    protect("contents", " OR ".join(["NEW.salt IS NOT NULL", "NEW.data IS NOT NULL", *moved]))
    op.create_table(
        "lookups",
        Column("tenant", Text, primary_key=True),
        Column("key", LargeBinary, primary_key=True),
        Column("owner", Text, primary_key=True),
        Column("position", Integer, primary_key=True, autoincrement=False),
    )
    op.create_index("lookups_owner", "lookups", ["owner"])


def _create_records() -> None:
    table = create_record_table
    table("assets", "unique tenant kind name version", kind=Text, name=Text, version=Integer, digest=Text)
    table("registrations", "tenant kind name id", kind=Text, name=Text, created_at=Text)
    table("setups", "tenant configuration_hash", configuration_hash=Text)
    table("experiments", "tenant id", created_at=Text)
    table("experiment_states", "unique experiment_id number", experiment_id=Text, number=Integer)
    table("candidates", "unique experiment_id name", experiment_id=Text, name=Text)
    table("runs", "unique experiment_id candidate_id", experiment_id=Text, candidate_id=Text)
    table("criteria", "experiment_id", experiment_id=Text)
    table(
        "executions",
        "unique run_id case_number repeat",
        "tenant id",
        "experiment_id id",
        "source_execution_id",
        origin=Text,
        status=Text,
        setup_id=Text,
        workflow=Text,
        source_execution_id=Text,
        experiment_id=Text,
        run_id=Text,
        case_number=Integer,
        repeat=Integer,
        started_at=Text,
        served_models=Text,
        cost_usd=Double,
        spent_usd=Double,
        latency_ms=Double,
        cut_off=Boolean,
        reused=Boolean,
    )
    table(
        "evaluations",
        "unique execution_id evaluator_id check_for",
        "experiment_id",
        execution_id=Text,
        evaluator_id=Text,
        check_for=Text,
        experiment_id=Text,
        spent_usd=Double,
        unscored=Boolean,
    )
    table("comparisons", "tenant id")
    table("leaderboards", "tenant id", "experiment_id", experiment_id=Text, created_at=Text)
