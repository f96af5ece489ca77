"""Calibrations of evaluators."""

from sqlalchemy import Text

from onrecord.domain.calibrations import Calibration
from onrecord.store.tables.core import TABLES, record_table

TABLES[Calibration] = record_table("calibrations", "tenant evaluator_version id", evaluator_version=Text)
