"""One span of a trace, as it is read."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from onrecord.domain.calls import Usage
from onrecord.readers.traces.attributes import first_text
from onrecord.readers.traces.conversations import Conversation, conversation_of
from onrecord.readers.traces.counts import usage_in
from onrecord.readers.traces.dialects import translation_of
from onrecord.readers.traces.dialects.translation import Translation
from onrecord.readers.traces.labels import labels_of
from onrecord.readers.traces.requests import Request, request_of
from onrecord.readers.traces.spans import Attributes, LogEvent, Span

Kind = Literal["model", "embedding", "retrieval", "tool", "evaluator", "span"]

_KIND_ATTRIBUTES = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["llm", "chat", "text_completion", "generate_content", "completion"], "model"),
    **dict.fromkeys(["embedding", "embeddings"], "embedding"),
    **dict.fromkeys(["retriever", "retrieval", "reranker", "rerank"], "retrieval"),
    **dict.fromkeys(["tool", "execute_tool"], "tool"),
    "evaluator": "evaluator",
}
_MODEL_HINTS = ("gen_ai.request.model", "gen_ai.prompt.0.content", "llm.input_messages.0.message.role")
_AS_IT_IS = Translation()


@dataclass(eq=False)
class Node:
    original: Span
    translation: Translation
    span: Span  # with the translation's attributes
    logs: list[LogEvent]
    kind: Kind
    labels: Attributes
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    depth: int = 0
    tool_depth: int = 0  # how many tool calls it runs within, itself included
    judging: bool = False  # it is an evaluator's work, not the application's

    @classmethod
    def of(cls, original: Span, logs: list[LogEvent]) -> Self:
        translation, span = translation_of(original) or _AS_IT_IS, original
        if translation.attributes:
            span = replace(original, attributes=original.attributes | translation.attributes)
        return cls(original, translation, span, logs, _kind_of(span), labels_of(original))

    @cached_property
    def conversation(self) -> Conversation:
        return conversation_of(self.span, self.logs)

    @cached_property
    def request(self) -> Request:
        return request_of(self.conversation, self.translation)

    @cached_property
    def usage(self) -> Usage | None:
        """The span's own counts, which may repeat those of its children."""
        if self.kind != "model":
            return usage_in(self.span.attributes, has_output=self.kind != "embedding")
        conversation = self.conversation
        counted = usage_in(conversation.attributes, has_output=True)
        return counted or (conversation.returned.receipt.usage if conversation.returned else None)

    @property
    def order(self) -> tuple[int, int, str]:
        return self.span.start_ns, self.depth, self.span.span_id


def _kind_of(span: Span) -> Kind:
    if named := first_text(span.attributes, *_KIND_ATTRIBUTES):
        return _KINDS.get(named.lower(), "span")
    return "model" if first_text(span.attributes, *_MODEL_HINTS) else "span"
