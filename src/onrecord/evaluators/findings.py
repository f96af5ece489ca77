"""What a comparison of an answer with one expected value finds."""

from enum import IntEnum
from typing import NamedTuple

_LONGEST_QUOTE = 120


class Fit(IntEnum):
    SILENT = 0  # the answer has nothing of the expected kind
    WRONG = 1
    UNCLEAR = 2  # it hedges, or can be read in two ways
    PART = 3  # it holds the expected code, calls or item, and more that changes what they amount to
    AMONG_OTHERS = 4  # it holds the expected value, and others of its kind
    HELD = 5  # it holds the expected value, and says more
    EXACT = 6


class Finding(NamedTuple):
    fit: Fit
    reason: str | None = None


def taken(text: str, remark: str = "") -> str:
    """Words the reason that says what was taken as the answer."""
    text = " ".join(text[: 4 * _LONGEST_QUOTE].split())
    shown = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"
    return f"Took “{shown}” as the answer. {remark}".strip()
