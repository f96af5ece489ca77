"""Reading attributes, in which a sender may have put anything."""

from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_NESTING
from onrecord.domain.values import decode, encode
from onrecord.readers.row_checks import nests_deeper
from onrecord.readers.traces.spans import Attributes

_MOST_LEVELS = 12


class _Branch(dict[str, Any]):
    """A mapping made from dotted names, unlike one that is a single attribute's value."""


def first(attributes: Attributes, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def first_text(attributes: Attributes, *names: str) -> str | None:
    values = (attributes.get(name) for name in names)
    return next((value for value in values if isinstance(value, str) and value), None)


def parsed(value: Any) -> Any:
    """Returns the object or array that a text spells in JSON, if it can be stored, and anything else as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        result = decode(value)
        encode(result)
    except (BadInput, ValueError, RecursionError):
        return value
    return value if nests_deeper(result, MAX_NESTING) else result


def mapping(value: Any) -> dict[str, Any]:
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def numbered(attributes: Attributes, prefix: str) -> list[Any]:
    """Returns the list that `prefix.0.role`, `prefix.1.role` and so on spell. None stands where items are missing."""
    tree = _Branch()
    for key in sorted(key for key in attributes if key.startswith(f"{prefix}.")):
        *path, leaf = key[len(prefix) + 1 :].split(".", _MOST_LEVELS)
        if (path[0] if path else leaf).isdecimal():
            branch = tree
            for step in path:
                inner = branch.get(step)
                if not isinstance(inner, _Branch):
                    inner = branch[step] = _Branch()
                branch = inner
            branch[leaf] = attributes[key]
    items = _with_lists(tree)
    return items if isinstance(items, list) else [None] * bool(tree)


def _with_lists(value: Any) -> Any:
    if not isinstance(value, _Branch):
        return value
    items = {key: _with_lists(item) for key, item in value.items()}
    if not items or not all(key.isdecimal() and len(key) < 10 for key in items):
        return items
    keys = sorted(items, key=int)
    return [items[key] for key in keys] + [None] * (int(keys[-1]) != len(keys) - 1)
