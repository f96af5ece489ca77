"""A record is stored as its `body`; the other columns copy its fields so that queries can find it."""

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
from onrecord.domain.replays import Drift, DriftStudy, Replay, Review

metadata = MetaData()


def record_table(name: str, /, *indexes: str, **columns: Any) -> Table:
    """Describes a record's table. An index is its columns' names, after any `unique` and `sparse`."""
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
        names = index.removeprefix("unique ").removeprefix("sparse ").split()
        Index("_".join([name, *names[:3]]), *(table.c[column] for column in names), unique="unique " in index)
    return table


TABLES: dict[type[Record], Table] = {
    Asset: record_table(
        "assets", "unique tenant kind name version", kind=Text, name=Text, version=Integer, digest=Text
    ),
    Registration: record_table("registrations", "tenant kind name id", kind=Text, name=Text, created_at=Text),
    Setup: record_table("setups", "tenant configuration_hash", configuration_hash=Text),
    Experiment: record_table("experiments", "tenant id", created_at=Text),
    ExperimentState: record_table(
        "experiment_states", "unique experiment_id number", experiment_id=Text, number=Integer
    ),
    ExperimentCandidate: record_table("candidates", "unique experiment_id name", experiment_id=Text, name=Text),
    EvaluationRun: record_table("runs", "unique experiment_id candidate_id", experiment_id=Text, candidate_id=Text),
    Criterion: record_table("criteria", "experiment_id", experiment_id=Text),
    WorkflowExecution: record_table(
        "executions",
        "unique sparse run_id case_number repeat",
        # The columns after `id` let a filter or a count be answered without reading each record.
        "tenant id origin status workflow started_at setup_id served_models",
        "sparse experiment_id id tenant run_id status spent_usd",
        "sparse run_id status id tenant case_number repeat latency_ms cost_usd cut_off reused served_models",
        "sparse source_execution_id",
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
    EvaluationResult: record_table(
        "evaluations",
        "unique execution_id evaluator_id check_for",
        "sparse experiment_id tenant unscored id spent_usd",
        execution_id=Text,
        evaluator_id=Text,
        check_for=Text,
        experiment_id=Text,
        spent_usd=Double,
        unscored=Boolean,
    ),
    Replay: record_table(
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
    ),
    Drift: record_table("drifts"),
    DriftStudy: record_table("studies", "tenant id", status=Text, created_at=Text),
    Review: record_table("reviews", "target_id", target_id=Text),
    Comparison: record_table("comparisons", "tenant id"),
    Leaderboard: record_table("leaderboards", "tenant id", "experiment_id", experiment_id=Text, created_at=Text),
}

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
    Column("data", LargeBinary),  # read it through `Store.scan`, since it may be compressed
    Column("lookback", Integer),  # NULL if `data` is plain; else how many bytes before it the frame may refer to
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
    Index("events_record_id", "record_id", "tenant", "sequence"),
    Index("events_retries", "tenant", "sequence"),  # partial: the migration gives each database's condition
)

ledger_heads = Table(
    "ledger_heads",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
)
