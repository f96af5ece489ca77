"""Turns the objects of Google's genai package, as a tracer writes them out, into the JSON of the Gemini API."""

from typing import Any

from onrecord.providers.wire.parts import Json, camel_case

_USERS_OWN = ("args", "response", "labels", "default", "example", "parametersJsonSchema", "responseJsonSchema")
_BESIDE_THE_SETTINGS = (
    *("systemInstruction", "tools", "toolConfig", "safetySettings", "cachedContent", "labels", "serviceTier"),
    "modelArmorConfig",
)
_FOR_THE_CLIENT = ("httpOptions", "automaticFunctionCalling", "shouldReturnHttpResponse")


def as_json(value: Any) -> Any:
    """Spells the fields as the API does, and leaves out those that are not set. The user's own keys stay."""
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {camel_case(name): item for name, item in value.items() if item is not None}
    return {name: _field(name, item) for name, item in fields.items()}


def _field(name: str, value: Any) -> Any:
    if name == "properties" and isinstance(value, dict):
        return {key: as_json(schema) for key, schema in value.items()}
    return value if name in _USERS_OWN else as_json(value)


def request_of(arguments: Json) -> Json:
    """Gives the body that `generate_content` sends for these arguments. A body is given back as it is."""
    body: Json = as_json({name: value for name, value in arguments.items() if name != "model"})
    config = body.pop("config", {})
    body |= {name: config[name] for name in _BESIDE_THE_SETTINGS if name in config}
    settings = {name: value for name, value in config.items() if name not in _BESIDE_THE_SETTINGS + _FOR_THE_CLIENT}
    body |= {"generationConfig": settings} if settings else {}
    body |= config.get("httpOptions", {}).get("extraBody", {})
    if "systemInstruction" in body:
        [body["systemInstruction"]] = _contents(body["systemInstruction"])
    return body | {"contents": _contents(body["contents"])}


def _contents(given: Any) -> list[Json]:
    """Takes what the package does for a conversation: a text, a part, a turn, or a list of any of those."""
    turns: list[Json] = []
    is_open = False
    for item in given if isinstance(given, list) else [given]:
        if isinstance(item, dict) and "parts" in item:
            turns.append(item)
            is_open = False
            continue
        part = {"text": item} if isinstance(item, str) else dict(item)
        role = "model" if "functionCall" in part else "user"
        if not (is_open and turns[-1]["role"] == role):
            turns.append({"role": role, "parts": []})
        turns[-1]["parts"].append(part)
        is_open = True
    return turns
