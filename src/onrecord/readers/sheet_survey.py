"""A look at a workbook's XML before it is loaded.

The loader holds a whole sheet in memory as a grid and ends the process if that fails. It also shows a formula
that was never calculated as a blank, and says nothing of hidden rows or number formats.
"""

import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from xml.parsers import expat
from zipfile import ZipFile

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MIB
from onrecord.readers.notes import Notes

MAX_EXPANDED_BYTES = 256 * MIB
MAX_CELLS = 5_000_000

_CELL_CONTENT = ("f", "v", "is")  # a formula, a value, inline text
_PERCENT_FORMATS = {"9", "10"}  # built in
_RESHAPING_FORMAT = re.compile(r"^[^.]*00|%")  # leading zeros or a percentage
_TOO_LARGE = "which is the limit for xlsx. Save the sheet as CSV"


def cell_name(row: int, column: int) -> str:
    """Names a cell as a spreadsheet does: B7 for row 7, column 2."""
    letters = ""
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row}"


class Survey:
    def __init__(self, archive: ZipFile) -> None:
        if sum(part.file_size for part in archive.infolist() if _is_xml(part.filename)) > MAX_EXPANDED_BYTES:
            raise BadInput(f"the workbook expands to more than {MAX_EXPANDED_BYTES // MIB} MiB, {_TOO_LARGE}.")
        self._archive = archive
        self._string_sizes = self._measure_shared_strings()
        self._reshaping_styles = self._find_reshaping_styles()

    def has_values(self, sheet: str) -> bool:
        def stop_at_value(tag: str, _: dict[str, str]) -> None:
            if tag in _CELL_CONTENT:
                raise StopIteration

        try:
            self._parse(self._part_of(sheet), stop_at_value)
        except StopIteration:
            return True
        return False

    def check_sheet(self, sheet: str, notes: Notes) -> None:
        cells = _Cells(self._string_sizes, self._reshaping_styles, notes)
        self._parse(self._part_of(sheet), cells.start, cells.text, cells.end)

    def _part_of(self, sheet: str) -> str:
        [entry] = [each for each in self._elements("workbook.xml", "sheet") if each["name"] == sheet]
        [link] = [value for key, value in entry.items() if key.endswith(":id")]
        targets = {each["Id"]: each["Target"] for each in self._elements("workbook.xml.rels", "Relationship")}
        return targets[link]

    def _measure_shared_strings(self) -> "array[int]":
        sizes = array("Q")

        def start(tag: str, _: dict[str, str]) -> None:
            if tag == "si":
                sizes.append(0)

        def text(data: str) -> None:
            if sizes:
                sizes[-1] += len(data.encode())

        self._parse("sharedStrings.xml", start, text)
        return sizes

    def _find_reshaping_styles(self) -> set[str]:
        """Returns the styles under which a number reads differently from how it is stored."""
        formats = _PERCENT_FORMATS | {
            each["numFmtId"]
            for each in self._elements("styles.xml", "numFmt")
            if _RESHAPING_FORMAT.search(each.get("formatCode", ""))
        }
        styles: list[str] = []

        def start(tag: str, attributes: dict[str, str]) -> None:
            if tag == "cellXfs":
                styles.clear()  # those before it are named styles, which no cell refers to
            elif tag == "xf":
                styles.append(attributes.get("numFmtId", ""))

        self._parse("styles.xml", start)
        return {str(index) for index, number_format in enumerate(styles) if number_format in formats}

    def _elements(self, part: str, wanted: str) -> list[dict[str, str]]:
        found: list[dict[str, str]] = []
        self._parse(part, lambda tag, attributes: found.append(attributes) if tag == wanted else None)
        return found

    def _parse(
        self,
        part: str,
        start: Callable[[str, dict[str, str]], None],
        text: Callable[[str], None] | None = None,
        end: Callable[[str], None] | None = None,
    ) -> None:
        ending = "/" + part.lower().lstrip("/")
        for name in self._archive.namelist():
            if f"/{name}".lower().replace("\\", "/").endswith(ending):
                parser = expat.ParserCreate()
                parser.buffer_text = True
                parser.StartElementHandler = lambda tag, attributes: start(tag.rpartition(":")[2], attributes)
                parser.CharacterDataHandler = text
                parser.EndElementHandler = (lambda tag: end(tag.rpartition(":")[2])) if end else None
                with self._archive.open(name) as file:
                    parser.ParseFile(file)


def _is_xml(name: str) -> bool:
    return name.lower().endswith((".xml", ".rels"))


@dataclass(slots=True)
class _Cells:
    """Follows one sheet's cells as they are parsed."""

    string_sizes: "array[int]"
    reshaping_styles: set[str]
    notes: Notes
    row: int = 0
    column: int = 0
    height: int = 0
    width: int = 0
    shared_bytes: int = 0
    attributes: dict[str, str] = field(default_factory=dict)
    children: dict[str, str] = field(default_factory=dict)  # the current cell's: tag -> start of its text
    child: str = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "c":
            self.column = _column_number(attributes["r"]) if "r" in attributes else self.column + 1
            self.attributes, self.children = attributes, {}
        elif tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0
            if attributes.get("hidden") in ("1", "true"):
                self.notes.add("Hidden rows are read like any other", f"row {self.row}")
        elif tag in _CELL_CONTENT:
            self.child, self.children[tag] = tag, ""

    def text(self, data: str) -> None:
        if self.child == "v":
            self.children["v"] += data[:20]

    def end(self, tag: str) -> None:
        self.child = ""
        if tag != "c" or not self.children:
            return
        kind, value = self.attributes.get("t", "n"), self.children.get("v")
        if "f" in self.children and not value and (kind != "str" or value is None):
            raise BadInput(
                f"{self._place()} holds a formula that was never calculated. "
                "Open the workbook in a spreadsheet program and save it."
            )
        if kind == "s" and value:
            self.shared_bytes += self.string_sizes[int(value)]
        elif kind == "n" and value and self.attributes.get("s") in self.reshaping_styles:
            self.notes.add("Read as stored, without the leading zeros or % that the sheet shows", self._place())
        self.height, self.width = max(self.height, self.row), max(self.width, self.column)
        if self.height * self.width > MAX_CELLS:
            raise BadInput(
                f"with {self._place()} the sheet spans more than {MAX_CELLS:,} cells, {_TOO_LARGE}, "
                "or delete stray cells."
            )
        if self.shared_bytes > MAX_EXPANDED_BYTES:
            raise BadInput(f"the sheet's text expands to more than {MAX_EXPANDED_BYTES // MIB} MiB, {_TOO_LARGE}.")

    def _place(self) -> str:
        return f"cell {cell_name(self.row, self.column)}"


def _column_number(cell: str) -> int:
    number = 0
    for letter in cell.rstrip("0123456789").upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number
