"""What migrations build with. Released migrations depend on it, so it only ever grows."""

from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Integer, LargeBinary, Text

_REFUSAL = "sealed evidence cannot be changed"


def create_record_table(name: str, /, *indexes: str, **columns: Any) -> None:
    op.create_table(
        name,
        Column("id", Text, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("revision", Integer, nullable=False),
        Column("sealed", Boolean, nullable=False),
        *(Column(column, kind) for column, kind in columns.items()),
        Column("body", LargeBinary, nullable=False),
    )
    for index in indexes:
        names = index.removeprefix("unique ").split()
        op.create_index("_".join([name, *names]), name, names, unique="unique " in index)
    protect(name, refuse_update_when="OLD.sealed")


def create_refusal() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN RAISE EXCEPTION '{_REFUSAL}'; END $$"
        )


def protect(table: str, refuse_update_when: str) -> None:
    """No row is ever deleted, and none is updated where the condition holds."""
    postgres = op.get_bind().dialect.name == "postgresql"
    refuse = "EXECUTE FUNCTION refuse_change()" if postgres else f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
    for verb, condition in (("update", refuse_update_when), ("delete", "TRUE")):
        op.execute(
            f"CREATE TRIGGER {table}_no_{verb} BEFORE {verb} ON {table} FOR EACH ROW WHEN ({condition}) {refuse}"
        )
    if postgres:
        op.execute(f"CREATE TRIGGER {table}_no_truncate BEFORE TRUNCATE ON {table} {refuse}")
