"""The items of a JSON array or the lines of a JSONL file, one in memory at a time."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn, TextIO

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_NESTING
from onrecord.domain.values import read_number
from onrecord.readers.text import MAX_ROW_LENGTH, lines, pieces, row_too_long

_CHUNK = 1 << 16
_LONGEST_TOKEN = 16  # an error this near the end of the text may be a word or an escape that was cut in two
_NOT_SPACE = re.compile(r"[^ \t\r\n]")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadInput(f"has the key {key!r} twice in one object. Remove or rename one.")
    return mapping


def _refuse_constant(name: str) -> NoReturn:
    raise BadInput(f"holds {name}, which is not a JSON number. Use null or text instead.")


_decoder = json.JSONDecoder(
    parse_float=read_number, parse_constant=_refuse_constant, object_pairs_hook=_unique_keys
)


def jsonl_rows(file: TextIO) -> Iterator[tuple[int, Any]]:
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


def json_rows(file: TextIO) -> Iterator[tuple[int, Any]]:
    text = _Window(file)
    if not text.peek():
        return
    if not text.take("["):
        raise BadInput(
            'the file must be one array of objects, as in [{"question": "…"}]. '
            "If it has one object on each line, name it .jsonl."
        )
    number = 0
    while not text.take("]"):
        if number and not text.take(","):
            raise text.invalid("expecting ',' or ']'")
        number += 1
        yield number, text.take_value(f"item {number}")
    if text.peek():
        raise text.invalid("more follows the end of the array")


class _Window:
    """The part of a file that is being parsed."""

    def __init__(self, file: TextIO) -> None:
        self._pieces = pieces(file, _CHUNK)
        self._text = ""
        self._at = 0
        self._line = self._column = 1  # where `_text` starts in the file

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._extend():
                return ""
        self._at = found.start()
        return found[0]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def take_value(self, place: str) -> Any:
        self.peek()
        while True:
            try:
                value, self._at = _decoder.raw_decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                offset = error.pos - self._at
                if error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN:
                    if len(self._text) - self._at > MAX_ROW_LENGTH:
                        raise row_too_long(place) from None
                    if self._extend():
                        continue
                self._at += offset
                raise self.invalid(_reason(error)) from None
            except (BadInput, RecursionError, ValueError) as error:
                raise _unusable(f"{place} (line {self._position()[0]})", error) from None

    def invalid(self, reason: str) -> BadInput:
        line, column = self._position()
        return BadInput(f"line {line}, column {column} is not valid JSON ({reason}). Correct it there.")

    def _position(self) -> tuple[int, int]:
        breaks = self._text.count("\n", 0, self._at)
        column = self._at - self._text.rfind("\n", 0, self._at) if breaks else self._column + self._at
        return self._line + breaks, column

    def _extend(self) -> bool:
        """Drops what was parsed and doubles the rest, so that a long item is parsed only a few times."""
        self._line, self._column = self._position()
        parts = [self._text[self._at :]]
        wanted = max(_CHUNK, min(len(parts[0]), MAX_ROW_LENGTH - len(parts[0])))
        while wanted > 0 and (piece := next(self._pieces, "")):
            parts.append(piece)
            wanted -= len(piece)
        self._text, self._at = "".join(parts), 0
        return len(parts) > 1


def _reason(error: json.JSONDecodeError) -> str:
    return error.msg.lower().removesuffix(" at").removesuffix(" starting")


def _unusable(place: str, error: Exception) -> BadInput:
    if isinstance(error, RecursionError):
        return BadInput(f"{place} is nested more than {MAX_NESTING} deep, which is the limit. Flatten it.")
    if isinstance(error, ValueError):
        digits = sys.get_int_max_str_digits()
        return BadInput(f"{place} holds an integer of more than {digits:,} digits. Put it in quotes.")
    return BadInput(f"{place} {error}")
