"""Tokens, each counted once although a parent span may repeat its children's."""

from collections.abc import Collection, Iterable

from onrecord.domain.calls import Usage
from onrecord.readers.traces.nodes import Node
from onrecord.readers.traces.tree import Tree

Counted = dict[Node, Usage | None]  # None for an answered call that nobody counted


def counted_usage(tree: Tree, calls: Collection[Node]) -> Counted:
    """Returns the spans whose counts add up to the trace's."""
    within: dict[Node, Counted] = {}
    for node in reversed(tree.nodes):
        counted = {key: usage for child in node.children for key, usage in within.pop(child).items()}
        own = None if node.judging else node.usage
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
