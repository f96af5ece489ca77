"""The items of a JSON array or the lines of a JSONL file."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NoReturn, TextIO

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_CASES, MAX_NESTING
from onrecord.domain.values import read_number
from onrecord.readers.notes import Notes
from onrecord.readers.text import has_many_lines, lines, refuse_too_many, whole_text
from onrecord.readers.wrappers import cases_in

_OPENING = re.compile(r"\s*\[\s*(?P<closed>\]\s*\Z)?")
_AFTER_ITEM = re.compile(r"\s*(?:,\s*|(?P<closed>\]\s*\Z))")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadInput(f"has the key {key!r} twice in one object. Remove or rename one.")
    return mapping


def _refuse_constant(name: str) -> NoReturn:
    raise BadInput(f"holds {name}, which is not a JSON number. Use null or text instead.")


_decoder = json.JSONDecoder(parse_float=read_number, parse_constant=_refuse_constant, object_pairs_hook=_unique_keys)


def jsonl_rows(file: TextIO) -> Iterator[tuple[int, Any]]:
    if has_many_lines(file):
        refuse_too_many(line for line in lines(file) if not line.isspace())
    for number, line in enumerate(lines(file), 1):
        if line.isspace():
            continue
        try:
            yield number, _decoder.decode(line.rstrip("\r\n"))
        except json.JSONDecodeError as error:
            raise BadInput(
                f"line {number}, column {error.colno} is not valid JSON ({_reason(error)}). "
                "Put one whole object on each line, or name the file .json if it is an array."
            ) from None
        except (BadInput, RecursionError, ValueError) as error:
            raise _unusable(f"line {number}", error) from None


def has_object_on_each_line(file: TextIO) -> bool:
    """Tells whether a .json file is really JSON Lines, as Hugging Face's `to_json` writes it."""
    try:
        first = [line.strip() for line in islice((line for line in lines(file) if not line.isspace()), 2)]
    except BadInput:  # such as a whole array on one long line
        first = []
    file.seek(0)
    return len(first) == 2 and all(line.startswith("{") and line.endswith("}") for line in first)


def json_rows(file: TextIO, sheet: str | int | None, notes: Notes) -> Iterator[tuple[int, Any]]:
    """Yields an array's items one by one, so that a fault can be placed and only the text is held whole."""
    text = whole_text(file)
    if not text or text.isspace():
        return
    if not (found := _OPENING.match(text)) or sheet is not None:
        yield from cases_in(_document(text), sheet, notes)
        return
    if text.count("{") > MAX_CASES:
        refuse_too_many(_ends_of_items(text, found.end()))
    number = 0
    try:
        while not found["closed"]:
            number += 1
            value, end = _decoder.raw_decode(text, found.end())
            yield number, value
            if not (found := _AFTER_ITEM.match(text, end)):
                raise json.JSONDecodeError("expecting ',' or the final ']'", text, end)
    except json.JSONDecodeError as error:
        raise _invalid(error) from None
    except (BadInput, RecursionError, ValueError) as error:
        raise _unusable(f"item {number}", error) from None


def _document(text: str) -> Any:
    try:
        return _decoder.decode(text)
    except json.JSONDecodeError as error:
        raise _invalid(error) from None
    except (BadInput, RecursionError, ValueError) as error:
        raise _unusable("the file", error) from None


def _invalid(error: json.JSONDecodeError) -> BadInput:
    fix = "If it has one object on each line, name it .jsonl" if error.msg == "Extra data" else "Correct it there"
    return BadInput(f"line {error.lineno}, column {error.colno} is not valid JSON ({_reason(error)}). {fix}.")


def _ends_of_items(text: str, start: int) -> Iterator[int]:
    decode_at = json.JSONDecoder().raw_decode
    while found := _AFTER_ITEM.match(text, decode_at(text, start)[1]):
        yield (start := found.end())


def _reason(error: json.JSONDecodeError) -> str:
    return error.msg.lower().removesuffix(" at").removesuffix(" starting")


def _unusable(place: str, error: Exception) -> BadInput:
    if isinstance(error, RecursionError):
        return BadInput(f"{place} is nested more than {MAX_NESTING} deep, which is the limit. Flatten it.")
    if isinstance(error, ValueError):
        digits = sys.get_int_max_str_digits()
        return BadInput(f"{place} holds an integer of more than {digits:,} digits. Put it in quotes.")
    return BadInput(f"{place} {error}")
