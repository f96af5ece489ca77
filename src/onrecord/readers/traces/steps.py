"""A span as a step of an execution."""

from typing import Any

from onrecord.domain.calls import Usage
from onrecord.domain.executions import Step
from onrecord.domain.ids import timestamp
from onrecord.domain.values import as_text
from onrecord.readers.traces import gaps
from onrecord.readers.traces.attributes import first, first_text, mapping, numbered, parsed
from onrecord.readers.traces.conversations import Conversation
from onrecord.readers.traces.messages import text_of
from onrecord.readers.traces.nodes import Node
from onrecord.readers.traces.spans import Span
from onrecord.readers.traces.times import moment_of

_INPUTS = (
    *("input.value", "gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text"),
    *("traceloop.entity.input", "gcp.vertex.agent.tool_call_args"),
)
_OUTPUTS = (
    *("output.value", "gen_ai.tool.call.result", "gen_ai.retrieval.documents"),
    *("traceloop.entity.output", "gcp.vertex.agent.tool_response"),
)
_FINGERPRINTS = (
    "openai.response.system_fingerprint",
    "gen_ai.openai.response.system_fingerprint",
    "gen_ai.openai.system_fingerprint",
)


def model_step(node: Node, usage: Usage | None) -> tuple[Step, set[str]]:
    """Returns the step, and what it lacks. Where the request is not whole, the span's attributes stand in its place."""
    conversation = node.conversation
    attributes, answered = conversation.attributes, conversation.answered
    request, answer = node.request, answer_of(conversation)
    reasons = [
        answered.finish_reason,
        *(attributes.get(name) for name in ("llm.finish_reason", "gen_ai.response.finish_reasons")),
    ]
    step = Step(
        kind="model",
        name=request.model or node.span.name,
        request=request.body or (attributes if node.span is node.original else node.original.attributes),
        response=_response(conversation),
        doubt=request.doubt,
        target=request.path,
        text=answer,
        calls=_calls_in(answered.items[0]) if answered.items else None,
        cut_off=any(word in as_text(reason) for reason in reasons for word in ("length", "max_tokens", "MAX_TOKENS")),
        served_model=_served_model(conversation, request.model),
        fingerprint=first_text(attributes, *_FINGERPRINTS)
        or first_text(mapping(_response(conversation)), "system_fingerprint"),
        **_common(node.span, usage),
    )
    is_answer_whole = answer is not None and not answered.lacking
    lacking = request.lacking | (set() if is_answer_whole or step.error else {gaps.ANSWER})
    step.lost = " ".join(sorted(lacking)) or None
    return step, lacking | ({request.doubt} if request.doubt and request.doubt != gaps.REBUILT else set())


def _response(conversation: Conversation) -> Any:
    if conversation.returned:
        return conversation.returned.body
    items = conversation.answered.items
    return mapping(conversation.attributes.get("output.value")) or ({"messages": items} if items else None)


def other_step(node: Node, usage: Usage | None) -> Step:
    span, given = node.span, input_of(node)
    tool = first_text(span.attributes, "gen_ai.tool.name", "tool.name") if node.kind == "tool" else None
    documents = [mapping(item).get("document") for item in numbered(span.attributes, "retrieval.documents")]
    return Step(
        kind="tool" if node.kind == "tool" else "retrieval" if node.kind in ("retrieval", "embedding") else "span",
        name=tool or span.name,
        request=node.original.attributes if given is None else given,
        response=documents or output_of(node),
        served_model=first_text(span.attributes, "gen_ai.response.model") if usage else None,
        **_common(span, usage),
    )


def input_of(node: Node) -> Any:
    if (given := _value(node.span, _INPUTS, "input")) is None and "gen_ai.input.messages" in node.span.attributes:
        return {"messages": node.conversation.asked.items}
    return given


def output_of(node: Node) -> Any:
    if (result := _value(node.span, _OUTPUTS, "output")) is None and "gen_ai.output.messages" in node.span.attributes:
        return answer_of(node.conversation, final=True)
    return result


def answer_of(conversation: Conversation, *, final: bool = False) -> str | None:
    """Returns the first choice's text, or else its tool calls as a live call would give them.

    With `final`, the messages are an agent's turns, of which the last is its answer.
    """
    if not conversation.answered.items:
        return None
    message = conversation.answered.items[-1 if final else 0]
    calls, text = _calls_in(message), text_of(message)
    return as_text(calls) if calls and not (text or "").strip() else text


def _calls_in(message: dict[str, Any]) -> list[dict[str, Any]]:
    functions = [call["function"] for call in message.get("tool_calls", [])]
    return [function | {"arguments": parsed(function["arguments"])} for function in functions]


def error_of(span: Span) -> str | None:
    """Returns the span's error. An exception that was recorded and then handled is none."""
    if span.status != "error":
        return None
    raised = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
    return (
        span.status_message
        or first_text(raised, "exception.message", "exception.type")
        or first_text(span.attributes, "error.type")
        or "The span ended with an error."
    )


def _common(span: Span, usage: Usage | None) -> dict[str, Any]:
    return {
        "started_at": timestamp(moment_of(span.start_ns)),
        "latency_ms": (span.end_ns - span.start_ns) / 1e6 if 0 < span.start_ns <= span.end_ns else None,
        "error": error_of(span),
        "usage": usage.model_dump() if usage else None,
    }


def _value(span: Span, names: tuple[str, ...], side: str) -> Any:
    value = first(span.attributes, *names)
    return value if span.attributes.get(f"{side}.mime_type") == "text/plain" else parsed(value)


def _served_model(conversation: Conversation, requested: str | None) -> str | None:
    """Returns the served model.

    `llm.model_name` may be either name, so it counts only if it is not the requested one.
    """
    attributes = conversation.attributes
    reply = mapping(_response(conversation))
    either = first_text(attributes, "llm.model_name")
    return (
        first_text(attributes, "gen_ai.response.model", "llm.response.model_name")
        or first_text(reply, "model", "modelVersion")
        or first_text(mapping(reply.get("llm_output")), "model_name", "model")
        or (either if either != requested else None)
    )
