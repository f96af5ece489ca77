"""Finding the row that names a table's columns, where a title may stand above it."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from onrecord.domain.errors import BadInput
from onrecord.readers.roles import fold

_HEAD_ROWS = 30
_HEAD_CELL_LENGTH = 200
_NAME = re.compile(r"(?=.*[^\W\d_])\w[\w ()/.-]{0,39}")


class Line(NamedTuple):
    """A row of a table, numbered as an editor or a spreadsheet shows it."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    def count_roles(self, role_names: set[str]) -> int:
        return len({fold(cell) for cell in self.filled} & role_names)


def head_of(lines: Iterable[Line], header_row: int | None) -> Iterator[Line]:
    """Yields enough of a table to tell its shape: the first rows that say anything, with long cells cut."""
    wanted = (line for line in lines if line.number >= (header_row or 1) and line.filled)
    for number, cells in islice(wanted, _HEAD_ROWS):
        yield Line(number, [cell[:_HEAD_CELL_LENGTH] for cell in cells])


def find_header(head: list[Line], role_names: set[str], header_row: int | None, unit: str) -> Line:
    """Returns the first row, unless a later one is plainly the header. In doubt, the user is asked."""
    if header_row is not None:
        if not head or head[0].number != header_row:
            raise BadInput(f"`header_row` is {header_row}, but {unit} {header_row} holds no column names.")
        return head[0]
    if not head:
        raise BadInput("there are no cases. Add a row of column names, and a row for each case.")
    first = head[0]
    rival = _rival(head, role_names)
    if rival is None or rival is first:
        return first
    above, below = head[: head.index(rival)], head[head.index(rival) + 1 :]
    if _is_header_under_title(rival, above, below, role_names):
        return rival
    raise BadInput(
        f"{unit} {first.number} may be a title or the column names. Give the {unit} of the column names, "
        f"as in `header_row: {first.number}` or `header_row: {rival.number}`."
    )


def _rival(head: list[Line], role_names: set[str]) -> Line | None:
    """Returns the row with the best claim to be the header in place of the first."""
    if named := next((line for line in head if line.count_roles(role_names) > 1), None):
        return named
    if head[0].count_roles(role_names):
        return None
    width = len(head[0].filled)
    with_role = [line for line in head if line.count_roles(role_names)]
    if width > 1:
        return next((line for line in with_role if len(line.filled) > width), None)
    return next(iter([line for line in head if len(line.filled) > 1] or with_role), None)


def _is_header_under_title(line: Line, above: list[Line], below: list[Line], role_names: set[str]) -> bool:
    widest_above = max(len(title.filled) for title in above)
    if roles := line.count_roles(role_names):
        return widest_above < len(line.filled) and (roles > 1 or widest_above == 1)
    return (
        " " in above[0].filled[0].strip()  # one word is more likely the name of the only column
        and all(_NAME.fullmatch(cell) for cell in line.filled)
        and {len(case.cells) for case in below} == {len(line.cells)}
    )
