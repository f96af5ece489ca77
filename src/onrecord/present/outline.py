"""A report's contents before they become HTML or Markdown. Every string in here is plain text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from onrecord.domain.values import as_text
from onrecord.evidence.views import View

Tone = Literal["good", "bad", "unsure", "plain"]
_GOOD = ("clear", "passed", "reproduced", "within_tolerance", "stable", "accept", "COMPLETED")
_BAD = ("FAILED", "none", "regressed", "diverged", "drifted", "reject")


def tone_of(word: str) -> Tone:
    return "good" if word in _GOOD else "bad" if word in _BAD else "unsure"


@dataclass(frozen=True)
class Finding:
    """What the reader came for."""

    label: str
    headline: str
    word: str | None
    reason: str

    @property
    def tone(self) -> Tone:
        return tone_of(self.word) if self.word else "plain"


@dataclass(frozen=True)
class Mark:
    value: float
    interval: Sequence[float]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Plot:
    """One mark for each row of a table, drawn after the column at `after`."""

    marks: list[Mark | None]
    unit: str
    after: int
    zero: bool = False  # of differences, so zero is drawn

    def ticks(self) -> list[float]:
        """Round numbers that enclose every mark."""
        ends = [end for mark in self.marks if mark for end in (mark.value, *mark.interval)] + [0.0] * self.zero
        low, high = min(ends, default=0), max(ends, default=1)
        rough = ((high - low) or abs(high) or 1) / 4
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(size * power for size in (1, 2, 2.5, 5, 10) if size * power >= rough * (1 - 1e-9))
        first = math.floor(low / step + 1e-9)
        return [count * step for count in range(first, max(first + 1, math.ceil(high / step - 1e-9)) + 1)]


@dataclass(frozen=True)
class Table:
    """A header that starts with > is set right."""

    headers: list[str]
    rows: list[list[str]]
    plot: Plot | None = None
    total: int = 0  # where there are more rows than these


@dataclass(frozen=True)
class Facts:
    pairs: list[tuple[str, str]]

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, Any]]) -> "Facts":
        return cls([(name, clip(value, 2000)) for name, value in pairs if value not in (None, "", [], {})])


@dataclass(frozen=True)
class Diff:
    title: str
    lines: list[str]
    marked: bool = True  # a line's first character says whether it came or went


@dataclass(frozen=True)
class Note:
    text: str


Block = Table | Facts | Diff | Note | str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block | None]
    # Too long for a comment, or about people: left out of Markdown, which is written to be posted.
    detail: bool = False

    @property
    def filled(self) -> list[Block]:
        return [block for block in self.blocks if block and not (isinstance(block, Table) and not block.rows)]


@dataclass(frozen=True)
class Outline:
    kind: str
    title: str
    view: View
    findings: list[Finding]
    sections: list[Section] = field(default_factory=list)
    lede: str | None = None


def clip(value: Any, most: int = 400) -> str:
    text = as_text(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def made(view: View) -> str:
    return f"{view['created_at'][:16].replace('T', ' ')} UTC by {view['created_by']}"


def pin(asset: View) -> str:
    return f"{asset['name']}@{asset['version']}"


def reviews(view: View) -> list[Section]:
    rows = [[one["decision"], made(one), clip(one["reason"], 2000)] for one in view["reviews"]]
    return [Section("Reviews", [Table(["Decision", "When", "Reason"], rows)])]
