"""Model connections and spans that await their trace."""

from sqlalchemy import Column, Double, Index, Integer, LargeBinary, Table, Text

from onrecord.domain.intake import Amendment, ModelConnection
from onrecord.store.tables.core import TABLES, metadata, record_table

TABLES[ModelConnection] = record_table("connections", "tenant id")
TABLES[Amendment] = record_table("amendments", "execution_id", execution_id=Text)

# One row for all that a request brought of one trace. It is deleted when the trace is sealed.
staged_spans = Table(
    "staged_spans",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("trace_id", Text, nullable=False),
    Column("received_at", Double, nullable=False),
    Column("root_at", Double),  # the same time, if it holds the root
    Column("span_count", Integer, nullable=False),
    Column("actor", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("staged_spans_due", "tenant", "trace_id", "received_at", "root_at", "span_count"),
)

# What became of each trace. It has no execution if it was erased while it was staged.
traces = Table(
    "traces",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("trace_id", Text, primary_key=True),
    Column("execution_id", Text),
)
