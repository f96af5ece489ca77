"""The Python API for calibration and reports."""

from onrecord.workspace.replays import Replays


class Reports(Replays):
    pass
