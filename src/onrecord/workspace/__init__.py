"""The Python API, which every face calls.

`interface.py` declares it. `local.py` implements it on a store, and `remote.py` on a server's REST API.
`served.py` is the local one as a server offers it, and holds what a caller over HTTP may not do.
"""

from onrecord.workspace.interface import Workspace

__all__ = ["Workspace"]
