"""Spans and log events as they arrived. They hold only JSON values, so they can be stored as they are."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

Attributes = dict[str, Any]
Status = Literal["unset", "ok", "error"]

REMOTE_PARENT = 0x200  # among a span's flags in OTLP
SECRET_REMOVED = "[secret removed]"  # unlike "[redacted]", no application writes this itself


@dataclass(frozen=True)
class SpanEvent:
    name: str
    time_ns: int = 0
    attributes: Attributes = field(default_factory=dict)


@dataclass(frozen=True)
class Span:
    trace_id: str  # ids are lower-case hex
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes = field(default_factory=dict)
    resource: Attributes = field(default_factory=dict)
    events: tuple[SpanEvent, ...] = ()
    status: Status = "unset"
    status_message: str = ""
    dropped: int = 0  # attributes and events that the sender says it left out
    # Its parent is in another process, which may send nothing here. An earlier release did not keep this.
    has_remote_parent: bool = field(default=False, compare=False)

    @property
    def is_entry(self) -> bool:
        """Whether it is the outermost span that its process sends. Langfuse leaves out those above its own."""
        return self.parent_id is None or self.has_remote_parent or "langfuse.internal.is_app_root" in self.attributes

    def stored(self) -> dict[str, Any]:
        fields = vars(self) | {"events": [dict(vars(event)) for event in self.events]}
        if not self.has_remote_parent:
            del fields["has_remote_parent"]
        return fields

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        fields: dict[str, Any] = stored | {"events": tuple(SpanEvent(**event) for event in stored["events"])}
        return cls(**fields)


@dataclass(frozen=True)
class LogEvent:
    trace_id: str
    span_id: str | None
    name: str
    time_ns: int
    body: Any = None
    attributes: Attributes = field(default_factory=dict)
    position: int = 0  # among its batch's events of the same span and time, which a coarse clock cannot order
    dropped: int = 0

    def stored(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        return cls(**stored)
