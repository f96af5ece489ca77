"""The Python API for traces and model connections."""

from onrecord.workspace.replays import Replays


class Intake(Replays):
    pass
