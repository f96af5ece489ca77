"""Checkpoints, exports, holds and erasures."""

from onrecord.domain.evidence import Checkpoint, Erasure, Export, Hold, Retention
from onrecord.store.tables.core import TABLES, record_table

TABLES[Checkpoint] = record_table("checkpoints", "tenant id")
TABLES[Export] = record_table("exports", "tenant id")
TABLES[Hold] = record_table("holds", "tenant id")
TABLES[Erasure] = record_table("erasures", "tenant id")
TABLES[Retention] = record_table("retentions", "tenant id")
