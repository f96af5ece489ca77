"""Spans and log events as they arrived. They hold only JSON values, so they can be stored as they are."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

Attributes = dict[str, Any]
Status = Literal["unset", "ok", "error"]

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

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"events": [dict(vars(event)) for event in self.events]}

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
