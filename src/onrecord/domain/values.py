"""Users' values as bytes and back, with nothing lost: big integers, `12.50`, NUL, half a surrogate pair."""

import hashlib
import json
import math
import re
from collections.abc import Callable
from json.encoder import encode_basestring_ascii as _quote
from typing import Any, Self

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_NESTING


class WrittenNumber(float):
    """A number whose spelling a float would change. It computes as a float and prints as it was written."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)


def read_number(text: str) -> float:
    number = float(text)
    return number if repr(number) == text else WrittenNumber(text)


_decoder = json.JSONDecoder(parse_float=read_number)


def decode(data: bytes | str) -> Any:
    return _decoder.decode(data if isinstance(data, str) else data.decode())


def encode(value: Any) -> bytes:
    """Writes strict, compact, ASCII JSON in the value's own key order."""
    return _write(value, 0, _quote, ",", ":").encode()


_plain_encoder = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)


def encode_own(value: Any) -> bytes:
    """Writes what `encode` does, several times faster, for a value in which all that a user gave is text."""
    return _plain_encoder.encode(value).encode()


def as_text(value: Any) -> str:
    """Gives text as it is, nothing for null, and anything else as readable JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else _write(value, 0, json.encoder.encode_basestring, ", ", ": ")


def _write(value: Any, depth: int, quote: Callable[[str], str], comma: str, colon: str) -> str:
    if isinstance(value, str):
        return quote(value)
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, WrittenNumber):
        return value.text
    if isinstance(value, float):
        if not math.isfinite(value):
            raise BadInput(f"{value} is not a JSON number. Use null or text instead.")
        return float.__repr__(value)
    if depth >= MAX_NESTING + 8:  # a record wraps a value that is itself at the limit
        raise BadInput(f"A value is nested more than {MAX_NESTING} deep, which is the limit. Flatten it.")
    depth += 1
    if isinstance(value, dict):
        pairs = [
            quote(key) + colon + (quote(item) if type(item) is str else _write(item, depth, quote, comma, colon))
            for key, item in value.items()
        ]
        return "{" + comma.join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + comma.join([_write(item, depth, quote, comma, colon) for item in value]) + "]"
    raise BadInput(f"A value of type {type(value).__name__} cannot be stored. Use JSON's types.")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_blank(value: Any) -> bool:
    """Says whether a cell is empty. 0 and false are not."""
    if isinstance(value, list):
        return all(is_blank(item) for item in value)
    return value is None or (isinstance(value, str) and not value.strip())


def subjects_in(value: Any) -> list[str]:
    return [as_text(one).strip() for one in (value if isinstance(value, list) else [value]) if not is_blank(one)]


def canonical(value: Any) -> bytes:
    """Gives the same bytes for equal values, whatever the order of their keys."""
    return encode(in_key_order(value))


def in_key_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: in_key_order(value[key]) for key in sorted(value)}
    return [in_key_order(item) for item in value] if isinstance(value, list | tuple) else value


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells as an escape whatever could steer a terminal or break an encoder."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
