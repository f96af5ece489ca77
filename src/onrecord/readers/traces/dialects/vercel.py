"""The Vercel AI SDK: `ai.*` up to version 6, and the GenAI conventions from version 7."""

from typing import Any

from onrecord.readers.traces import gaps
from onrecord.readers.traces.attributes import decoded, first, first_text, mapping, parsed
from onrecord.readers.traces.dialects.translation import Translation, stated
from onrecord.readers.traces.spans import Attributes, Span

MARKS = ("ai.operationId", "ai.model.id", "ai.toolCall.name", "gen_ai.client.operation.duration")
_LEAVES_OUT = "provider options such as the reasoning effort, and the format of a structured answer"
_SETTINGS = {
    **dict.fromkeys(["maxOutputTokens", "maxTokens"], "max_tokens"),
    **{name: name for name in ("temperature", "seed")},
    "topP": "top_p",
    "topK": "top_k",
    "presencePenalty": "presence_penalty",
    "frequencyPenalty": "frequency_penalty",
    "stopSequences": "stop_sequences",
}
_COUNTS = {
    "input_tokens": ("inputTokens", "promptTokens", "tokens"),
    "output_tokens": ("outputTokens", "completionTokens"),
    "cache_read.input_tokens": ("inputTokenDetails.cacheReadTokens", "cachedInputTokens"),
    "cache_creation.input_tokens": ("inputTokenDetails.cacheWriteTokens",),
    "reasoning.output_tokens": ("outputTokenDetails.reasoningTokens", "reasoningTokens"),
}


def translate(span: Span) -> Translation:
    own = span.attributes
    operation = first_text(own, "ai.operationId") or span.name
    if not operation.startswith("ai."):
        return Translation(leaves_out=f"the seed, the tool choice, {_LEAVES_OUT}")
    common = {"gen_ai.workflow.name": own.get("ai.telemetry.functionId")}
    if operation.endswith((".doGenerate", ".doStream")):
        asks_to_reason = own.get("ai.settings.reasoning") not in (None, "provider-default")
        call = stated(common | _usage(own) | _model_call(own, operation))
        return Translation(call, _LEAVES_OUT, frozenset([gaps.PARAMETER] * asks_to_reason))
    return Translation(stated(common | _other(own, operation)))


def _other(own: Attributes, operation: str) -> Attributes:
    if operation == "ai.toolCall":
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": own.get("ai.toolCall.name"),
            "input.value": first(own, "ai.toolCall.args", "ai.toolCall.input"),
            "output.value": decoded(first(own, "ai.toolCall.result", "ai.toolCall.output")),
        }
    if operation.endswith((".doEmbed", ".doRerank")):
        kind = "embeddings" if operation.endswith(".doEmbed") else "rerank"
        return {"gen_ai.operation.name": kind, "input.value": first(own, "ai.values", "ai.documents")} | _usage(own)
    return {
        "gen_ai.operation.name": "invoke_agent",
        "input.value": own.get("ai.prompt"),
        "output.value": first(own, "ai.response.object", "ai.response.text", "ai.result.text") or None,
    }


def _usage(own: Attributes) -> Attributes:
    return {f"gen_ai.usage.{name}": first(own, *(f"ai.usage.{key}" for key in keys)) for name, keys in _COUNTS.items()}


def _model_call(own: Attributes, operation: str) -> Attributes:
    asked, calls = parsed(own.get("ai.prompt.messages")), parsed(own.get("ai.response.toolCalls") or [])
    text = first(own, "ai.response.text", "ai.response.object", "ai.result.text")
    answer = {"content": text or None, "tool_calls": list(map(_call, calls)) if isinstance(calls, list) else calls}
    provider = first_text(own, "ai.model.provider")
    return {
        "gen_ai.operation.name": "text_completion" if provider == "openai.completion" else "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": own.get("ai.model.id"),
        "gen_ai.response.model": own.get("ai.response.model"),
        "gen_ai.response.id": own.get("ai.response.id"),
        "gen_ai.request.temperature": 0 if "ai.prompt.format" in own else None,  # the default up to version 4
        **{
            f"gen_ai.request.{name}": own[key]
            for one, name in _SETTINGS.items()
            if (key := f"ai.settings.{one}") in own
        },
        "gen_ai.request.tool_choice": _choice(own) if own.get("ai.prompt.tools") else None,
        "gen_ai.output.type": "json" if "Object" in operation else None,
        "gen_ai.tool.definitions": own.get("ai.prompt.tools"),
        "gen_ai.input.messages": list(map(_message, asked)) if isinstance(asked, list) else asked,
        "gen_ai.output.messages": [answer | {"finish_reason": own.get("ai.response.finishReason")}],
    }


def _choice(own: Attributes) -> Any:
    choice = mapping(own.get("ai.prompt.toolChoice"))
    named = {"type": "function", "function": {"name": choice.get("toolName")}}
    return named if choice.get("type") == "tool" else choice.get("type")


def _message(traced: Any) -> Any:
    parts = traced.get("content") if isinstance(traced, dict) else None
    return traced | {"content": list(map(_part, parts))} if isinstance(parts, list) else traced


def _part(traced: Any) -> Any:
    part = mapping(traced)
    if part.get("type") == "tool-call":
        return _call(part)
    if part.get("type") == "tool-result":
        result = mapping(part["output"]).get("value") if "output" in part else part.get("result")
        return {"type": "tool_call_response", "id": part.get("toolCallId"), "response": result}
    return traced


def _call(traced: Any) -> Attributes:
    call = mapping(traced)
    arguments = first(call, "input", "args")
    return {"type": "tool_call", "id": call.get("toolCallId"), "name": call.get("toolName"), "arguments": arguments}
