"""Datasets, checked from the first row to the last before any of them is used."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onrecord.domain.cases import Roles, Row
from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_CASES, MAX_DATASET_BYTES
from onrecord.domain.values import decode, digest, encode
from onrecord.readers.delimited import delimited_rows
from onrecord.readers.json_rows import json_rows, jsonl_rows
from onrecord.readers.notes import Notes
from onrecord.readers.roles import find_roles, role_names
from onrecord.readers.row_checks import check_cases, encode_row
from onrecord.readers.spool import Spool
from onrecord.readers.text import TOO_MANY, open_text

MAX_COLUMNS = 16_384

_UNITS = {".csv": "line", ".tsv": "line", ".json": "item", ".jsonl": "line", ".xlsx": "row"}
_FORMATS_OF_OPTION = {
    "sheet": [".xlsx"],
    "header_row": [".csv", ".tsv", ".xlsx"],
    "encoding": [".csv", ".tsv", ".json", ".jsonl"],
}
_TOO_LARGE = f"the dataset is larger than {MAX_DATASET_BYTES >> 30} GiB, which is the limit. Split it."


@dataclass(frozen=True)
class Dataset:
    columns: list[str]
    roles: Roles
    count: int
    digest: str  # of the roles and the rows, not of how a file spelled them
    notes: list[str]  # what the user should be told
    _spool: Spool = field(repr=False, compare=False)

    def encoded_rows(self) -> Iterator[bytes]:
        return iter(self._spool)

    def rows(self) -> Iterator[Row]:
        """Yields each row. One from JSON has only the keys that it was written with."""
        return map(decode, self._spool)


def read_dataset(
    path: Path,
    *,
    columns: Roles | None = None,
    sheet: str | int | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Reads a .csv, .tsv, .json, .jsonl or .xlsx file. Later changes to the file do not reach the result."""
    suffix, chosen, notes = path.suffix.lower(), columns or {}, Notes()
    try:
        _check_file(path, sheet=sheet, header_row=header_row, encoding=encoding)
        if suffix == ".xlsx":
            from onrecord.readers.workbooks import workbook_rows

            rows = workbook_rows(path, sheet, role_names(chosen), header_row, notes)
            return _collect(rows, _UNITS[suffix], chosen, notes)
        with open_text(path, encoding) as file:
            if suffix in (".json", ".jsonl"):
                rows = json_rows(file) if suffix == ".json" else jsonl_rows(file)
            else:
                separator = "\t" if suffix == ".tsv" else ","
                rows = delimited_rows(file, separator, role_names(chosen), header_row, notes)
            return _collect(rows, _UNITS[suffix], chosen, notes)
    except BadInput as error:
        raise BadInput(f"{path}: {error.problem}", error.way_out) from None
    except OSError as error:
        raise BadInput(f"{path}: cannot be read ({error.strerror}).") from None
    except MemoryError:
        raise BadInput(f"{path}: one of the cases is too large to hold in memory. Shorten it.") from None


def dataset_from_rows(rows: Iterable[Mapping[str, Any]], *, columns: Roles | None = None) -> Dataset:
    """Makes a dataset from mappings of JSON values, checked as a file would be."""
    try:
        return _collect(enumerate(rows, 1), "row", columns or {}, Notes())
    except BadInput as error:
        raise BadInput(f"The dataset: {error.problem}", error.way_out) from None


def _check_file(path: Path, **options: object) -> None:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise BadInput(f"{'this is not a' if path.exists() else 'there is no such'} file. Check the path.")
    if suffix not in _UNITS:
        raise BadInput(f"a dataset's name must end in one of {', '.join(_UNITS)}. Save it as one of those.")
    for option, formats in _FORMATS_OF_OPTION.items():
        if options[option] is not None and suffix not in formats:
            raise BadInput(f"`{option}` applies only to {', '.join(formats)}. Remove it.")
    if path.stat().st_size > MAX_DATASET_BYTES:
        raise BadInput(_TOO_LARGE)


def _collect(numbered_rows: Iterable[tuple[int, Any]], unit: str, chosen: Roles, notes: Notes) -> Dataset:
    spool, numbers, size, content = Spool(), array("Q"), 0, hashlib.sha256()
    columns: dict[str, Any] = {}  # as an ordered set
    for number, row in numbered_rows:
        encoded = encode_row(row, f"{unit} {number}")
        spool.append(encoded)
        content.update(encoded)
        numbers.append(number)
        size += len(encoded)
        if not columns.keys() >= row.keys():
            columns |= dict.fromkeys(row)
        if len(numbers) > MAX_CASES:
            raise BadInput(TOO_MANY)
        if len(columns) > MAX_COLUMNS:
            raise BadInput(f"there are more than {MAX_COLUMNS:,} columns, which is the limit. Remove some.")
        if size > MAX_DATASET_BYTES:
            raise BadInput(_TOO_LARGE)
    if not numbers:
        raise BadInput("there are no cases. Add at least one.")
    # Only now are the roles known, since any row of JSON may bring a new column.
    roles = find_roles(list(columns), chosen)
    check_cases(zip(numbers, map(decode, spool), strict=True), unit, len(columns), roles, notes)
    whole = digest(encode(roles) + content.digest())
    return Dataset(list(columns), roles, len(numbers), whole, notes.sentences(), spool)
