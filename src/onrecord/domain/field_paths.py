"""Paths into a nested row, such as `outputs.answer` or `messages[-1].content`."""

import re
from collections.abc import Iterable
from typing import Any

from onrecord.domain.cases import Row
from onrecord.domain.values import decode

# The columns in which other tools put a case's inputs.
INPUT_WRAPPERS = ("inputs", "input", "vars", "item", "row")
MISSING: Any = object()

_END_OF_KEY = re.compile(r"[.\[]|\Z")
_INDEX = re.compile(r"\[(-?\d{1,9})\]|(-?\d{1,9})(?=[.\[]|\Z)")
_SLICE = re.compile(r"\[(-?\d{1,9})?:(-?\d{1,9})?\]|\[\*?\]")


def value_at(value: Any, path: str) -> Any:
    """Returns the value at a path, or MISSING. A path goes on into JSON text, and a key on a list takes each item's."""
    if not path:
        return value
    value = structure_in(value)
    if isinstance(value, dict):
        for end in reversed([found.start() for found in _END_OF_KEY.finditer(path)]):  # a key may hold a dot
            if path[:end] in value:
                return value_at(value[path[:end]], path[end:].removeprefix("."))
    if not isinstance(value, list):
        return MISSING
    if found := _INDEX.match(path):
        index, rest = int(found[1] or found[2]), path[found.end() :].removeprefix(".")
        return value_at(value[index], rest) if -len(value) <= index < len(value) else MISSING
    if found := _SLICE.match(path):
        start, stop = (int(end) if end else None for end in found.groups())
        return value_at(value[start:stop], path[found.end() :].removeprefix("."))
    each = [one for item in value if (one := value_at(item, path)) is not MISSING]
    return each if each or not value else MISSING


def cell_at(row: Row, path: str) -> Any:
    """Returns a row's value in a column or at a path, or None."""
    return None if (value := value_at(row, path)) is MISSING else value


def leads_into(path: str, columns: Iterable[str]) -> bool:
    return any(is_inside(path, column) for column in columns)


def structure_in(value: Any) -> Any:
    """Returns the object or array that a text spells in JSON, or else the value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return decode(value)
        except (ValueError, RecursionError):
            pass
    return value


def is_inside(path: str, column: str) -> bool:
    return path.startswith((f"{column}.", f"{column}["))


def without(row: Row, path: str) -> Row:
    """Returns the row without the value at a path, and without any list or text that the path leads into."""
    return {
        key: without(item, path[len(key) + 1 :]) if is_inside(path, key) else item
        for key, item in row.items()
        if key != path and (isinstance(item, dict) or not is_inside(path, key))
    }


def with_inputs(row: Row) -> Row:
    """Returns the row with the fields of its `inputs`, or of a like column, beside its own columns."""
    wrapped = (row.get(name) for name in reversed(INPUT_WRAPPERS))
    return {key: item for inner in wrapped if isinstance(inner, dict) for key, item in inner.items()} | row
