"""Finds what a model was asked and what it answered, wherever the convention in use puts them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from onrecord.domain.calls import Message
from onrecord.readers.traces import gaps
from onrecord.readers.traces.attributes import first, first_text, mapping, numbered, parsed
from onrecord.readers.traces.bodies import Returned, Sent, returned_in, sent_in
from onrecord.readers.traces.messages import Messages
from onrecord.readers.traces.spans import Attributes, LogEvent, Span

_DETAILS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")}
# Senders cut long attributes without saying so. These are the limits that people and backends set.
_USUAL_LIMITS = {
    4095,
    *(2**power for power in range(8, 25)),
    *(digit * 10**power for digit in (1, 2, 4, 5, 8) for power in range(3, 7)),
}
_CONTENT_PREFIXES = ("gen_ai.prompt.", "gen_ai.completion.", "llm.input_messages.", "llm.output_messages.")


@dataclass(frozen=True)
class Conversation:
    attributes: Attributes  # the span's, and those of its events that continue them
    asked: Messages
    answered: Messages
    model: str | None  # that was asked for
    sent: Sent | None

    @cached_property
    def returned(self) -> Returned | None:
        return returned_in(self.attributes)

    @property
    def prompt(self) -> list[Message]:
        """The messages in the shape of Chat Completions, whichever API was sent them."""
        if self.asked.items or self.sent is None:
            return self.asked.items
        read, turns = Messages(), self.sent.conversation
        read.add_all([{"content": turns}] if isinstance(turns, str) else turns, "user")
        return read.items

    @property
    def has_content(self) -> bool:
        return bool(self.sent or self.asked.items)


def conversation_of(span: Span, logs: Sequence[LogEvent]) -> Conversation:
    """Reads a model call's messages from its span, and from the span's own `logs` in order."""
    own = [
        LogEvent(span.trace_id, span.span_id, event.name, event.time_ns, None, event.attributes, position)
        for position, event in enumerate(span.events)
    ]
    attributes: Attributes = {}
    for event in (*logs, *own):
        if event.name in _DETAILS:
            attributes |= mapping(event.body) | event.attributes
    attributes |= span.attributes
    asked, answered = _asked(attributes, logs, own), _answered(attributes, logs, own)
    if span.dropped or any(event.dropped for event in logs if event.name.startswith("gen_ai.")):
        asked.lacking.add(gaps.DROPPED)
    if _meets_length_limit(attributes):
        asked.lacking.add(gaps.MAYBE_CUT_SHORT)
    model = _model(attributes)
    conversation = Conversation(attributes, asked, answered, model, sent_in(attributes, model))
    if (answered.lacking or not answered.items) and (returned := conversation.returned):
        answered.replace_with(returned.said)
    return conversation


def _model(attributes: Attributes) -> str | None:
    return (
        first_text(attributes, "gen_ai.request.model", "llm.request.model_name")
        or first_text(mapping(attributes.get("llm.invocation_parameters")), "model", "model_name")
        or first_text(mapping(attributes.get("input.value")), "model")
        or first_text(attributes, "llm.model_name")
    )


def _asked(attributes: Attributes, logs: Sequence[LogEvent], own: Sequence[LogEvent]) -> Messages:
    messages = Messages()
    events = _named(logs, *_MESSAGE_EVENTS) or _named(own, *_MESSAGE_EVENTS)
    if (listed := _listed(attributes, "gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages")) is not None:
        messages.add_all(listed)
    else:
        for event in events:
            messages.add(_payload(event), _MESSAGE_EVENTS[event.name])
        if len({(event.time_ns, event.position) for event in events}) < len(events):
            messages.lacking.add(gaps.MESSAGE_ORDER)
    if all(message["role"] == "system" for message in messages.items) and not messages.lacking:
        messages.lacking.add(gaps.CONTENT_ABSENT)
    if instructions := parsed(attributes.get("gen_ai.system_instructions")):
        system = Messages(lacking=messages.lacking)
        system.add({"role": "system", "parts": instructions})
        if isinstance(instructions, str) and instructions.startswith("[{"):
            messages.lacking.add(gaps.CUT_SHORT)
        if system.items != messages.items[:1]:  # some senders put the instructions in both places
            messages.items[:0] = system.items
    return messages


def _answered(attributes: Attributes, logs: Sequence[LogEvent], own: Sequence[LogEvent]) -> Messages:
    messages = Messages()
    if (
        listed := _listed(attributes, "gen_ai.output.messages", "gen_ai.completion", "llm.output_messages")
    ) is not None:
        messages.add_all(listed, "assistant")
    else:
        choices = map(_payload, _named(logs, "gen_ai.choice") or _named(own, "gen_ai.choice"))
        for choice in sorted(choices, key=lambda choice: bool(choice.get("index"))):
            messages.add(choice, "assistant")
    messages.lacking -= {gaps.NOT_TEXT, gaps.CALL_ID}  # neither reasoning nor an id is part of the answer
    return messages


def _listed(attributes: Attributes, current: str, older: str, openinference: str) -> Any:
    if attributes.get(current) is not None:
        return attributes[current]
    if messages := numbered(attributes, older):
        return [_with_parts(message) for message in messages]
    return numbered(attributes, openinference) or first(attributes, older)


def _with_parts(message: Any) -> Any:
    """Parses a message's list of parts, which the older spelling writes as JSON in `content`."""
    parts = parsed(mapping(message).get("content"))
    kinds = ("text", "image", "image_url", "tool_use", "tool_result")
    if parts and isinstance(parts, list) and all(mapping(part).get("type") in kinds for part in parts):
        return mapping(message) | {"content": parts}
    return message


def _named(events: Sequence[LogEvent], *names: str) -> list[LogEvent]:
    return [event for event in events if event.name in names]


def _payload(event: LogEvent) -> dict[str, Any]:
    return mapping(event.body) or mapping(event.attributes.get("gen_ai.event.content")) or event.attributes


def _meets_length_limit(attributes: Attributes) -> bool:
    """Tells whether the longest attribute is a message's text, and its length looks imposed."""
    texts = {key: value for key, value in attributes.items() if isinstance(value, str)}
    limit = max(map(len, texts.values()), default=0)
    longest = {key: text for key, text in texts.items() if len(text) == limit}
    if not any(key.startswith(_CONTENT_PREFIXES) and key.endswith(("content", "text")) for key in longest):
        return False
    return limit in _USUAL_LIMITS or (limit >= 64 and len(set(longest.values())) > 1)
