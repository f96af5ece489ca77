"""JSON that every reader takes the same way: no NaN or Infinity, and no key twice."""

import json
from typing import Any, NoReturn

from onrecord.domain.values import read_number


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found


STRICT_JSON = json.JSONDecoder(parse_float=read_number, parse_constant=_refuse, object_pairs_hook=_each_key_once)
