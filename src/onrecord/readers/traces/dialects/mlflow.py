"""MLflow, which writes every attribute as JSON, and a client's arguments and response whole."""

from typing import Any

from onrecord.readers.traces.attributes import decoded, first, first_text, mapping
from onrecord.readers.traces.dialects.translation import Translation, stated
from onrecord.readers.traces.spans import Attributes, Span

MARKS = ("mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs")
_LEAVES_OUT = "any parameter but the most common, since the client's own arguments are not in it"
_OPERATIONS = {
    **dict.fromkeys(["LLM", "CHAT_MODEL"], "chat"),
    **dict.fromkeys(["RETRIEVER", "RERANKER"], "retrieval"),
    "EMBEDDING": "embeddings",
    "TOOL": "execute_tool",
    "EVALUATOR": "evaluator",
}
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_PROVIDERS = ("anthropic", "gemini", "bedrock")


def has_written(span: Span) -> bool:
    return "mlflow.spanType" in span.attributes or span.resource.get("telemetry.sdk.name") == "mlflow"


def translate(span: Span) -> Translation:
    if not any(mark in span.attributes for mark in MARKS):
        return _in_the_conventions(span.attributes)
    own = {name: decoded(value) for name, value in span.attributes.items() if name.startswith("mlflow.")}
    operation, counts = (
        _OPERATIONS.get(first_text(own, "mlflow.spanType") or ""),
        mapping(own.get("mlflow.chat.tokenUsage")),
    )
    given, result = own.get("mlflow.spanInputs"), own.get("mlflow.spanOutputs")
    common = {
        "gen_ai.operation.name": operation,
        "input.value": given or None,
        "output.value": result,
        "output.mime_type": "text/plain" if isinstance(result, str) else None,
        **{f"gen_ai.usage.{name}": counts.get(name) for name in _COUNTS},
    }
    if operation != "chat":
        return Translation(stated(common))
    written_as = first_text(own, "mlflow.message.format")
    call = {
        "gen_ai.provider.name": written_as if written_as in _PROVIDERS else own.get("mlflow.llm.provider"),
        "gen_ai.request.model": first(mapping(given), "model", "modelId") or own.get("mlflow.llm.model"),
        "gen_ai.tool.definitions": own.get("mlflow.chat.tools"),
        "gen_ai.input.messages": _messages(given),
        "gen_ai.output.messages": [{"content": result}] if isinstance(result, str) else None,
        "llm.invocation_parameters": span.attributes.get("invocation_params"),
    }
    return Translation(stated(common | call), _LEAVES_OUT)


def _messages(given: Any) -> Any:
    """Finds the messages among a function's arguments, or in the batch of one that LangChain's models take."""
    found = given.get("messages") if isinstance(given, dict) else given
    if isinstance(found, list) and len(found) == 1 and isinstance(found[0], list):
        return [{"role": mapping(message).get("type")} | mapping(message) for message in found[0]]
    return found if isinstance(found, list) else None


def _in_the_conventions(attributes: Attributes) -> Translation:
    """Reads a span that MLflow has translated itself. A call of the openai package keeps each argument beside that."""
    arguments = {name: decoded(value) for name, value in attributes.items() if "." not in name}
    if not arguments.get("model"):
        return Translation(leaves_out=_LEAVES_OUT)
    lossy = dict.fromkeys(["gen_ai.request.max_tokens", "gen_ai.tool.definitions"])
    return Translation(lossy | {"llm.invocation_parameters": arguments})
