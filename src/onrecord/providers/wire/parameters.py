"""Puts parameters into a request, so that `temperature` or `max_tokens` means the same for every API."""

from collections.abc import Mapping
from typing import Any

from onrecord.providers.wire.parts import Json, camel_case

# For a parameter's common name, the API's own, as `name` or `section.name`.
Places = Mapping[str, str]
TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_ALWAYS_A_LIST = ("stop_sequences", "stopSequences")


def with_params(request: Json, params: Mapping[str, Any], places: Places) -> Json:
    """Gives the request with these parameters in place of its own, and without those that are null."""
    sections = {place.partition(".")[0] for place in places.values() if "." in place}
    changed = dict(request)
    for name, value in params.items():
        section, _, field = places[name].rpartition(".") if name in places else ("", "", name)
        if field in _ALWAYS_A_LIST and isinstance(value, str):
            value = [value]
        if camel_case(name) in sections and isinstance(value, dict):
            changed = _in_section(changed, name, value)
        elif section:
            changed = _in_section(changed, section, {field: value})
        else:
            changed = _replaced(changed, {field: value})
    return changed


def _in_section(request: Json, section: str, fields: Json) -> Json:
    held = next((value for name, value in request.items() if _meaning(name) == _meaning(section)), None)
    return _replaced(request, {section: _replaced(held or {}, fields) or None})


def _replaced(fields: Json, new: Json) -> Json:
    """Sets fields, and drops those that say the same under another name, since an API refuses to get both."""
    meant = {_meaning(name) for name in new}
    kept = {name: value for name, value in fields.items() if name in new or _meaning(name) not in meant}
    return {name: value for name, value in (kept | new).items() if value is not None or name not in new}


def _meaning(name: str) -> str:
    return "maxTokens" if name in TOKEN_LIMITS[:2] else camel_case(name).replace("maxOutputTokens", "maxTokens")
