"""The tables. Importing a module here adds its own to `metadata`, and its records' to `TABLES`."""

from onrecord.store.tables import access, calibrations, channels, evidence, intake, jobs, labels, monitors
from onrecord.store.tables.core import TABLES, contents, events, ledger_heads, lookups, metadata

__all__ = [
    "TABLES",
    "access",
    "calibrations",
    "channels",
    "contents",
    "events",
    "evidence",
    "intake",
    "jobs",
    "labels",
    "ledger_heads",
    "lookups",
    "metadata",
    "monitors",
]
