"""Jobs, and what workers share. A job's rows in the other three tables are deleted when it ends."""

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Table, Text

from onrecord.domain.jobs import Job
from onrecord.store.tables.core import TABLES, metadata, record_table

TABLES[Job] = record_table("jobs", "unique active_for", "record_id", record_id=Text, active_for=Text)

job_strands = Table(
    "job_strands",
    metadata,
    Column("job_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("stage", Text, nullable=False),
    Column("among", Integer, nullable=False),
    Column("position", Integer, nullable=False),
    Column("ticket", BigInteger, nullable=False),  # the one Procrastinate job that may work on it
    Column("takeovers", Integer, nullable=False),  # since it last got anywhere
)

job_boards = Table(
    "job_boards",
    metadata,
    Column("job_id", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

job_notes = Table(
    "job_notes",
    metadata,
    Column("job_id", Text, nullable=False, index=True),
    Column("body", LargeBinary, nullable=False),
)
