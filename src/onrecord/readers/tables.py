"""Rows of cells become cases. CSV, TSV and xlsx share these rules."""

import re
from collections import Counter
from collections.abc import Iterator

from onrecord.domain.cases import Row
from onrecord.domain.errors import BadInput
from onrecord.readers.headers import Line
from onrecord.readers.notes import Notes

_TOTAL = re.compile(
    r"\W*(?:(?:grand |sub-? ?)?totals?|sum|average|mean|summe|gesamt|totale|totaal)(?: ?\(.*\))?\W*",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"[\W\d]*")


def table_rows(lines: Iterator[Line], header_row: int, unit: str, notes: Notes) -> Iterator[tuple[int, Row]]:
    """Yields the cases under the header. `unit` is what the user calls a numbered row: "line" or "row"."""
    for header in lines:
        if header.number == header_row:
            break
        if header.filled:
            notes.add("Skipped above the column names", f"{unit} {header.number}")
    names = _column_names(header, unit)
    first = last = None
    gap_follows = gap_precedes = False
    for line in lines:
        number, cells = line
        if not "".join(cells).strip():
            gap_follows = True
            continue
        first, last = first or line, line
        gap_precedes, gap_follows = gap_follows, False
        if len(cells) != len(names) or len(cells) != len(first.cells):
            _check_width(line, first, names, unit)
        if cells[-1] == header.cells[-1] and cells[1:] == header.cells[1:] and len(header.filled) > 1:
            _check_not_header(line, header, unit)
        row = dict(zip(names, cells, strict=False))
        if row.pop("", None) is not None:
            for index, (name, cell) in enumerate(zip(names, cells, strict=False)):
                if not name and cell.strip():
                    notes.add(f"Column {index + 1} has no name, so its values are left out", f"{unit} {number}")
        if _TOTAL.fullmatch(cells[0]) and _is_total(line):
            notes.add("Read as a case, though it looks like a total", f"{unit} {number}")
        yield number, row
    if last is not first and last is not None and len(header.filled) > 1:
        is_footnote = gap_precedes and len(last.filled) == 1 and len(header.filled) > 2
        if is_footnote or _is_total(last):
            raise BadInput(
                f"{unit} {last.number} looks like a {'footnote' if is_footnote else 'total row'}. "
                "Delete it, or if it is a case, move it above the last one."
            )


def _column_names(header: Line, unit: str) -> list[str]:
    names = [cell.strip().strip("\ufeff\u200b") for cell in header.cells]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise BadInput(f"{unit} {header.number} names the column {name!r} {count} times. Rename one.")
    return names


def _check_width(line: Line, first: Line, names: list[str], unit: str) -> None:
    """Refuses spare separators unless every row has them: on one row, they mean that its cells have shifted."""
    widest = max(line, first, key=lambda each: len(each.cells))
    if any(names[len(line.cells) :]):
        culprit, fix = (
            line,
            "Give it a cell for each column, blank if need be, or delete it if it is no case.",
        )
    elif len(widest.cells) > len(names) and (
        len(line.cells) != len(first.cells) or "".join(line.cells[len(names) :]).strip()
    ):
        culprit, fix = widest, "Put double quotes around a cell that holds the separator."
    else:
        return
    raise BadInput(
        f"{unit} {culprit.number} has {len(culprit.cells)} cell{'s' * (len(culprit.cells) > 1)}, but the "
        f"header has {len(names)}. {fix} If the column names are further down, set `header_row`."
    )


def _check_not_header(line: Line, header: Line, unit: str) -> None:
    if line.cells[0].lstrip("\ufeff") == header.cells[0]:
        raise BadInput(f"{unit} {line.number} repeats the column names. Delete it.")


def _is_total(line: Line) -> bool:
    """Figures under a label such as "Total", or with the place of the label left blank."""
    label, *rest = line.filled
    if not all(_FIGURE.fullmatch(cell) for cell in rest):
        return False
    return bool(_TOTAL.fullmatch(label) or (not line.cells[0].strip() and _FIGURE.fullmatch(label)))
