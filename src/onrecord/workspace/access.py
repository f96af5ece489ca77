"""The Python API for tokens."""

from onrecord.workspace.replays import Replays


class Access(Replays):
    pass
