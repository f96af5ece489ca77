"""People's labels, and the samples that ask for them."""

from sqlalchemy import Double, Integer, Text

from onrecord.domain.labels import Label, Sample
from onrecord.store.tables.core import TABLES, record_table

TABLES[Sample] = record_table(
    "samples",
    "tenant id",
    "unique experiment_id metric_name number",
    experiment_id=Text,
    metric_name=Text,
    number=Integer,
)
TABLES[Label] = record_table(
    "labels",
    "tenant id",
    "unique execution_id number",
    "sparse experiment_id",
    execution_id=Text,
    number=Integer,
    metric=Text,
    value=Double,
    experiment_id=Text,
    sample_id=Text,
)
