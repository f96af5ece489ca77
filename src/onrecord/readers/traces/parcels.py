"""Some spans and log events of one trace, as they are stored."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from onrecord.domain.values import subjects_in
from onrecord.readers.traces.spans import LogEvent, Span

SUBJECT_NAMES = ("onrecord.subject", "user.id", "enduser.id")
T = TypeVar("T", Span, LogEvent)
# Spans hold only what plain JSON keeps, so the fast encoder loses nothing.
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_key = json.JSONEncoder(separators=(",", ":"), check_circular=False, sort_keys=True).encode


@dataclass
class Parcel:
    spans: list[Span] = field(default_factory=list)
    logs: list[LogEvent] = field(default_factory=list)
    incomplete: bool = False  # a span or log event of the trace was rejected

    def __iadd__(self, other: "Parcel") -> Self:
        self.spans += other.spans
        self.logs += other.logs
        self.incomplete |= other.incomplete
        return self

    def __bool__(self) -> bool:
        return bool(self.spans or self.logs)

    @property
    def has_root(self) -> bool:
        return any(span.parent_id is None for span in self.spans)

    @property
    def named(self) -> set[tuple[str, str]]:
        """Returns each attribute that may name a subject, with its value."""
        places = [span.resource | span.attributes for span in self.spans]
        return {(name, one) for place in places for name in SUBJECT_NAMES for one in subjects_in(place.get(name))}

    def beyond(self, known: "Parcel") -> "Parcel":
        """Returns what is not among the known, each once, in an order that does not depend on arrival."""
        spans = sorted(_beyond(self.spans, known.spans), key=lambda span: span.start_ns)
        logs = sorted(_beyond(self.logs, known.logs), key=lambda event: event.time_ns)
        return Parcel(spans, logs, self.incomplete)

    def to_bytes(self) -> bytes:
        stored = {"spans": [span.stored() for span in self.spans], "logs": [event.stored() for event in self.logs]}
        return _encode({**stored, "incomplete": True} if self.incomplete else stored).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stored: dict[str, Any] = json.loads(data)
        spans, logs = map(Span.from_stored, stored["spans"]), map(LogEvent.from_stored, stored["logs"])
        return cls(list(spans), list(logs), "incomplete" in stored)


def subjects_among(named: Collection[tuple[str, str]]) -> list[str]:
    """Returns the values of the first attribute that a trace has."""
    return next(filter(None, (sorted(one for key, one in named if key == name) for name in SUBJECT_NAMES)), [])


def _beyond(items: list[T], known: list[T]) -> list[T]:
    distinct = {_key(item.stored()): item for item in items}
    return [distinct[key] for key in sorted(distinct.keys() - {_key(item.stored()) for item in known})]


def by_trace(
    spans: Iterable[Span] = (), logs: Iterable[LogEvent] = (), incomplete: Iterable[str] = ()
) -> dict[str, Parcel]:
    parcels: dict[str, Parcel] = defaultdict(Parcel)
    for span in spans:
        parcels[span.trace_id].spans.append(span)
    for event in logs:
        parcels[event.trace_id].logs.append(event)
    for trace_id in incomplete:
        parcels[trace_id].incomplete = True
    return dict(parcels)
