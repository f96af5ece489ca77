"""The spans of one trace as a tree, the same whatever order they came in and however often."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from onrecord.domain.values import encode
from onrecord.readers.traces.nodes import Node
from onrecord.readers.traces.spans import LogEvent, Span
from onrecord.readers.traces.twins import twins_among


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
        nodes[span_id] = Node.of(span, by_span[span_id])
    conflicting = any(span != sent[0] for sent in versions.values() for span in sent[1:])
    return Tree(_linked(nodes), events, conflicting)


def _distance_from_root(span: Span, nodes: dict[str, Node]) -> tuple[bool, bool, bool]:
    return span.parent_id is not None, span.parent_id in nodes, not span.is_entry


def _linked(nodes: dict[str, Node]) -> list[Node]:
    """Links the spans into a tree.

    One whose parent is missing, or among its own descendants, stands at the top beside the root.
    """
    in_order = sorted(nodes.values(), key=lambda node: (node.span.start_ns, -node.span.end_ns, node.span.span_id))
    below, twins = defaultdict(list), twins_among(in_order, nodes)
    for node in in_order:
        below[twins.get(node, node.span.parent_id)].append(node)
    placed: dict[Node, None] = {}  # as an ordered set
    for top in sorted(in_order, key=lambda node: _distance_from_root(node.span, nodes)):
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
