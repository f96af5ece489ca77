"""Writes the functions that a model is offered, and which of them it must call, in each API's form."""

from typing import Any

from onrecord.providers.wire.parts import Json

_OF_ANTHROPIC = {"auto": "auto", "none": "none", "required": "any"}
_OF_GEMINI = {"auto": "AUTO", "none": "NONE", "required": "ANY"}


def offering(api: str, functions: list[Json], choice: Any = None) -> Json:
    """Gives a request's fields for tools. Both arguments are as in Chat Completions.

    A choice that is in no such form is taken to be in the API's own.
    """
    function = choice.get("function") if isinstance(choice, dict) else None
    forced = function.get("name") if isinstance(function, dict) else None
    word = choice if isinstance(choice, str) else None
    match api:
        case "responses":
            tools = [{"type": "function", **one} for one in functions]
            fields = {"tools": tools, "tool_choice": {"type": "function", "name": forced} if forced else choice}
        case "messages":
            tools = [_with_schema_as("input_schema", one) for one in functions]
            choice = {"type": _OF_ANTHROPIC.get(word, word)} if word else choice
            fields = {"tools": tools, "tool_choice": {"type": "tool", "name": forced} if forced else choice}
        case "gemini":
            declared = [_with_schema_as("parametersJsonSchema", one, "strict") for one in functions]
            choice = {"mode": _OF_GEMINI.get(word, word)} if word else choice
            choice = {"mode": "ANY", "allowedFunctionNames": [forced]} if forced else choice
            fields = {
                "tools": [{"functionDeclarations": declared}],
                "toolConfig": choice and {"functionCallingConfig": choice},
            }
        case "converse":
            wrapped = [one | {"parameters": {"json": one["parameters"]}} for one in functions]
            choice = {_OF_ANTHROPIC.get(word, word): {}} if word else {"tool": {"name": forced}} if forced else choice
            config = {"tools": [{"toolSpec": _with_schema_as("inputSchema", one)} for one in wrapped]}
            fields = {"toolConfig": config | ({"toolChoice": choice} if choice else {})}
        case _:
            fields = {"tools": [{"type": "function", "function": one} for one in functions], "tool_choice": choice}
    return {name: value for name, value in fields.items() if value}


def _with_schema_as(name: str, function: Json, *left_out: str) -> Json:
    return {name if key == "parameters" else key: value for key, value in function.items() if key not in left_out}
