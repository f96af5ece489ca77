"""The Python API: all that the commands do, giving the same JSON as plain dicts."""

from onrecord.workspace.experiments import Experiments


class Workspace(Experiments):
    """One tenant's records. Arguments that are left out come from the environment, as for the commands."""
