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
    for name in names:
        if (value := attributes.get(name)) is not None:
            return value
    return None


def first_text(attributes: Attributes, *names: str) -> str | None:
    for name in names:
        if isinstance(value := attributes.get(name), str) and value:
            return value
    return None


def parsed(value: Any) -> Any:
    """Returns the object or array that a text spells in JSON, if it can be stored, and anything else as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        result = decode(value)
        if "NaN" in value or "Infinity" in value:  # which Python reads, though JSON has no such numbers
            encode(result)
    except (BadInput, ValueError, RecursionError):
        return value
    may_be_deep = value.count("[") + value.count("{") > MAX_NESTING
    return value if may_be_deep and nests_deeper(result, MAX_NESTING) else result


def decoded(value: Any) -> Any:
    """Returns what a text spells in JSON, be it a string or a number too, and anything else as it is."""
    wrapped = parsed(f"[{value}]") if isinstance(value, str) else None
    return wrapped[0] if isinstance(wrapped, list) and len(wrapped) == 1 else value


def mapping(value: Any) -> dict[str, Any]:
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def numbered(attributes: Attributes, prefix: str) -> list[Any]:
    """Returns the list that `prefix.0.role`, `prefix.1.role` and so on spell. None stands where items are missing."""
    tree, start = _Branch(), f"{prefix}."
    for key in sorted([key for key in attributes if key.startswith(start)]):
        *path, leaf = key[len(start) :].split(".", _MOST_LEVELS)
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
