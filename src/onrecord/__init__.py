"""A system of record for AI decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from onrecord.workflows import import_watch as import_watch  # it must see the rest of the application's imports

if TYPE_CHECKING:
    from onrecord.domain.cases import Case as Case
    from onrecord.domain.errors import BadInput as BadInput
    from onrecord.domain.errors import ModelError as ModelError
    from onrecord.domain.errors import OnrecordError as OnrecordError
    from onrecord.domain.evidence import VerificationFailed as VerificationFailed
    from onrecord.sdk.assets import acomplete as acomplete
    from onrecord.sdk.assets import artifact as artifact
    from onrecord.sdk.assets import complete as complete
    from onrecord.sdk.assets import policy as policy
    from onrecord.sdk.assets import prompt as prompt
    from onrecord.sdk.assets import state as state
    from onrecord.sdk.http import async_http_client as async_http_client
    from onrecord.sdk.http import http_client as http_client
    from onrecord.sdk.tools import tool as tool
    from onrecord.sdk.workflows import workflow as workflow
    from onrecord.work.listener import Listener as Listener
    from onrecord.workspace import Workspace as Workspace

# Imported on first use, so that `onrecord --help` loads none of it.
_HOMES = {
    "Case": "domain.cases",
    **dict.fromkeys(["BadInput", "ModelError", "OnrecordError"], "domain.errors"),
    "VerificationFailed": "domain.evidence",
    "Listener": "work.listener",
    **dict.fromkeys(["acomplete", "artifact", "complete", "policy", "prompt", "state"], "sdk.assets"),
    **dict.fromkeys(["async_http_client", "http_client"], "sdk.http"),
    "tool": "sdk.tools",
    "workflow": "sdk.workflows",
    "Workspace": "workspace",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'onrecord' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"onrecord.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_HOMES)
