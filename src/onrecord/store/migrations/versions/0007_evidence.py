"""Checkpoints, exports, holds and erasures."""

from alembic import op

from onrecord.store.migrations.ddl import create_record_table

revision = "0007"
down_revision = "0006"

_SCORES_ERASED = (
    "EXISTS (SELECT 1 FROM evaluations JOIN contents ON contents.owner = evaluations.execution_id "
    "WHERE evaluations.id = NEW.record_id AND contents.position = 0 AND contents.salt IS NULL)"
)
_REFUSAL = "an erased execution cannot be scored"


def upgrade() -> None:
    for name in ("checkpoints", "exports", "holds", "erasures", "retentions"):
        create_record_table(name, "tenant id")

    # A judge that was at work during an erasure would bring the content back. The check is on the event,
    # which is written under the lock on the ledger's head, so that it sees every erasure before it.
    trigger = (
        "CREATE TRIGGER events_no_late_score BEFORE INSERT ON events FOR EACH ROW "
        "WHEN (substr(NEW.record_id, 1, 5) = 'eval_')"
    )
    if op.get_bind().dialect.name != "postgresql":
        op.execute(f"{trigger} BEGIN SELECT RAISE(ABORT, '{_REFUSAL}') WHERE {_SCORES_ERASED}; END")
        return
    op.execute(
        f"CREATE FUNCTION refuse_late_score() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF {_SCORES_ERASED} THEN "
        f"RAISE integrity_constraint_violation USING MESSAGE = '{_REFUSAL}'; END IF; RETURN NEW; END $$"
    )
    op.execute(f"{trigger} EXECUTE FUNCTION refuse_late_score()")
    # The planner's statistics would hold samples of the content.
    op.execute("ALTER TABLE contents ALTER data SET STATISTICS 0, ALTER salt SET STATISTICS 0")
