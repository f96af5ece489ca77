"""A system of record for AI decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onrecord.domain.cases import Case
    from onrecord.domain.errors import BadInput, OnrecordError
    from onrecord.operations.listener import Listener
    from onrecord.workspace import Workspace

__all__ = ["BadInput", "Case", "Listener", "OnrecordError", "Workspace"]

# Imported on first use, so that `onrecord --help` loads none of it.
_HOMES = {
    "BadInput": "domain.errors",
    "Case": "domain.cases",
    "Listener": "operations.listener",
    "OnrecordError": "domain.errors",
    "Workspace": "workspace",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'onrecord' has no attribute {name!r}")
    return getattr(import_module(f"onrecord.{_HOMES[name]}"), name)
