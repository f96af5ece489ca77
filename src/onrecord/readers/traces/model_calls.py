"""Which spans are model calls. A framework, an instrumentation and a client may each trace the same one."""

from onrecord.readers.traces.nodes import Node
from onrecord.readers.traces.tree import Tree


def model_calls(tree: Tree) -> list[Node]:
    """Returns one span for each call, in the order of their starts."""
    calls = []
    within: dict[Node, list[Node]] = {}
    for node in reversed(tree.nodes):
        inner = [call for child in node.children for call in within.pop(child)]
        if node.kind == "model" and not node.judging and _stands_for(node, inner):
            inner = [node]
        if node.kind == "tool" or node.parent is None:  # what a tool asks a model is a call of its own
            calls += inner
            inner = []
        within[node] = inner
    return sorted(calls, key=lambda node: node.order)


def _stands_for(outer: Node, inner: list[Node]) -> bool:
    """Tells whether an outer span stands for the call.

    The innermost is nearest to what was sent, so an outer one wins only by having more of the same request.
    """
    if not inner:
        return True
    answered = [call for call in inner if call.span.status != "error"]
    if len(answered) > 1 or not outer.conversation.has_content:
        return False
    with_content = [call for call in inner if call.conversation.has_content]
    return all(call.request.path == outer.request.path and _worth(outer) > _worth(call) for call in with_content)


def _worth(call: Node) -> tuple[bool, bool]:
    """Ranks a span by whether its request can be sent again, and then by whether that is the client's own."""
    return call.request.body is not None and bool(call.conversation.answered.items), call.request.doubt is None
