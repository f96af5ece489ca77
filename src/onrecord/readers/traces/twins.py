"""Finds spans that trace one model call side by side, as two instrumentations do that know nothing of each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from onrecord.domain.values import canonical
from onrecord.readers.traces.attributes import first_text, parsed
from onrecord.readers.traces.messages import text_of
from onrecord.readers.traces.nodes import Node
from onrecord.readers.traces.steps import answer_of

_MOST_OPEN = 64  # calls in flight that a span is held against
_DEEPEST = 64
_SAME_IN_TWINS = ("response_id", "tokens", "answer", "question")  # wherever both have one


@dataclass(eq=False)
class _Call:
    node: Node

    @cached_property
    def response_id(self) -> str | None:
        conversation = self.node.conversation
        in_body = conversation.returned and first_text(conversation.returned.body, "id", "responseId")
        return first_text(conversation.attributes, "gen_ai.response.id") or in_body or None

    @cached_property
    def tokens(self) -> tuple[int, int] | None:
        return (usage.input_tokens, usage.output_tokens) if (usage := self.node.usage) else None

    @cached_property
    def answer(self) -> bytes | None:
        return None if (text := answer_of(self.node.conversation)) is None else canonical(parsed(text))

    @cached_property
    def question(self) -> str | None:
        asked = (text_of(one) for one in self.node.conversation.prompt[-1:] if one["role"] == "user")
        return next(asked, None)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(name for name in self.node.original.attributes if not any(map(str.isdigit, name)))

    def is_written_like(self, other: "_Call") -> bool:
        """Whether one instrumentation may have written both, which leaves out an attribute now and then."""
        own, theirs = ({name.partition(".")[0] for name in one.names} for one in (self, other))
        return self.names == other.names or (own == theirs and self.node.span.name == other.node.span.name)

    def is_twin_in(self, group: Sequence["_Call"]) -> bool:
        """Whether it is the call that the group traces. Equal calls in parallel are written alike, or have two ids."""
        if any(len({getattr(one, name) for one in (self, *group)} - {None}) > 1 for name in _SAME_IN_TWINS):
            return False
        if self.response_id and any(one.response_id for one in group):
            return True
        outer = group[-1]
        is_alike = self.tokens and outer.tokens and self.node.conversation.model == outer.node.conversation.model
        is_inside = self.node.span.end_ns <= outer.node.span.end_ns
        return bool(is_alike and is_inside and not any(map(self.is_written_like, group)))


def twins_among(in_order: Sequence[Node], nodes: Mapping[str, Node]) -> dict[Node, str]:
    """Maps each such span to the id of the one that began before it, which is then taken for its parent."""
    twins: dict[Node, str] = {}
    running: list[list[_Call]] = []
    for call in (_Call(node) for node in in_order if node.kind == "model"):
        running = [one for one in running[-_MOST_OPEN:] if one[-1].node.span.end_ns > call.node.span.start_ns]
        matching = [one for one in running if call.is_twin_in(one)]
        above = _ancestors(call.node, nodes) if matching else set()
        # It belongs with a span that holds it, rather than with another that merely ran at the same time.
        group = max(matching, key=lambda one: any(other.node in above for other in one), default=None)
        if group is None:
            running.append([call])
            continue
        if group[-1].node not in above:
            twins[call.node] = group[-1].node.span.span_id
        group.append(call)
    return twins


def _ancestors(node: Node, nodes: Mapping[str, Node]) -> set[Node]:
    found: set[Node] = set()
    while len(found) < _DEEPEST and (parent := nodes.get(node.span.parent_id or "")) and parent not in found:
        found.add(node := parent)
    return found
