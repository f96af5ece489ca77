"""Jobs, and what workers share."""

from sqlalchemy import Text

from onrecord.domain.jobs import Job
from onrecord.store.tables.core import TABLES, record_table

TABLES[Job] = record_table("jobs", "unique active_for", "record_id", record_id=Text, active_for=Text)
