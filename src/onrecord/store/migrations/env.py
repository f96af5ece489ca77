"""Alembic runs this inside the transaction that `Database` opened."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    transactional_ddl=True,
    version_table="onrecord_version",
)
context.run_migrations()
