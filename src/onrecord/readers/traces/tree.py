"""The spans of one trace as a tree, the same whatever order they came in and however often."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from onrecord.domain.values import encode
from onrecord.readers.traces.attributes import first_text
from onrecord.readers.traces.conversations import Conversation, conversation_of
from onrecord.readers.traces.spans import LogEvent, Span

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
_SAME_IN_TWINS = ("gen_ai.request.model", "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens")


@dataclass(eq=False)
class Node:
    span: Span
    logs: list[LogEvent]
    kind: Kind
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    depth: int = 0
    tool_depth: int = 0  # how many tool calls it runs within, itself included
    judging: bool = False  # it is an evaluator's work, not the application's

    @cached_property
    def conversation(self) -> Conversation:
        return conversation_of(self.span, self.logs)

    @property
    def order(self) -> tuple[int, int, str]:
        return self.span.start_ns, self.depth, self.span.span_id


@dataclass(frozen=True)
class Tree:
    nodes: list[Node]  # the root first, and each parent before its children
    logs: list[LogEvent]
    conflicting: bool  # two different spans had one id


def tree_of(spans: Iterable[Span], logs: Iterable[LogEvent]) -> Tree:
    versions: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        versions[span.span_id].append(span)
    distinct = {encode(event.stored()): event for event in logs}
    events = [distinct[key] for key in sorted(distinct)]
    events.sort(key=lambda event: (event.time_ns, event.position))
    by_span = defaultdict(list)
    for event in events:
        by_span[event.span_id].append(event)
    nodes = {}
    for span_id, sent in versions.items():
        span = sent[0] if len(sent) == 1 else max(sent, key=lambda each: (each.end_ns, encode(each.stored())))
        nodes[span_id] = Node(span, by_span[span_id], _kind_of(span))
    conflicting = any(span != sent[0] for sent in versions.values() for span in sent[1:])
    return Tree(_linked(nodes), events, conflicting)


def _kind_of(span: Span) -> Kind:
    if named := first_text(span.attributes, *_KIND_ATTRIBUTES):
        return _KINDS.get(named.lower(), "span")
    return "model" if first_text(span.attributes, *_MODEL_HINTS) else "span"


def _linked(nodes: dict[str, Node]) -> list[Node]:
    """Links the spans into a tree.

    One whose parent is missing, or among its own descendants, stands at the top beside the root.
    """
    in_order = sorted(nodes.values(), key=lambda node: (node.span.start_ns, -node.span.end_ns, node.span.span_id))
    below, twins = defaultdict(list), _twins(in_order)
    for node in in_order:
        below[twins.get(node, node.span.parent_id)].append(node)
    placed: dict[Node, None] = {}  # as an ordered set
    for top in sorted(in_order, key=lambda node: (node.span.parent_id is not None, node.span.parent_id in nodes)):
        waiting = [] if top in placed else [top]
        for node in waiting:
            placed[node] = None
            node.tool_depth += node.kind == "tool"
            node.judging |= node.kind == "evaluator"
            node.children = [child for child in below[node.span.span_id] if child not in placed]
            for child in node.children:
                child.parent, child.depth = node, node.depth + 1
                child.tool_depth, child.judging = node.tool_depth, node.judging
            waiting += node.children
    return list(placed)


def _twins(in_order: list[Node]) -> dict[Node, str]:
    """Maps a client's own span of a call to the id of its instrumentation's span, where the two are siblings."""
    twins = {}
    with_content: dict[bytes, Span] = {}
    for node in in_order:
        span = node.span
        facts = [span.parent_id, *map(span.attributes.get, _SAME_IN_TWINS)]
        if node.kind != "model" or None in facts:
            continue
        if node.conversation.asked.items:
            with_content[encode(facts)] = span
        elif (outer := with_content.pop(encode(facts), None)) and span.end_ns <= outer.end_ns:
            twins[node] = outer.span_id
    return twins
