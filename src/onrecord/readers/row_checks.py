"""What every case must satisfy, whichever format it came from."""

import hashlib
import re
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from onrecord.domain.cases import Role, Roles, Row
from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_NESTING, MAX_VALUE_BYTES
from onrecord.domain.values import as_text, encode, is_blank
from onrecord.domain.ways_out import WayOut
from onrecord.readers.notes import Notes
from onrecord.readers.text import VALUE_LIMIT

_LIST_ROLES: tuple[Role, ...] = ("context", "expected")
_LIST_AS_TEXT = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)


def encode_row(row: Any, place: str) -> bytes:
    """Returns the row as it will be stored, if it is an object of JSON values within the limits."""
    if not isinstance(row, dict | Mapping) or not row:
        raise BadInput(f'{place} is not an object with named values. Write each case like {{"question": "…"}}.')
    try:
        encoded = encode(dict(row))
    except (BadInput, TypeError, ValueError):
        _check_values(row, place)  # to say which one
        raise
    if len(encoded) > MAX_VALUE_BYTES or encoded.count(b"[") + encoded.count(b"{") > MAX_NESTING:
        _check_values(row, place)
    return encoded


def _check_values(row: Mapping[Any, Any], place: str) -> None:
    for column, value in row.items():
        where = f"{place}, column {reprlib.repr(column)}"
        if not isinstance(column, str):
            raise BadInput(f"{where}: a column's name must be text.")
        if nests_deeper(value, MAX_NESTING):
            raise BadInput(f"{where} is nested more than {MAX_NESTING} deep, which is the limit. Flatten it.")
        try:
            size = len(as_text(value).encode(errors="surrogatepass"))
        except TypeError:
            raise BadInput(f"{where}: the keys of an object must be text.") from None
        except (BadInput, ValueError) as error:
            raise BadInput(f"{where}: {error}") from None
        if size > MAX_VALUE_BYTES:
            raise BadInput(f"{where} holds more than {VALUE_LIMIT}, which is the limit. Shorten it.")


def nests_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(nests_deeper(item, levels - 1) for item in items)


def check_cases(rows: Iterable[tuple[int, Row]], unit: str, width: int, roles: Roles, notes: Notes) -> None:
    """Refuses ids that do not tell the cases apart, and notes what the other roles lack."""
    first_with_id: dict[bytes, int] = {}  # by digest, since an id may be long
    for number, row in rows:
        place = f"{unit} {number}"
        if "id" in roles:
            case_id = _id_of(row, roles["id"], place)
            key = hashlib.blake2b(case_id.encode(errors="surrogatepass"), digest_size=16).digest()
            if (first := first_with_id.setdefault(key, number)) != number:
                raise _bad_ids(f"{place} has the id {reprlib.repr(case_id)}, and so has {unit} {first}.", roles["id"])
        if len(row) < width:
            notes.add("Some cases lack columns that others have", place)
        for role, column in roles.items():
            value = row.get(column)
            if is_blank(value) and (role, value) != ("expected", []):  # that can mean that no call is expected
                notes.add(f"`{column}` is blank", place)
            elif role in _LIST_ROLES and isinstance(value, str) and _LIST_AS_TEXT.fullmatch(value):
                notes.add(f"`{column}` is read as one text, since a list needs an array in JSON or JSONL", place)


def _id_of(row: Row, column: str, place: str) -> str:
    value = row.get(column)
    if is_blank(value):
        raise _bad_ids(f"{place} has a blank id.", column)
    if isinstance(value, bool | dict | list):
        raise _bad_ids(f"{place} has an id that is neither text nor a number.", column)
    return as_text(value)


def _bad_ids(problem: str, column: str) -> BadInput:
    fix = f"Give each case its own value in {column!r}, or take the ids from another column or from none."
    return BadInput(f"{problem} {fix}", WayOut("give_column", role="id", column="NAME"))
