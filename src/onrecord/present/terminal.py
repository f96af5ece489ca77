"""Renders an outline for a terminal. All that it is given is shown as text, never as markup or an escape."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TextIO

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from onrecord.domain.ids import short_id
from onrecord.domain.values import as_text, printable
from onrecord.present.outline import (
    Block,
    Column,
    Depth,
    Facts,
    Finding,
    Listing,
    Note,
    Outline,
    Section,
    Table,
    Verbatim,
    Word,
    one_line,
)

_COLOURS = {"good": "green", "bad": "red", "unsure": "yellow"}
_LONGEST_VALUE, _LONGEST_CELL, _LONGEST_PROSE, _MOST_DIFF_LINES, _NAME_ROOM = 2000, 120, 150, 60, 30

Paragraph = Sequence[RenderableType | Verbatim]


def show(outline: Outline, out: TextIO, tenant: str | None = None) -> None:
    """Writes the outline. A tenant is added to each suggested command."""
    console = Console(file=out, markup=False, emoji=False, highlight=False)
    vars(console)["on_broken_pipe"] = _raise_broken_pipe  # Rich would exit with a code of its own
    for number, paragraph in enumerate(filter(None, _paragraphs(outline, console.width, tenant))):
        if number:
            console.print()
        for item in paragraph:
            if isinstance(item, Verbatim):
                console.print(_text(item.text), soft_wrap=True)
            else:
                console.print(item)


def _raise_broken_pipe() -> None:
    raise BrokenPipeError


def _paragraphs(outline: Outline, width: int, tenant: str | None) -> Iterator[Paragraph]:
    record = outline.record.get("id")
    head: list[RenderableType] = [_title(outline.title, record and short_id(record), *outline.tags)] * bool(
        outline.title
    )
    yield head + [_text(outline.lede)] * bool(outline.lede)
    for part in outline.down_to(Depth.DETAIL):
        if isinstance(part, Finding):
            yield [
                _title(part.label, part.word),
                _text(part.headline, "bold"),
                *[_text(part.reason)] * bool(part.reason),
            ]
        else:
            yield list(_section(part, width))
    flags = ["--tenant", tenant] if tenant else []
    if commands := [Verbatim("  onrecord " + shlex.join([*words, *flags])) for words in outline.next if words]:
        yield [_title("Next"), *commands]


def _section(section: Section, width: int) -> Iterator[RenderableType | Verbatim]:
    if section.title:
        yield _title(section.title)
    for before, block in pairwise([None, *section.filled]):
        if before and (isinstance(before, Table | Facts) or isinstance(block, Table)):
            yield ""
        if block:
            yield from _block(block, width)


def _block(block: Block, width: int) -> Iterator[RenderableType | Verbatim]:
    match block:
        case Table():
            yield from _table(block, width)
        case Facts():
            yield _facts(block)
        case Listing():
            yield from _listing(block)
        case Note():
            yield _text(block.text, "dim")
        case Verbatim():
            yield block
        case str():
            yield _text(block)


def _text(value: Any, style: str = "") -> Text:
    return Text(printable(as_text(value)), f"bold {_COLOURS[value.tone]}" if isinstance(value, Word) else style)


def _title(name: str, *tags: str | None) -> Text:
    return Text("  ").join([_text(name, "bold"), *(_text(tag) for tag in tags if tag)])


def _indented(item: RenderableType) -> Padding:
    return Padding(item, (0, 0, 0, 2), expand=False)


def _facts(facts: Facts) -> Grid:
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(style="dim", overflow="fold", max_width=28)
    grid.add_column(overflow="fold")
    for name, value in facts.pairs:
        shown = _text(value)
        if len(shown) > _LONGEST_VALUE:
            shown = shown[:_LONGEST_VALUE] + _text("… (--json has it all)", "dim")
        grid.add_row(_text(name), shown)
    return grid


def _listing(listing: Listing) -> Iterator[RenderableType]:
    if listing.title:
        yield _text(listing.title)
    if not listing.diff:
        yield from (_indented(_text(line)) for line in listing.lines)
        return
    for line in listing.lines[:_MOST_DIFF_LINES]:
        yield _indented(_text(line[:_LONGEST_VALUE], {"-": "red", "+": "green"}.get(line[:1], "dim")))
    if more := len(listing.lines[_MOST_DIFF_LINES:]):
        yield _indented(_text(f"… {more:,} more lines (--json has them all)", "dim"))


def _table(table: Table, width: int) -> Iterator[RenderableType]:
    rows = [row for place, row in enumerate(table.rows) if table.brief is None or place in table.brief]
    columns = table.columns
    if any(column.prose for column in columns):
        for row in rows:
            cells = list(zip(columns, row, strict=True))
            yield _text("  ".join(f"{column.title} {one_line(cell)}" for column, cell in cells if not column.prose))
            yield _indented(
                _facts(Facts((one.title, one_line(cell, _LONGEST_PROSE)) for one, cell in cells if one.prose))
            )
    else:
        for number, places in enumerate(_groups(columns, rows, width)):
            yield from [""] * bool(number)
            yield _grid([columns[place] for place in places], [[row[place] for place in places] for row in rows])
    if (total := max(table.total, len(table.rows))) > len(rows):
        yield _text(f"{len(rows):,} of {total:,} are shown. --json has more.", "dim")


def _groups(columns: list[Column], rows: list[Sequence[str]], width: int) -> list[list[int]]:
    """Splits a table of names and figures into as many as the width calls for. Each starts with the names."""
    if not all(column.figures for column in columns[1:]):
        return [list(range(len(columns)))]
    widths = [max(cell_len(one.title), *(cell_len(row[place]) for row in rows)) for place, one in enumerate(columns)]
    room, groups = width - min(_NAME_ROOM, widths[0]), [[0]]
    for place in range(1, len(columns)):
        if groups[-1][1:] and sum(2 + widths[other] for other in [*groups[-1][1:], place]) > room:
            groups.append([0])
        groups[-1].append(place)
    return groups


def _grid(columns: list[Column], rows: list[list[str]]) -> Grid:
    grid = Grid(box=None, pad_edge=False, header_style="dim")
    for column in columns:
        justify: Any = "right" if column.figures else "left"
        grid.add_column(_text(column.title), justify=justify, no_wrap=not column.wraps, overflow="fold")
    for row in rows:
        grid.add_row(*(_text(cell if isinstance(cell, Word) else _shortened(cell)) for cell in row))
    return grid


def _shortened(cell: str) -> str:
    """Returns the cell on one line, and only its first sentence if it is too long."""
    line = one_line(cell, _LONGEST_CELL)
    first, stop, _ = line.partition(". ")
    return f"{first}. …" if stop and len(cell) > _LONGEST_CELL else line
