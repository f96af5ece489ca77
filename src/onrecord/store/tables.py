"""The tables. A record is stored as its `body`; the other columns copy its fields so that queries can find it."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

from onrecord.domain.assets import Asset, Registration
from onrecord.domain.comparisons import Comparison
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.experiments import (
    Criterion,
    EvaluationRun,
    Experiment,
    ExperimentCandidate,
    ExperimentState,
)
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.record import Record

metadata = MetaData()


def _records(name: str, /, *indexes: str, **columns: Any) -> Table:
    """Each index is its columns' names, after `unique` if it is."""
    table = Table(
        name,
        metadata,
        Column("id", Text, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("revision", Integer, nullable=False),
        Column("sealed", Boolean, nullable=False),
        *(Column(column, kind) for column, kind in columns.items()),
        Column("body", LargeBinary, nullable=False),
    )
    for index in indexes:
        names = index.removeprefix("unique ").split()
        Index("_".join([name, *names]), *(table.c[column] for column in names), unique="unique " in index)
    return table


TABLES: dict[type[Record], Table] = {
    Asset: _records("assets", "unique tenant kind name version", kind=Text, name=Text, version=Integer, digest=Text),
    Registration: _records("registrations", "tenant kind name id", kind=Text, name=Text, created_at=Text),
    Setup: _records("setups", "tenant configuration_hash", configuration_hash=Text),
    Experiment: _records("experiments", "tenant id", created_at=Text),
    ExperimentState: _records("experiment_states", "unique experiment_id number", experiment_id=Text, number=Integer),
    ExperimentCandidate: _records("candidates", "unique experiment_id name", experiment_id=Text, name=Text),
    EvaluationRun: _records("runs", "unique experiment_id candidate_id", experiment_id=Text, candidate_id=Text),
    Criterion: _records("criteria", "experiment_id", experiment_id=Text),
    WorkflowExecution: _records(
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
    ),
    EvaluationResult: _records(
        "evaluations",
        "unique execution_id evaluator_id check_for",
        "experiment_id",
        execution_id=Text,
        evaluator_id=Text,
        check_for=Text,
        experiment_id=Text,
        spent_usd=Double,
        unscored=Boolean,
    ),
    Comparison: _records("comparisons", "tenant id"),
    Leaderboard: _records("leaderboards", "tenant id", "experiment_id", experiment_id=Text, created_at=Text),
}  # fmt: skip

# Erasure sets `salt` and `data` to NULL, and the database allows no other change.
contents = Table(
    "contents",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("tenant", Text, nullable=False),
    Column("slot", Text, nullable=False),
    Column("commitment", LargeBinary, nullable=False),
    Column("salt", LargeBinary),
    Column("data", LargeBinary),
)

# Finds content by subject, decision or digest. Erasure deletes these rows.
lookups = Table(
    "lookups",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("key", LargeBinary, primary_key=True),
    Column("owner", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Index("lookups_owner", "owner"),
)

events = Table(
    "events",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("sequence", BigInteger, primary_key=True, autoincrement=False),
    Column("record_id", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("events_record_id", "record_id"),
)

ledger_heads = Table(
    "ledger_heads",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
)
