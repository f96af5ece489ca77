"""Pydantic AI, which keeps part of a request in `model_request_parameters`, in terms of its own."""

from typing import Any

from onrecord.readers.traces import gaps
from onrecord.readers.traces.attributes import first, mapping
from onrecord.readers.traces.dialects.translation import Translation, stated
from onrecord.readers.traces.spans import Attributes, Span

MARKS = ("model_request_parameters", "pydantic_ai.all_messages")
_LEAVES_OUT = "stop sequences, the tool choice and the settings of one provider, such as the reasoning effort"


def translate(span: Span) -> Translation:
    own = span.attributes
    if "model_request_parameters" not in own:
        return Translation(stated({"output.value": own.get("final_result")}))
    asked = mapping(own["model_request_parameters"])
    thinking, lacking = asked.get("thinking"), set()
    is_openai = first(own, "gen_ai.provider.name", "gen_ai.system") in ("openai", "azure")
    tools = [*_listed(asked, "function_tools"), *_listed(asked, "output_tools")]
    must_call = bool(tools) and asked.get("allow_text_output") is False
    attributes: Attributes = stated(
        {
            "gen_ai.tool.definitions": [_function(tool, is_openai) for tool in tools] or None,
            "gen_ai.request.tool_choice": "required" if must_call else None,
        }
    )
    if is_openai:
        attributes["gen_ai.request.max_completion_tokens"] = own.get("gen_ai.request.max_tokens")
        attributes["gen_ai.request.max_tokens"] = None
    if is_openai and isinstance(thinking, str):
        attributes["gen_ai.request.reasoning_effort"] = thinking
    elif thinking is not None:  # what that becomes depends on the model and on the version of the package
        lacking.add(gaps.THINKING)
    if asked.get("output_mode") in ("native", "prompted"):
        lacking.add(gaps.RESPONSE_FORMAT)
    if first(asked, "native_tools", "builtin_tools"):
        lacking.add(gaps.TOOL_DEFINITIONS)
    return Translation(attributes, _LEAVES_OUT, frozenset(lacking))


def _listed(asked: Attributes, name: str) -> list[Attributes]:
    """Gives the tools that the model was shown, which a deferred one was not."""
    tools, visibility = asked.get(name), mapping(asked.get("tool_visibility"))
    every = map(mapping, tools) if isinstance(tools, list) else ()
    return [tool for tool in every if visibility.get(str(tool.get("name")), "visible") == "visible"]


def _function(tool: Attributes, is_openai: bool) -> dict[str, Any]:
    strict = True if is_openai and tool.get("strict") else None
    schema = tool.get("parameters_json_schema")
    return {"name": tool.get("name"), "description": tool.get("description"), "parameters": schema, "strict": strict}
