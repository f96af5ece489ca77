"""Declares the calibration."""

from onrecord.domain.assets import Asset
from onrecord.domain.calibrations import Calibration
from onrecord.domain.content import Content
from onrecord.scoring.views import calibration_rows, calibration_view
from onrecord.store.kinds import Kind, Link, nothing_more


def _lookups(_: Calibration, verdict: Content) -> list[tuple[str, str]]:
    return [("subject", one) for one in verdict.value["subjects"]]


CALIBRATION = Kind(
    Calibration,
    "calibration",
    "calibrations",
    calibration_view,
    links=[Link("evaluator", "rests_on", Asset), Link("dataset", "rests_on", Asset)],
    rows=calibration_rows,
    content={"verdict": "personal"},
    lookups=_lookups,
    itemised=True,
    shared=True,
    bundle=nothing_more,
)
