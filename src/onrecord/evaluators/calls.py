"""Tool calls, in the shapes that model APIs, frameworks and datasets write them."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from onrecord.domain.cases import CaseStep
from onrecord.domain.errors import BadInput
from onrecord.domain.values import decode, encode
from onrecord.evaluators.strict_json import STRICT_JSON

ANY: Any = ...  # the arguments of an expected call that names only the tool
LONGEST_LITERAL = 100_000  # characters that are given to Python's own parser

_WRAPPERS = ("function", "function_call", "functionCall", "toolUse", "tool_call")
_LISTS = ("tool_calls", "toolCalls", "function_calls", "tools_called", "expected_tools")
_NAMES = ("name", "tool", "tool_name", "toolName", "function", "function_name")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "params", "tool_input", "input_parameters", "kwargs")
_BESIDE = {"id", "call_id", "tool_call_id", "toolCallId", "toolUseId", "type", "index", "status", "output", "caller"}


class Call(NamedTuple):
    name: str
    arguments: Any
    defaults: Collection[str] = ()  # arguments that the caller may have left to the function


def calls_made(steps: Sequence[CaseStep], retrievals: Collection[str] = ()) -> list[Call]:
    """Returns the tools that an execution ran, and those that its model asked for and no step stands for.

    A call that a tool makes in turn is the tool's own business. A retrieval counts only if it is among `retrievals`.
    """
    own = sorted((step for step in steps if not step["within"]), key=lambda step: step["started_at"])
    ran = [
        step for step in own if step["kind"] == "tool" or (step["kind"] == "retrieval" and step["name"] in retrievals)
    ]
    recorded, running = {step["name"].rpartition(".")[2] for step in ran}, set(map(id, ran))
    calls, asked = [], defaultdict[str, list[dict[str, Any]]](list)
    for step in own:
        if id(step) in running:
            arguments = _decoded(step["request"])
            calls.append(Call(step["name"], arguments, _left_out(arguments, asked[step["name"].rpartition(".")[2]])))
        for call in step["calls"] or []:
            if call["name"] not in recorded:
                calls.append(Call(call["name"], _decoded(call["arguments"])))
            elif isinstance(call["arguments"], dict):
                asked[call["name"]].append(call["arguments"])
    return calls


def _left_out(arguments: Any, asked: list[dict[str, Any]]) -> Collection[str]:
    """Returns a recorded call's arguments that no model chose. The record has each default filled in."""
    if not isinstance(arguments, dict):
        return ()
    alike = [one for one in asked if all(arguments.get(key) == value for key, value in one.items())]
    return arguments.keys() - {key for one in alike or asked for key in one}


def calls_written(text: str) -> list[Call] | None:
    """Returns the calls in a text such as `refund(amount=20)` or `look_up, refund`, or None for any other text."""
    if text.casefold() == "none":
        return []
    if re.fullmatch(r"[\w.-]+(?:\s*[,;\n]\s*[\w.-]+)*", text):
        return [Call(name, ANY) for name in re.findall(r"[\w.-]+", text)]
    if len(text) > LONGEST_LITERAL:
        return None
    with suppress(ValueError, TypeError, AttributeError, SyntaxError, RecursionError, MemoryError, BadInput):
        values: list[Any] = [line.value for line in ast.parse(text).body]  # type: ignore[attr-defined]
        nodes = [node for value in values for node in getattr(value, "elts", [value])]
        if not any(node.args for node in nodes):  # nothing says which parameter a positional argument is
            return [
                Call(
                    ast.unparse(node.func),
                    decode(encode({one.arg: ast.literal_eval(one.value) for one in node.keywords})),
                )
                for node in nodes
            ]
    return None


def calls_among(value: Any, *, bare_names: bool = False) -> list[Call] | None:
    """Returns the calls that a JSON value spells, or None if it is something else.

    `{"name": "Ada"}` is a call only with `bare_names`, where the caller knows that calls are meant.
    """
    if isinstance(value, list | tuple):
        found = [calls_among(item, bare_names=bare_names) for item in value if not _is_text_part(item)]
        return None if None in found or not (found or bare_names) else [call for one in found for call in one or []]
    if isinstance(value, str):
        return calls_written(value.strip()) if bare_names else None
    if not isinstance(value, Mapping):
        return None
    for key in (*_LISTS, *_WRAPPERS, *(("content", "parts") if "role" in value else ())):
        if isinstance(value.get(key), Mapping | list):
            return calls_among(
                value[key], bare_names=bare_names or (key != "function" and key not in ("content", "parts"))
            )
    if isinstance(value.get("action"), str) and "action_input" in value and value["action"] != "Final Answer":
        return [Call(value["action"], _decoded(value["action_input"]))]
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
