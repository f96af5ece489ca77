"""The Langfuse SDK, whose spans have `langfuse.observation.*`."""

from typing import Any

from onrecord.providers.wire.parts import read_usage
from onrecord.readers.traces.attributes import first, first_text, mapping, parsed
from onrecord.readers.traces.dialects.translation import Translation, stated
from onrecord.readers.traces.spans import Attributes, Span

MARKS = (
    *("langfuse.observation.type", "langfuse.observation.input", "langfuse.observation.output"),
    *("langfuse.trace.input", "langfuse.trace.output"),
)
_LEAVES_OUT = "stop sequences, the tool choice and any other parameter that Langfuse was not given"
_OPERATIONS = {
    "generation": "chat",
    "embedding": "embeddings",
    "retriever": "retrieval",
    "tool": "execute_tool",
    "evaluator": "evaluator",
}
# Its wrapper of the openai package writes these where the caller gave none, and some models refuse to be sent them.
_FILLED_IN = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0, "max_tokens": "Infinity"}


def translate(span: Span) -> Translation:
    own = span.attributes
    given = first(own, "langfuse.observation.input", "langfuse.trace.input")
    result = first(own, "langfuse.observation.output", "langfuse.trace.output")
    model = first_text(own, "langfuse.observation.model.name", "langfuse.observation.model")
    kind = first_text(own, "langfuse.observation.type") or ("generation" if model else "span")
    common = {"gen_ai.workflow.name": own.get("langfuse.trace.name"), "gen_ai.operation.name": _OPERATIONS.get(kind)}
    if kind == "generation":
        return Translation(stated(common | _usage(own) | _generation(own, model, given, result)), _LEAVES_OUT)
    return Translation(stated(common | _usage(own) | {"input.value": _arguments(given), "output.value": result}))


def _arguments(given: Any) -> Any:
    """Unwraps what `@observe` writes of a function's arguments, so that an evaluator finds the question."""
    fields = mapping(given)
    if fields.keys() != {"args", "kwargs"} or not isinstance(fields["args"], list):
        return given
    unnamed = fields["args"][0] if len(fields["args"]) == 1 else fields["args"]
    return ({"input": unnamed} if fields["args"] else {}) | mapping(fields["kwargs"]) or None


def _generation(own: Attributes, model: str | None, given: Any, result: Any) -> Attributes:
    parameters = mapping(own.get("langfuse.observation.model.parameters"))
    is_wrapper = {"frequency_penalty", "presence_penalty", "top_p"} <= parameters.keys()
    is_responses = "input_tokens_details" in mapping(own.get("langfuse.observation.usage_details"))
    sent = {name: value for name, value in parameters.items() if not is_wrapper or _FILLED_IN.get(name) != value}
    response_format = own.get("langfuse.observation.metadata.response_format")
    return {
        "gen_ai.provider.name": "openai" if is_wrapper else None,
        "openai.api.type": "responses" if is_wrapper and is_responses else None,
        "gen_ai.request.model": model,
        "input.value": given if "model" in mapping(given) else None,  # the client's own arguments
        "llm.invocation_parameters": sent | stated({"response_format": response_format}),
        "gen_ai.tool.definitions": first(mapping(given), "tools", "functions"),
        "gen_ai.input.messages": _messages(mapping(given).get("messages", given), "user"),
        "gen_ai.output.messages": _messages(result, "assistant"),
    }


def _messages(traced: Any, role: str) -> Any:
    """Reads a list of messages, one message, or a bare text. A list that was cut short is passed on, to be seen so."""
    value = parsed(traced)
    if value is None or (isinstance(value, str) and value.startswith(('[{"', '{"'))):
        return value
    items = value if isinstance(value, list) else [value]
    if items and all(isinstance(item, dict) and {"role", "call_id"} & item.keys() for item in items):
        return items
    is_whole_prompt = isinstance(value, str) or role == "assistant"
    return [{"role": role, "content": traced}] if is_whole_prompt and isinstance(traced, str) else [{"role": role}]


def _usage(own: Attributes) -> Attributes:
    """Reads the counts as a provider gave them, or in Langfuse's own form, where each token is under one key."""
    counts = mapping(own.get("langfuse.observation.usage_details"))
    if not counts:
        return {}
    if usage := read_usage(counts, "prompt_tokens", "completion_tokens") or read_usage(
        counts, "input_tokens", "output_tokens", cache_apart="cache_read_input_tokens" in counts
    ):
        inputs, outputs, cached = usage.input_tokens, usage.output_tokens, usage.cached_input_tokens
    else:
        whole = {name: count for name, count in counts.items() if type(count) is int}
        inputs, outputs = (sum(n for name, n in whole.items() if side in name) for side in ("input", "output"))
        inputs = inputs or whole.get("prompt_tokens", 0)
        cached = first(whole, "input_cached_tokens", "cache_read_input_tokens", "input_cache_read")
    return {
        "gen_ai.usage.input_tokens": inputs,
        "gen_ai.usage.output_tokens": outputs,
        "gen_ai.usage.cache_read.input_tokens": cached,
    }
