"""Finds the cases in a JSON or YAML document that is more than one array of them."""

from collections.abc import Iterator
from typing import Any

from onrecord.domain.errors import BadInput, suggestion
from onrecord.readers.notes import Notes
from onrecord.readers.roles import fold, role_names

_USUAL = ("data", "rows", "items", "examples", "tests", "cases", "test_cases", "samples", "records", "goldens")
_NO_CASES = (
    'the file must be an array of objects, as in [{"question": "…"}], or an object that has one under a key such as '
    '"data".'
)


def cases_in(document: Any, sheet: str | int | None, notes: Notes) -> Iterator[tuple[int, Any]]:
    """Yields the cases with their numbers. `sheet` names the array that holds them."""
    if isinstance(document, list) and sheet is None:
        return enumerate(document, 1)
    if isinstance(document, list):
        raise BadInput("`sheet` names one of several arrays, and this file is one array. Remove it.")
    if not isinstance(document, dict):
        raise BadInput(_NO_CASES)
    if sheet is None and (rows := _from_columns(document)) is not None:
        return enumerate(rows, 1)
    arrays = dict(_arrays_in(document))
    name = _choose(arrays, document) if sheet is None else str(sheet)
    if name not in arrays:
        raise BadInput(f"there is no array of objects named {name!r}. {suggestion(name, arrays)}")
    _check_whole(document, arrays[name], notes)
    if sheet is None and (len(arrays) > 1 or name not in _USUAL):
        notes.add(f"The cases are read from `{name}`")
    return enumerate(arrays[name], 1)


def _arrays_in(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield prefix + key, value
        elif isinstance(value, dict) and not prefix:
            yield from _arrays_in(value, f"{key}.")


def _choose(arrays: dict[str, list[Any]], document: dict[str, Any]) -> str:
    usual = [name for name in arrays if name.rpartition(".")[2] in _USUAL]
    is_one_case = {fold(key) for key in document} & (role_names({}) - {"id"} | {"messages", "inputs"})
    found = usual or ([] if is_one_case else list(arrays))
    if len(found) > 1:
        raise BadInput(f"the cases could be in {' or '.join(map(repr, found[:5]))}. Choose, as in `sheet: {found[0]}`.")
    if not found:
        raise BadInput(f"{_NO_CASES} If it is a single case, put it in square brackets.")
    return found[0]


def _from_columns(document: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Reads a table that is written column by column, or as pandas splits one. Gives None for any other object."""
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        if len(set(map(str, names))) < len(names) or any(len(row) != len(names) for row in data):
            raise BadInput("each row of `data` must have one value for each of `columns`, whose names must differ.")
        return [dict(zip(map(str, names), row, strict=True)) for row in data]
    columns = list(document.values())
    if columns and all(isinstance(one, dict) and one.keys() == columns[0].keys() for one in columns):
        if not all(key.isdecimal() for key in columns[0]):
            return None
        columns = [[one[key] for key in columns[0]] for one in columns]
    if not all(isinstance(one, list) for one in columns) or document.keys() & set(_USUAL):
        return None
    if all(isinstance(item, dict) for one in columns for item in one) and not role_names({}) & {*map(fold, document)}:
        return None  # such as a `train` and a `test` array
    if len({len(one) for one in columns}) > 1:
        return None
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]


def _check_whole(document: dict[str, Any], cases: list[Any], notes: Notes) -> None:
    """Refuses or notes what an API's page or a promptfoo configuration keeps outside its array of cases."""
    if isinstance(default := document.get("defaultTest"), dict | str) and default:
        raise BadInput("promptfoo's `defaultTest` is not followed. Move what it sets into each test, and remove it.")
    if any(isinstance(case, dict) and case.get("truncated_cells") for case in cases):
        raise BadInput("some of its rows have `truncated_cells`. Download the dataset's own files instead.")
    meta = document.get("meta")
    total = meta.get("totalItems") if isinstance(meta, dict) else document.get("num_rows_total")
    if isinstance(total, int) and total > len(cases):
        notes.add(f"This is one page, with {len(cases):,} of {total:,} cases")
