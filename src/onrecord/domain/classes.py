"""A classifier's classes, and its figures for each."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from onrecord.domain.frozen import Frozen
from onrecord.domain.values import as_text

MAX_CLASSES, MAX_CLASS_LENGTH = 200, 80
_JOINED = re.compile(r"(?<=[^\W_])[\s_-]+(?=[^\W_])")
_AROUND = " \t\r\n\"'`*“”„‘’«»「」"


def class_key(label: Any) -> str:
    """Returns what all spellings of a class share: `Not_Spam.` and `not spam` are one class, and `C` and `C++` two."""
    text = unicodedata.normalize("NFKC", as_text(label)).casefold()
    return _JOINED.sub(" ", text.strip(_AROUND).rstrip(".!。").strip(_AROUND)) or text


def class_of(label: Any, classes: Sequence[str]) -> int | None:
    """Returns the position of the class that a label names, if it names exactly one."""
    if isinstance(label, list):
        found = {class_of(one, classes) for one in label}
        return found.pop() if len(found) == 1 else None
    return _positions(tuple(classes)).get(class_key(label))


@lru_cache(maxsize=64)
def _positions(classes: tuple[str, ...]) -> dict[str, int]:
    return {class_key(name): position for position, name in enumerate(classes)}


class ClassFigures(Frozen):
    """One row of a confusion matrix, with that class's figures. Counts are of answers, so each repeat counts."""

    label: str
    support: int  # the answers to cases of this class
    given: list[int]  # how many of those gave each class, in the order of the rows
    unreadable: int  # they gave no one class
    missing: int  # they failed, or were not scored
    recall: float | None
    recall_interval: tuple[float, float] | None
    precision: float | None  # None if the class was never given
    precision_interval: tuple[float, float] | None
    precision_at_worst: float | None  # as if each unreadable or missing answer to another class had given this one
    f1: float | None


Confusion = list[ClassFigures]
