"""CSV and TSV. Every cell stays the string that was written."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from onrecord.domain.cases import Row
from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_VALUE_BYTES
from onrecord.readers.headers import Line, find_header, head_of
from onrecord.readers.notes import Notes
from onrecord.readers.tables import table_rows
from onrecord.readers.text import VALUE_LIMIT, has_many_lines, lines, refuse_too_many

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\uffff"  # not a character, so it splits no text
_TITLE_LINES = 30
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)


class _Reading(NamedTuple):
    """The top of a file as one separator would split it."""

    separator: str
    header: Line
    below: list[Line]


def delimited_rows(
    file: TextIO, usual_separator: str, role_names: set[str], header_row: int | None, notes: Notes
) -> Iterator[tuple[int, Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_VALUE_BYTES))  # shared by the process: never lowered
    declared, is_bare = _DECLARATION.fullmatch(next(lines(file), "")), _has_bare_quotes(file)
    if declared:
        reading = _read_top(file, declared[1], role_names, header_row, is_bare)
    else:
        reading = _best_reading(file, usual_separator, role_names, header_row, notes, is_bare)
    later_names = reading.header.filled[1:]
    padded = bool(later_names) and all(name.startswith(" ") for name in later_names)
    if padded:
        notes.add("The header has a space after each separator, so such spaces are left out of every row")
    if has_many_lines(file):
        below = csv.reader(islice(lines(file), reading.header.number - 1, None), delimiter=reading.separator)
        refuse_too_many(cells for cells in islice(below, 1, None) if "".join(cells).strip())
    yield from table_rows(_split(file, reading.separator, is_bare, padded), reading.header.number, "line", notes)


def _has_bare_quotes(file: TextIO) -> bool:
    """Tells whether the file is a TSV that quotes nothing, so that each quote in it is text.

    Each of its lines is then a whole row, some quote stands where no writer that quotes would leave one, and none is
    doubled inside a quoted cell or put around a column's name.
    """
    width, is_bare = 0, False
    for number, line in enumerate(lines(file)):
        cells = line.rstrip("\r\n").split("\t")
        if not line.strip() or (not width and len(cells) == 1 and number < _TITLE_LINES):
            continue
        if len(cells) != (width or max(len(cells), 2)):
            return False
        for cell in (cell.strip() for cell in cells if '"' in cell):
            is_quoted = _QUOTED.fullmatch(cell) is not None
            if is_quoted and (not width or '""' in cell[1:-1]):
                return False
            is_bare |= not is_quoted
        width = len(cells)
    return is_bare


def _best_reading(
    file: TextIO, usual: str, role_names: set[str], header_row: int | None, notes: Notes, is_bare: bool
) -> _Reading:
    """Picks the separator that splits the header into known names, and then the rows to match."""
    readings, doubts = [], []
    for separator in dict.fromkeys(usual + _SEPARATORS):
        try:
            readings.append(_read_top(file, separator, role_names, header_row, is_bare))
        except BadInput as doubt:
            doubts.append(doubt)

    def merit(reading: _Reading) -> tuple[int, bool, bool]:
        fits = all(len(line.cells) >= len(reading.header.filled) for line in reading.below)
        return reading.header.count_roles(role_names), fits, reading.separator == usual == "\t"

    tables = sorted((each for each in readings if len(each.header.cells) > 1), key=merit, reverse=True)
    if len(tables) > 1 and merit(tables[0]) == merit(tables[1]):
        one, other = tables[0].separator, tables[1].separator
        raise BadInput(
            f"line {tables[0].header.number} can be split at {one!r} or at {other!r}. "
            f"Name the separator in a new first line, as in `sep={one}`."
        )
    if tables:
        return tables[0]
    if doubts:
        raise doubts[0]
    for reading in readings:
        _check_single_column(reading, notes)
    return readings[0]._replace(separator=_NO_SEPARATOR)


def _check_single_column(reading: _Reading, notes: Notes) -> None:
    """Refuses a single column whose rows look like a table whose header lacks a name. Otherwise its commas are text."""
    separator, header, below = reading
    widths = {len(line.cells) for line in below}
    if widths <= {1}:
        return
    if len(widths) == 1 and not any(cell.startswith(" ") for line in below for cell in line.cells[1:]):
        raise BadInput(
            f"line {header.number} names one column, but {separator!r} splits line {below[0].number} into "
            f"{len(below[0].cells)} cells. Name every column, or put double quotes around each line's text."
        )
    notes.add(f"There is one column, so {separator!r} is read as part of the text")


def _read_top(file: TextIO, separator: str, role_names: set[str], header_row: int | None, is_bare: bool) -> _Reading:
    # Not strict: quotes look misplaced under the wrong separator, and the full read reports real faults.
    head = list(head_of(_split(file, separator, is_bare, strict=False), header_row))
    header = find_header(head, role_names, header_row, "line")
    return _Reading(separator, header, head[head.index(header) + 1 :])


def _split(file: TextIO, separator: str, is_bare: bool, padded: bool = False, strict: bool = True) -> Iterator[Line]:
    source = lines(file)
    first = next(source, "")
    source = chain(["\n" if _DECLARATION.fullmatch(first) else first], source)
    quoting: Any = csv.QUOTE_NONE if is_bare and separator == "\t" else csv.QUOTE_MINIMAL
    reader = csv.reader(source, delimiter=separator, quoting=quoting, skipinitialspace=padded, strict=strict)
    start = 1
    try:
        for cells in reader:
            yield Line(start, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise BadInput(
                f"line {start} has a cell of more than {VALUE_LIMIT}, which is the limit. "
                "Shorten it, or close a quote that was left open."
            ) from None
        raise BadInput(
            f"line {start} has a quote that is not closed where its cell ends. "
            'Put double quotes around the whole cell, and write each quote inside it twice ("").'
        ) from None
