"""The Python API for verification, export and erasure."""

from onrecord.workspace.replays import Replays


class Evidence(Replays):
    pass
