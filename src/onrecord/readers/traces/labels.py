"""What an application says of its own trace: whom it is about, and what it decided."""

from typing import Any

from onrecord.readers.traces.attributes import decoded
from onrecord.readers.traces.dialects import mlflow
from onrecord.readers.traces.spans import Span

# These tracers take an application's attributes only as metadata, which they write under a prefix.
_PREFIXES = ("", "ai.telemetry.metadata.", "langfuse.trace.metadata.", "langfuse.observation.metadata.")
_SPELLINGS = {
    **{
        f"{prefix}onrecord.{name}": f"onrecord.{name}"
        for name in ("subject", "decision", "workflow")
        for prefix in _PREFIXES
    },
    **dict.fromkeys(["user.id", "langfuse.user.id", "ai.telemetry.metadata.userId"], "user.id"),
    "enduser.id": "enduser.id",
}


def labels_of(span: Span) -> dict[str, Any]:
    """Gives the labels on a span or its resource, under their usual names."""
    found = {}
    for attributes in (span.resource, span.attributes):
        if _SPELLINGS.keys().isdisjoint(attributes):
            continue
        for key in sorted(_SPELLINGS.keys() & attributes.keys(), key=len, reverse=True):
            value = attributes[key]
            in_json = ".metadata." in key and key.startswith("langfuse.") and str(value).startswith(('"', "["))
            in_json |= attributes is span.attributes and mlflow.has_written(span)
            found[_SPELLINGS[key]] = decoded(value) if in_json else value
    return found
