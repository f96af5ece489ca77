"""The second format, in which content may be compressed."""

from onrecord.store.migrations.schema import Schema


def upgrade(schema: Schema) -> None:
    _allow_compression(schema)


def _allow_compression(schema: Schema) -> None:
    """Adds the column that marks a compressed piece. What is stored already stays plain, so no row is rewritten."""
    schema.execute("ALTER TABLE contents ADD COLUMN lookback INTEGER")
