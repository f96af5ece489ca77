"""Changes to the tables, in order. `format_N.upgrade` makes format N of the one before, and never changes."""

from importlib import import_module

from sqlalchemy import Connection, inspect

from onrecord.domain.errors import BadInput
from onrecord.store.migrations.schema import Schema

FORMAT = 2


def format_of(connection: Connection) -> int:
    if not inspect(connection).has_table("onrecord_version"):
        return 0
    found: int = connection.exec_driver_sql("SELECT format FROM onrecord_version").scalar_one()
    if found > FORMAT:
        raise BadInput(f"This store has format {found}, from a later onrecord. Upgrade onrecord to open it.")
    return found


def upgrade(connection: Connection) -> None:
    """Brings the tables up to date in the caller's transaction, so that a store is never left between formats."""
    schema, found = Schema(connection), format_of(connection)
    if found == 0:
        schema.execute("CREATE TABLE onrecord_version (format INTEGER NOT NULL)")
        schema.execute("INSERT INTO onrecord_version VALUES (0)")
    for number in range(found + 1, FORMAT + 1):
        import_module(f"{__name__}.format_{number}").upgrade(schema)
    schema.execute(f"UPDATE onrecord_version SET format = {FORMAT}")
