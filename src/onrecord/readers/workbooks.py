"""xlsx. Every cell becomes a string, so that a sheet and its CSV export give the same cases."""

import datetime
import zlib
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from onrecord.domain.cases import Row
from onrecord.domain.errors import BadInput, suggestion
from onrecord.readers.headers import Line, find_header, head_of
from onrecord.readers.notes import Notes
from onrecord.readers.sheet_survey import Survey, cell_name
from onrecord.readers.tables import table_rows

_EXACT_DIGITS = 15
_DAMAGE = (BadZipFile, CalamineError, ExpatError, zlib.error, EOFError, LookupError, RuntimeError, ValueError)


def workbook_rows(
    path: Path, wanted: str | int | None, role_names: set[str], header_row: int | None, notes: Notes
) -> Iterator[tuple[int, Row]]:
    sheet = _load(path, wanted, role_names, notes)
    header = find_header(list(head_of(_lines(sheet), header_row)), role_names, header_row, "row")
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        if bottom + 1 >= header.number:
            raise BadInput(
                f"the cells {cell_name(top + 1, left + 1)}:{cell_name(bottom + 1, right + 1)} are merged. "
                "Unmerge them and fill in each one, or set `header_row` if they are above the column names."
            )
    yield from table_rows(_lines(sheet), header.number, "row", notes)


def _load(path: Path, wanted: str | int | None, role_names: set[str], notes: Notes) -> CalamineSheet:
    try:
        with path.open("rb") as file, ZipFile(file) as archive:
            survey = Survey(archive)
            with CalamineWorkbook.from_path(path) as workbook:
                name = (
                    _sheet_of_cases(workbook, survey, role_names) if wanted is None else _named_sheet(workbook, wanted)
                )
                if wanted is None and len(workbook.sheet_names) > 1:
                    notes.add(f"Read the sheet {name!r}, the only visible one that holds cases")
                survey.check_sheet(name, notes)
                return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except _DAMAGE:
        raise BadInput(
            "this is not a readable xlsx workbook. It may be damaged, have a password, or be another format "
            "under that name. Save it again as .xlsx or as CSV."
        ) from None


def _sheet_of_cases(workbook: CalamineWorkbook, survey: Survey, role_names: set[str]) -> str:
    names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and sheet.visible == SheetVisibleEnum.Visible
        and survey.has_values(sheet.name)
    ]
    if not names:
        raise BadInput("there are no cases: every visible sheet is empty. To read a hidden one, set `sheet`.")
    if len(names) == 1:
        return names[0]
    try:
        heads = {name: _head(workbook, survey, name) for name in names}
    except BadInput:  # a fault in a sheet that nobody chose is not what to report
        heads = {}
    # Only a sheet of remarks is passed over: one column, with no role's name in it.
    with_roles = [name for name, head in heads.items() if any(line.count_roles(role_names) for line in head)]
    tables = [name for name, head in heads.items() if any(len(line.filled) > 1 for line in head)]
    if len(with_roles) == 1 and set(tables) <= set(with_roles):
        return with_roles[0]
    raise BadInput(
        f"several sheets hold data: {', '.join(map(repr, names))}. "
        f"Choose one, as in `sheet: {(with_roles or names)[0]}`."
    )


def _head(workbook: CalamineWorkbook, survey: Survey, name: str) -> list[Line]:
    survey.check_sheet(name, Notes())
    return list(head_of(_lines(workbook.get_sheet_by_name(name, load_merged_cells=False)), None))


def _named_sheet(workbook: CalamineWorkbook, wanted: str | int) -> str:
    names = workbook.sheet_names
    if str(wanted) in names:  # first, because a file of settings reads the name 2024 as a number
        return str(wanted)
    if isinstance(wanted, int) and 1 <= wanted <= len(names):
        return names[wanted - 1]
    raise BadInput(
        f"there is no sheet {wanted!r}. Give `sheet` a name or a position from 1. {suggestion(str(wanted), names)}"
    )


def _lines(sheet: CalamineSheet) -> Iterator[Line]:
    if sheet.start is None:
        return
    margin = [""] * sheet.start[1]  # rows come from the top of the sheet, but columns from the first in use
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for row, values in enumerate(rows, 1):
        cells = [_text(value, row, column) for column, value in enumerate(values, len(margin) + 1)]
        yield Line(row, margin + cells)


def _text(value: object, row: int, column: int) -> str:
    match value:
        case str():
            return value
        case bool():
            return "TRUE" if value else "FALSE"
        case int() | float() if abs(value) < 10**_EXACT_DIGITS:
            return f"{Decimal(repr(value)):f}".removesuffix(".0")
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return f"PT{Decimal(repr(value.total_seconds())).normalize():f}S"
        case CellError():
            problem = f"holds the error {value.value}. Correct its formula, or clear it."
        case _:
            problem = (
                f"holds a number of more than {_EXACT_DIGITS} digits, which a spreadsheet rounds. "
                "Format the column as text and enter it again."
            )
    raise BadInput(f"cell {cell_name(row, column)} {problem}")
