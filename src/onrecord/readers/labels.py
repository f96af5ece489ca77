"""Good-or-bad labels, as people type them."""

import re
import reprlib
from collections.abc import Iterable
from typing import Any

from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.values import as_text, is_blank
from onrecord.domain.ways_out import WayOut
from onrecord.readers.roles import fold

_USUAL = dict.fromkeys(["1", "true", "t", "yes", "y", "pass", "passed"], True)
_USUAL |= dict.fromkeys(["0", "false", "f", "no", "n", "fail", "failed"], False)


def column_named(name: str, columns: list[str], purpose: str) -> str:
    """Finds a column by its name, whatever the letter case or spacing, as for roles."""
    found = [name] if name in columns else [column for column in columns if fold(column) == fold(name)]
    if len(found) != 1:
        raise BadInput(f"There is no column {name!r} {purpose}. {suggestion(name, columns)}")
    return found[0]


def label_meanings(cells: Iterable[Any], column: str, positive: str | None) -> dict[str, bool]:
    """Says of each label whether it marks a good answer."""
    words = [None if is_blank(cell) else _word(cell) for cell in cells]
    seen = [word for word in dict.fromkeys(words) if word is not None]
    if not seen:
        raise BadInput(f"The column {column!r} is blank in every row. Name the column that holds the labels.")
    good = None if positive is None else _word(positive)
    unusual = [word for word in seen if word not in _USUAL]
    if not unusual and (good is None or good in _USUAL):
        meaning = {word: _USUAL[word] == _USUAL[good or "1"] for word in seen}
    elif len(seen) > 2:
        odd = unusual[0] if 0 < len(unusual) < len(seen) else min(seen[:1000], key=words.count)
        raise BadInput(
            f"The column {column!r} has {len(seen):,} different labels, such as {reprlib.repr(odd)} in case "
            f"{words.index(odd) + 1:,}. Give each row one of two labels, such as pass or fail, or leave it blank."
        )
    elif good not in seen:
        raise BadInput(
            f"The labels in {column!r} are {' and '.join(map(reprlib.repr, seen))}.", WayOut("give_positive")
        )
    else:
        meaning = {word: word == good for word in seen}
    return meaning


def is_good(cell: Any, meanings: dict[str, bool]) -> bool | None:
    return None if is_blank(cell) else meanings[_word(cell)]


def _word(cell: Any) -> str:
    """Gives a label one spelling, since a spreadsheet may save 1 as 1.0 or 1,00."""
    return re.sub(r"^([01])[.,]0{1,2}$", r"\1", as_text(cell).strip().casefold())
