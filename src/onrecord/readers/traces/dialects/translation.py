"""What one tracer's span says, in the spelling that is read."""

from dataclasses import dataclass, field

from onrecord.readers.traces.spans import Attributes


@dataclass(frozen=True)
class Translation:
    attributes: Attributes = field(default_factory=dict)  # laid over the span's own; None takes one away
    leaves_out: str | None = None  # what this tracer is known to drop from a request without a sign
    lacking: frozenset[str] = frozenset()  # what the span shows to have been asked for, and that cannot be rebuilt
    body_leaves_out: str | None = None  # what it drops even where it keeps the client's own arguments


def stated(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}
