"""Tool calls, in the shapes that model APIs, frameworks and datasets write them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from onrecord.evaluators.strict_json import STRICT_JSON

ANY: Any = ...  # the arguments of an expected call that names only the tool

_WRAPPERS = ("function", "function_call", "functionCall", "toolUse", "tool_call")
_LISTS = ("tool_calls", "toolCalls", "function_calls", "tools_called", "expected_tools")
_NAMES = ("name", "tool", "tool_name", "toolName", "function", "function_name")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "params", "tool_input", "input_parameters", "kwargs")
_BESIDE = {"id", "call_id", "tool_call_id", "toolCallId", "toolUseId", "type", "index", "status", "output", "caller"}


class Call(NamedTuple):
    name: str
    arguments: Any


def calls_among(value: Any, *, bare_names: bool = False) -> list[Call] | None:
    """Returns the calls that a JSON value spells, or None if it is something else.

    `{"name": "Ada"}` is a call only with `bare_names`, where the caller knows that calls are meant.
    """
    if isinstance(value, list | tuple):
        found = [calls_among(item, bare_names=bare_names) for item in value if not _is_text_part(item)]
        return None if None in found or not (found or bare_names) else [call for one in found for call in one or []]
    if isinstance(value, str):
        return [Call(value.strip(), ANY)] if bare_names and len(value.split()) == 1 else None
    if not isinstance(value, Mapping):
        return None
    for key in (*_LISTS, *_WRAPPERS, *(("content", "parts") if "role" in value else ())):
        if isinstance(value.get(key), Mapping | list):
            return calls_among(value[key], bare_names=bare_names or key in ("function_call", "functionCall"))
    name = next((key for key in _NAMES if isinstance(value.get(key), str)), None)
    arguments = next((key for key in _ARGUMENTS if key in value), None)
    if name is None or not (bare_names or (arguments and value.keys() <= {name, arguments, *_BESIDE})):
        return None
    if arguments is None:
        return [Call(value[name], ANY)] if value.keys() <= {name, *_BESIDE} else None
    given = _decoded(value[arguments])
    return [Call(value[name], given)] if bare_names or arguments == "arguments" or isinstance(given, dict) else None


def _is_text_part(item: Any) -> bool:
    return isinstance(item, Mapping) and item.get("type") in ("text", "thinking", "reasoning")


def _decoded(arguments: Any) -> Any:
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            return STRICT_JSON.decode(arguments.strip() or "{}")
    return {} if arguments is None else arguments
