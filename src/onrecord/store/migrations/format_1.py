"""The first format."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

from onrecord.store.migrations.schema import Schema

_SCORES_ERASED = (
    "EXISTS (SELECT 1 FROM evaluations JOIN contents ON contents.owner = evaluations.execution_id "
    "WHERE evaluations.id = NEW.record_id AND contents.position = 0 AND contents.salt IS NULL)"
)
_REFUSAL = "an erased execution cannot be scored"


def upgrade(schema: Schema) -> None:
    schema.refusal()
    _create_ledger(schema)
    _create_content(schema)
    _create_experiments(schema)
    _create_replays(schema)
    _create_calibrations(schema)
    _create_access(schema)
    _create_intake(schema)
    _create_jobs(schema)
    _create_evidence(schema)


def _create_ledger(schema: Schema) -> None:
    schema.table(
        "ledger_heads",
        Column("tenant", Text, primary_key=True),
        Column("size", BigInteger, nullable=False),
        clustered=True,
    )
    schema.protect("ledger_heads", refuse_update_when="NEW.size <= OLD.size OR NEW.tenant <> OLD.tenant")
    schema.table(
        "events",
        Column("tenant", Text, primary_key=True),
        Column("sequence", BigInteger, primary_key=True, autoincrement=False),
        Column("record_id", Text, nullable=False),
        Column("body", LargeBinary, nullable=False),
        clustered=True,
    )
    schema.index("events_record_id", "events", ["record_id", "tenant", "sequence"])
    schema.protect("events", refuse_update_when="TRUE")


def _create_content(schema: Schema) -> None:
    schema.table(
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
    schema.protect("contents", " OR ".join(["NEW.salt IS NOT NULL", "NEW.data IS NOT NULL", *moved]))
    schema.table(
        "lookups",
        Column("tenant", Text, primary_key=True),
        Column("key", LargeBinary, primary_key=True),
        Column("owner", Text, primary_key=True),
        Column("position", Integer, primary_key=True, autoincrement=False),
        clustered=True,
    )
    schema.index("lookups_owner", "lookups", ["owner"])


def _create_experiments(schema: Schema) -> None:
    table = schema.record_table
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
    )
    table(
        "evaluations",
        "unique execution_id evaluator_id check_for",
        "sparse experiment_id tenant unscored id spent_usd",
        execution_id=Text,
        evaluator_id=Text,
        check_for=Text,
        experiment_id=Text,
        spent_usd=Double,
        unscored=Boolean,
    )
    table("comparisons", "tenant id")
    table("leaderboards", "tenant id", "experiment_id", experiment_id=Text, created_at=Text)


def _create_replays(schema: Schema) -> None:
    schema.record_table(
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
    schema.record_table("drifts")
    schema.record_table("studies", "tenant id", status=Text, created_at=Text)
    schema.record_table("reviews", "target_id", target_id=Text)


def _create_calibrations(schema: Schema) -> None:
    schema.record_table("calibrations", "tenant evaluator_version id", evaluator_version=Text)


def _create_access(schema: Schema) -> None:
    schema.record_table("tokens", "tenant id")
    schema.table(
        "credentials",
        Column("digest", Text, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("tenant", Text, nullable=False),
        Column("holder", Text, nullable=False),
        Column("expires_at", Text),
    )
    schema.table(
        "idempotency_keys",
        Column("digest", Text, primary_key=True),
        Column("request_digest", Text, nullable=False),
        Column("created_at", Text, nullable=False),
        Column("status", Integer),
        Column("location", Text),
        Column("record_id", Text),
        Column("job_id", Text),
    )
    schema.index("idempotency_keys_created_at", "idempotency_keys", ["created_at"])


def _create_intake(schema: Schema) -> None:
    schema.record_table("connections", "tenant id")
    schema.record_table("amendments", "execution_id", execution_id=Text)
    schema.table(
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
    schema.index("staged_spans_due", "staged_spans", ["tenant", "trace_id", "received_at", "root_at", "span_count"])
    schema.table(
        "traces",
        Column("tenant", Text, primary_key=True),
        Column("trace_id", Text, primary_key=True),
        Column("execution_id", Text),
    )
    schema.protect("traces", refuse_update_when="TRUE")


def _create_jobs(schema: Schema) -> None:
    schema.record_table("jobs", "unique active_for", "record_id", record_id=Text, active_for=Text)
    schema.table(
        "job_strands",
        Column("job_id", Text, primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("stage", Text, nullable=False),
        Column("among", Integer, nullable=False),
        Column("position", Integer, nullable=False),
        Column("ticket", BigInteger, nullable=False),
        Column("takeovers", Integer, nullable=False),
    )
    schema.table("job_boards", Column("job_id", Text, primary_key=True), Column("body", LargeBinary, nullable=False))
    schema.table(
        "job_notes", Column("job_id", Text, nullable=False, index=True), Column("body", LargeBinary, nullable=False)
    )


def _create_evidence(schema: Schema) -> None:
    for name in ("checkpoints", "exports", "holds", "erasures", "retentions"):
        schema.record_table(name, "tenant id")

    # A judge that was at work during an erasure would bring the content back. The check is on the event,
    # which is written under the lock on the ledger's head, so that it sees every erasure before it.
    trigger = (
        "CREATE TRIGGER events_no_late_score BEFORE INSERT ON events FOR EACH ROW "
        "WHEN (substr(NEW.record_id, 1, 5) = 'eval_')"
    )
    if not schema.is_postgres:
        schema.execute(f"{trigger} BEGIN SELECT RAISE(ABORT, '{_REFUSAL}') WHERE {_SCORES_ERASED}; END")
        return
    schema.execute(
        f"CREATE FUNCTION refuse_late_score() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF {_SCORES_ERASED} THEN "
        f"RAISE integrity_constraint_violation USING MESSAGE = '{_REFUSAL}'; END IF; RETURN NEW; END $$"
    )
    schema.execute(f"{trigger} EXECUTE FUNCTION refuse_late_score()")
    # The planner's statistics would hold samples of the content.
    schema.execute("ALTER TABLE contents ALTER data SET STATISTICS 0, ALTER salt SET STATISTICS 0")
