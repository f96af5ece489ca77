"""The parameters of a traced model call, under the names of the API that took them."""

from typing import Any

from onrecord.providers.wire import Api, wire_of
from onrecord.readers.traces import gaps
from onrecord.readers.traces.attributes import first, first_text, mapping, numbered, parsed
from onrecord.readers.traces.spans import Attributes

# They steer a client, or the way in which the answer is delivered, and not the model.
CLIENT_OPTIONS = {
    *("stream", "stream_options", "streaming", "stream_usage", "is_streaming", "timeout", "request_timeout"),
    *("default_request_timeout", "max_retries", "extra_headers", "extra_query", "api_key", "base_url", "api_base"),
}
_SAID_ELSEWHERE = {
    "instructions",
    "model",
    "model_name",
    "_type",
    "type",
    "messages",
    "system",
    "tools",
    "structured_output_schema",
}
_KNOWN = {
    *("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "stop", "seed", "n", "user"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs", "response_format"),
    *("tool_choice", "parallel_tool_calls", "reasoning_effort", "verbosity", "service_tier", "metadata"),
    *("thinking", "output_config", "store", "prompt_cache_key", "safety_identifier"),
    *("thinking_config", "reasoning", "text", "truncation", "include", "previous_response_id"),
}
_RENAMED = {
    **dict.fromkeys(["stop_sequences", "chat.stop_sequences", "stopSequences"], "stop"),
    **dict.fromkeys(["max_output_tokens", "maxTokens"], "max_tokens"),
    **dict.fromkeys(["choice.count", "candidate_count"], "n"),
    "topP": "top_p",
    "reasoning.level": "reasoning_effort",
}
_SAMPLING = ("temperature", "top_p", "service_tier", "metadata")
# What each API takes under these very names, beside those that it has a place of its own for.
_TAKEN = {
    "messages": {*_SAMPLING, "top_k", "thinking", "output_config"},
    "responses": {*_SAMPLING, "reasoning", "text", "truncation", "include", "previous_response_id"}
    | {"store", "user", "parallel_tool_calls", "top_logprobs", "prompt_cache_key", "safety_identifier"},
}
# A framework traces these as it was given them, and does not send them to an API that lacks them.
_NOT_EVERYWHERE = ("seed", "stop", "top_k", "frequency_penalty", "presence_penalty")
_PREFIXES = ("llm.request.", "gen_ai.openai.request.", "openai.request.", "gen_ai.request.")
_BARE = ("llm.frequency_penalty", "llm.presence_penalty", "llm.top_k", "llm.chat.stop_sequences")


def parameters_of(attributes: Attributes, lacking: set[str]) -> dict[str, Any]:
    """Returns the parameters by their names in Chat Completions.

    Adds to `lacking` what was traced and cannot be sent again.
    """
    traced = {key.removeprefix("llm."): attributes[key] for key in _BARE if key in attributes}
    named = sorted(key for key in attributes if key.startswith(_PREFIXES))
    for prefix in _PREFIXES:
        traced |= {key[len(prefix) :]: attributes[key] for key in named if key.startswith(prefix)}
    invocation = parsed(attributes.get("llm.invocation_parameters") or {})
    if not isinstance(invocation, dict):
        lacking.add(gaps.PARAMETER)
    traced |= mapping(invocation)

    parameters = {}
    for name, value in traced.items():
        name, value = _RENAMED.get(name, name), parsed(value)
        if value in (None, [], {}, "") or name in CLIENT_OPTIONS | _SAID_ELSEWHERE or name.startswith("functions."):
            continue
        if name in _KNOWN:
            parameters[name] = value
        else:
            lacking.add(gaps.PARAMETER)
    if isinstance(kind := parameters.get("response_format"), str):
        parameters["response_format"] = {"type": kind}
    if _lacks_format(parameters.get("response_format"), attributes):
        lacking.add(gaps.RESPONSE_FORMAT)
    return parameters


def parameters_for(api: Api, parameters: dict[str, Any], lacking: set[str]) -> dict[str, Any]:
    """Returns those of the parameters that an API is sent, and adds to `lacking` if it has no form for another."""
    if api == "chat":
        return parameters
    if api == "messages":
        if effort := parameters.pop("reasoning_effort", None):
            parameters["output_config"] = mapping(parameters.get("output_config")) | {"effort": effort}
        if "max_tokens" not in parameters:  # the API demands it, so it was sent
            lacking.add(gaps.PARAMETER)
    taken = {*wire_of(api).PLACES, *_TAKEN.get(api, ())}
    if any(name not in taken and name not in _NOT_EVERYWHERE for name in parameters):
        lacking.add(gaps.PARAMETER)
    return {name: value for name, value in parameters.items() if name in taken}


def _lacks_format(response_format: Any, attributes: Attributes) -> bool:
    """Tells whether JSON was asked for but traced without its schema, as it often is."""
    if response_format is None:
        names = (
            "gen_ai.output.type",
            "gen_ai.request.structured_output_schema",
            "llm.request.structured_output_schema",
        )
        return first(attributes, *names) not in (None, "text")
    kind = first_text(mapping(response_format), "type")
    return kind not in ("text", "json_object") and "json_schema" not in mapping(response_format)


def functions_of(attributes: Attributes, lacking: set[str]) -> list[dict[str, Any]]:
    """Returns the tools that the model was offered, each as a Chat Completions function."""
    tools = (
        parsed(attributes.get("gen_ai.tool.definitions"))
        or [mapping(mapping(tool).get("tool")).get("json_schema") for tool in numbered(attributes, "llm.tools")]
        or numbered(attributes, "llm.request.functions")
        or mapping(attributes.get("llm.invocation_parameters")).get("tools")
        or []
    )
    functions = []
    for tool in map(mapping, tools if isinstance(tools, list) else [None]):
        fields = tool | mapping(first(tool, "function", "toolSpec"))
        schema = parsed(first(fields, "parameters", "input_schema", "inputSchema"))
        schema = mapping(schema).get("json") if "toolSpec" in tool else schema
        if not first_text(fields, "name") or not isinstance(schema, dict):
            lacking.add(gaps.TOOL_DEFINITIONS)
        named = {key: fields[key] for key in ("name", "description", "strict") if fields.get(key) is not None}
        functions.append(named | {"parameters": schema})
    return functions
