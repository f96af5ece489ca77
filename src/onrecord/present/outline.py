"""What a result shows, before a medium gives it a shape. Every string in here is plain text."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal

from onrecord.domain.values import as_text

View = Mapping[str, Any]
Command = Sequence[str]  # the words after `onrecord`
Tone = Literal["good", "bad", "unsure", "plain"]

_GOOD = ("COMPLETED", "SUCCEEDED", "Verified", "clear", "passed", "reproduced", "within_tolerance", "stable", "accept")
_BAD = ("FAILED", "NOT VERIFIED", "no", "regressed", "diverged", "drifted", "reject", "open")


class Word(str):
    """A status or verdict, which a medium may colour."""

    @property
    def tone(self) -> Tone:
        return "good" if self in _GOOD else "bad" if self in _BAD else "unsure"


class Depth(IntEnum):
    """How far a medium goes into an outline."""

    SUMMARY = 0  # Markdown stops here, since it is written to be posted
    DETAIL = 1  # long, or about people; the terminal stops here
    APPENDIX = 2  # HTML has it all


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
        """Returns round numbers that enclose every mark."""
        ends = [end for mark in self.marks if mark for end in (mark.value, *mark.interval)] + [0.0] * self.zero
        low, high = min(ends, default=0), max(ends, default=1)
        rough = ((high - low) or abs(high) or 1) / 4
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(size * power for size in (1, 2, 2.5, 5, 10) if size * power >= rough * (1 - 1e-9))
        first = math.floor(low / step + 1e-9)
        return [count * step for count in range(first, max(first + 1, math.ceil(high / step - 1e-9)) + 1)]


@dataclass(frozen=True)
class Column:
    title: str
    figures: bool = False  # set right
    wraps: bool = False  # gives way when room is short
    prose: bool = False  # too long for a terminal's column, so it gets a line under its row


def figures(*titles: str) -> list[Column]:
    return [Column(title, figures=True) for title in titles]


def wrapping(title: str) -> Column:
    return Column(title, wraps=True)


def prose(title: str) -> Column:
    return Column(title, prose=True)


@dataclass(frozen=True)
class Table:
    headers: Sequence[Column | str]
    rows: Sequence[Sequence[str]]
    plot: Plot | None = None
    total: int = 0  # where there are more rows than these
    brief: Container[int] | None = None  # the rows that a terminal shows, if not all

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def columns(self) -> list[Column]:
        return [Column(header) if isinstance(header, str) else header for header in self.headers]


class Facts:
    """Named values, without those that are None or empty."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self.pairs = [(name, value) for name, value in pairs if value not in (None, "", [], {})]

    def __bool__(self) -> bool:
        return bool(self.pairs)


@dataclass(frozen=True)
class Listing:
    """Lines that keep their breaks, as of a prompt or a diff."""

    lines: Sequence[str]
    title: str = ""
    diff: bool = False  # a line's first character says whether it came or went
    whole: bool = False  # a page shortens none of its lines

    def __bool__(self) -> bool:
        return bool(self.lines)


@dataclass(frozen=True)
class Verbatim:
    """Text to be copied, which is never wrapped."""

    text: str


@dataclass(frozen=True)
class Note:
    text: str


Block = Table | Facts | Listing | Verbatim | Note | str


@dataclass(frozen=True)
class Section:
    """Blocks under a title. One whose blocks are all empty is not shown."""

    title: str
    blocks: Sequence[Block | None]
    depth: Depth = Depth.SUMMARY

    @property
    def filled(self) -> list[Block]:
        return [block for block in self.blocks if block]


@dataclass(frozen=True)
class Finding:
    """The answer that the reader came for. A page lifts it to the top, and a terminal leaves it in its place."""

    label: str
    word: Word | None
    headline: str
    reason: str | None


@dataclass(frozen=True)
class Outline:
    title: str
    parts: Sequence[Finding | Section] = ()
    next: Sequence[Command | None] = ()
    kind: str = ""
    record: View = field(default_factory=dict)  # gives the id, and who made it and when
    tags: Sequence[str] = ()  # stand beside the title
    lede: str | None = None

    @property
    def findings(self) -> list[Finding]:
        return [part for part in self.parts if isinstance(part, Finding)]

    def down_to(self, depth: Depth) -> list[Finding | Section]:
        return [part for part in self.parts if isinstance(part, Finding) or (part.filled and part.depth <= depth)]

    def sections(self, depth: Depth = Depth.APPENDIX) -> list[Section]:
        return [part for part in self.down_to(depth) if isinstance(part, Section)]


def message(*blocks: Block | None, next: Sequence[Command | None] = ()) -> Outline:
    """Returns an outline without a title."""
    return Outline("", [Section("", blocks)], next)


def clip(value: Any, most: int = 400) -> str:
    text = as_text(value)
    return text if len(text) <= most else text[: most - 1].rstrip() + "…"


def one_line(value: Any, most: int = 60) -> str:
    return clip(" ".join(as_text(value)[: 4 * most].split()), most)


def when(moment: str | None) -> str:
    return moment[:16].replace("T", " ") if moment else ""


def made(view: View) -> str:
    return f"{when(view['created_at'])} UTC by {view['created_by']}"


def pin(asset: View) -> str:
    return f"{asset['name']}@{asset['version']}"


def pins(assets: Iterable[View | None]) -> str:
    return ", ".join(pin(asset) for asset in assets if asset)


def tally(counts: View | None) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in (counts or {}).items() if count)
