"""Tokens, each counted once although a parent span may repeat its children's."""

from collections.abc import Collection, Iterable
from typing import Any

from onrecord.domain.calls import Usage
from onrecord.readers.traces.attributes import first
from onrecord.readers.traces.tree import Node, Tree

_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CACHED = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_WRITTEN = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "llm.usage.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
)

Counted = dict[Node, Usage | None]  # None for an answered call that nobody counted


def counted_usage(tree: Tree, calls: Collection[Node]) -> Counted:
    """Returns the spans whose counts add up to the trace's."""
    within: dict[Node, Counted] = {}
    for node in reversed(tree.nodes):
        counted = {key: usage for child in node.children for key, usage in within.pop(child).items()}
        own = None if node.judging else _usage_of(node)
        # A model span's count cannot include the calls that a tool made beneath it.
        covered = [each for each in counted if node.kind != "model" or each.tool_depth == node.tool_depth]
        inner = total(counted[each] for each in covered)
        if own and (inner is None or node in calls or _tokens(own) > _tokens(inner)):
            for each in covered:
                del counted[each]
            counted[node] = own
        elif node in calls and not covered and node.span.status != "error":
            counted[node] = None
        within[node] = counted
    return {node: usage for counted in within.values() for node, usage in counted.items()}


def total(usages: Iterable[Usage | None]) -> Usage | None:
    """Adds up usages. The total is unknown if any part is."""
    parts = list(usages)
    if not parts or None in parts:
        return None
    return Usage(**{name: sum(getattr(part, name) for part in parts) for name in Usage.model_fields})


def _tokens(usage: Usage) -> int:
    return usage.input_tokens + usage.output_tokens


def _usage_of(node: Node) -> Usage | None:
    attributes = node.conversation.attributes if node.kind == "model" else node.span.attributes
    inputs, outputs, cached, written, reasoning = (
        _count(first(attributes, *names)) for names in (_INPUT, _OUTPUT, _CACHED, _WRITTEN, _REASONING)
    )
    outputs = 0 if node.kind == "embedding" else outputs
    if inputs is None or outputs is None:
        return None
    cached, written = cached or 0, written or 0
    if cached + written > inputs:  # counted beside the input, not within it
        inputs += cached + written
    if inputs + outputs == 0:  # as servers that do not count say
        return None
    return Usage(
        input_tokens=inputs,
        output_tokens=outputs,
        cached_input_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=reasoning or 0,
    )


def _count(value: Any) -> int | None:
    if isinstance(value, str) and value.isdecimal() and len(value) < 13:
        value = int(value)
    return int(value) if type(value) in (int, float) and 0 <= value < 2**40 and value % 1 == 0 else None
