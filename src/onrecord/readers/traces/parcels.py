"""Some spans and log events of one trace, as they are stored."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from onrecord.domain.secrets import redact
from onrecord.domain.values import subjects_in
from onrecord.readers.traces.labels import labels_of
from onrecord.readers.traces.scrubbing import named_secrets
from onrecord.readers.traces.spans import SECRET_REMOVED, LogEvent, Span, SpanEvent

SUBJECT_NAMES = ("onrecord.subject", "user.id", "enduser.id")
_AI_PREFIXES = (
    *("gen_ai.", "llm.", "openinference.", "traceloop.", "langfuse.", "mlflow.", "gcp.vertex.agent.", "pydantic_ai."),
    *("ai.operationId", "ai.model.", "ai.prompt", "ai.response.", "ai.toolCall.", "ai.telemetry.", "onrecord."),
    *("input.value", "output.value", "retrieval.documents.", "embedding.", "tool.name", "evaluations.", "annotations."),
)
T = TypeVar("T", Span, LogEvent)
H = TypeVar("H", Span, SpanEvent, LogEvent)
_FREE_TEXT = ("attributes", "body", "status_message")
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
        """Says whether the outermost span is here. One with a remote parent is that, unless others lack theirs."""
        if any(span.parent_id is None for span in self.spans):
            return True
        ids = {span.span_id for span in self.spans}
        tops = [span for span in self.spans if span.parent_id not in ids]
        return bool(tops) and all(span.is_entry for span in tops)

    @property
    def has_entry(self) -> bool:
        return any(span.is_entry for span in self.spans)

    @property
    def is_of_ai(self) -> bool:
        """Says whether anything in it comes from an AI convention or from onrecord's. A rejected span might have."""
        return self.incomplete or any(name.startswith(_AI_PREFIXES) for name in self._names())

    def _names(self) -> Iterator[str]:
        for span in self.spans:
            yield from span.attributes
            yield from span.resource
            yield from (name for event in span.events for name in (event.name, *event.attributes))
        yield from (name for event in self.logs for name in (event.name, *event.attributes))

    @property
    def named(self) -> set[tuple[str, str]]:
        """Returns each attribute that may name a subject, with its value."""
        places = filter(None, map(labels_of, self.spans))
        return {(name, one) for place in places for name in SUBJECT_NAMES for one in subjects_in(place.get(name))}

    def beyond(self, known: "Parcel") -> "Parcel":
        """Returns what is not among the known, each once, in an order that does not depend on arrival."""
        spans = sorted(_beyond(self.spans, known.spans), key=lambda span: span.start_ns)
        logs = sorted(_beyond(self.logs, known.logs), key=lambda event: event.time_ns)
        return Parcel(spans, logs, self.incomplete)

    def without_named_secrets(self) -> "Parcel":
        """Takes out what any of its JSON calls a secret, wherever else in the trace that stands too."""
        holders: list[Span | SpanEvent | LogEvent] = [*self.spans, *self.logs]
        holders += (event for span in self.spans for event in span.events)
        values = [*(value for one in holders for value in one.attributes.values()), *(one.body for one in self.logs)]
        if not (secrets := set(named_secrets(values))):
            return self
        spans = [
            _without(secrets, replace(one, events=tuple(_without(secrets, e) for e in one.events)))
            for one in self.spans
        ]
        return Parcel(spans, [_without(secrets, one) for one in self.logs], self.incomplete)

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
    if not known and len({item.span_id for item in items}) == len(items):  # the usual case, and none is there twice
        return sorted(items, key=lambda item: item.span_id or "")
    distinct = {_identity(item): item for item in items}
    return [distinct[key] for key in sorted(distinct.keys() - set(map(_identity, known)))]


def _identity(item: Span | LogEvent) -> str:
    fields = item.stored()
    fields.pop("has_remote_parent", None)
    return _key(fields)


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
    return {trace_id: parcel.without_named_secrets() for trace_id, parcel in parcels.items()}


def _without(secrets: set[str], holder: H) -> H:
    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(item) for key, item in value.items()}
        if isinstance(value, list):
            return [cleaned(item) for item in value]
        return redact(value, secrets, SECRET_REMOVED) if isinstance(value, str) else value

    texts = {name: cleaned(getattr(holder, name)) for name in _FREE_TEXT if hasattr(holder, name)}
    return replace(holder, **texts)
