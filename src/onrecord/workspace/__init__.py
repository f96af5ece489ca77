"""The Python API: all that the commands do, giving the same JSON as plain dicts."""

from onrecord.workspace.access import Access
from onrecord.workspace.evidence import Evidence
from onrecord.workspace.intake import Intake
from onrecord.workspace.reports import Reports


class Workspace(Reports, Access, Intake, Evidence):
    """One tenant's records. Arguments that are left out come from the environment, as for the commands."""
