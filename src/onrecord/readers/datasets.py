"""Datasets, checked from the first row to the last before any of them is used."""

import hashlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from onrecord.domain.cases import Roles, Row
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.field_paths import MISSING, cell_at, leads_into, value_at
from onrecord.domain.limits import MAX_CASES, MAX_DATASET_BYTES
from onrecord.domain.values import decode, digest, encode
from onrecord.readers import promptfoo
from onrecord.readers.delimited import delimited_rows
from onrecord.readers.exports import exported_rows
from onrecord.readers.json_rows import has_object_on_each_line, json_rows, jsonl_rows
from onrecord.readers.nesting import Shape, nested_roles
from onrecord.readers.notes import Notes
from onrecord.readers.roles import fold, names_a_column, role_names
from onrecord.readers.row_checks import check_cases, encode_row
from onrecord.readers.spool import Spool
from onrecord.readers.text import TOO_LARGE, TOO_MANY, open_text
from onrecord.readers.wrappers import cases_in
from onrecord.readers.yaml_values import read_yaml

MAX_COLUMNS = 16_384

_YAML, _JSON_LINES = (".yaml", ".yml"), (".jsonl", ".ndjson")
FORMATS = (".csv", ".tsv", ".json", *_JSON_LINES, ".xlsx", ".parquet", *_YAML)
_FORMATS_OF_OPTION = {
    "sheet": [".xlsx", ".json", *_YAML],
    "header_row": [".csv", ".tsv", ".xlsx"],
    "encoding": [".csv", ".tsv", ".json", *_JSON_LINES],
}


@dataclass(frozen=True)
class Dataset:
    columns: list[str]
    roles: Roles
    count: int
    digest: str  # of the roles and the rows, not of how a file spelled them
    notes: list[str]  # what the user should be told
    paths: list[str]  # of the nested fields, any of which could be given a role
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
    """Reads a dataset's file, in the format that its name ends in. Later changes to it do not reach the result."""
    suffix, chosen, notes = path.suffix.lower(), columns or {}, Notes()
    hints: Roles = {}

    def collect(rows: Iterable[tuple[int, Any]], unit: str, *, is_table: bool = False) -> Dataset:
        return _collect(exported_rows(rows, unit, notes, is_table=is_table), unit, chosen, notes, hints)

    with reading(path):
        _check_file(path, sheet=sheet, header_row=header_row, encoding=encoding)
        if suffix == ".xlsx":
            from onrecord.readers.workbooks import workbook_rows

            return collect(workbook_rows(path, sheet, role_names(chosen), header_row, notes), "row", is_table=True)
        if suffix == ".parquet":
            from onrecord.readers.parquet import parquet_rows

            return collect(parquet_rows(path, notes, hints), "row")
        if suffix in _YAML:
            return collect(cases_in(read_yaml(path).value or [], sheet, notes), "item")
        with open_text(path, encoding) as file:
            if suffix in _JSON_LINES or (suffix == ".json" and sheet is None and has_object_on_each_line(file)):
                return collect(jsonl_rows(file), "line")
            if suffix == ".json":
                return collect(json_rows(file, sheet, notes), "item")
            rows = delimited_rows(file, "\t" if suffix == ".tsv" else ",", role_names(chosen), header_row, notes)
            return collect(rows, "line", is_table=True)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Reports whatever goes wrong with a file of rows as bad input, after the file's path."""
    try:
        yield
    except BadInput as error:
        placed = error.problem if error.problem.startswith(str(path)) else f"{path}: {error.problem}"
        raise BadInput(placed, error.way_out) from None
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


def dataset_with_roles(rows: Iterable[Row], roles: Roles) -> Dataset:
    """Makes a dataset whose roles are all known, so that no column gets one by its name."""
    return _with_roles(_Rows(enumerate(rows, 1), "row"), "row", roles, Notes())


def _check_file(path: Path, **options: object) -> None:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise BadInput(f"{'this is not a' if path.exists() else 'there is no such'} file. Check the path.")
    if suffix not in FORMATS:
        raise BadInput(f"a dataset's name must end in one of {', '.join(FORMATS)}. Save it as one of those.")
    for option, formats in _FORMATS_OF_OPTION.items():
        if options[option] is not None and suffix not in formats:
            raise BadInput(f"`{option}` applies only to {', '.join(formats)}. Remove it.")
    if path.stat().st_size > MAX_DATASET_BYTES:
        raise BadInput(TOO_LARGE)


class _Rows:
    """Rows on disk, with what is known of them."""

    def __init__(self, numbered_rows: Iterable[tuple[int, Any]], unit: str) -> None:
        self.spool, self.numbers, self.content, self.shape = Spool(), array("Q"), hashlib.sha256(), Shape()
        columns: dict[str, Any] = {}  # as an ordered set
        size = 0
        for number, row in numbered_rows:
            encoded = encode_row(row, f"{unit} {number}")
            self.spool.append(encoded)
            self.content.update(encoded)
            self.numbers.append(number)
            self.shape.add(row)
            size += len(encoded)
            if not columns.keys() >= row.keys():
                columns |= dict.fromkeys(row)
            if len(self.numbers) > MAX_CASES:
                raise BadInput(TOO_MANY)
            if len(columns) > MAX_COLUMNS:
                raise BadInput(f"there are more than {MAX_COLUMNS:,} columns, which is the limit. Remove some.")
            if size > MAX_DATASET_BYTES:
                raise BadInput(TOO_LARGE)
        if not self.numbers:
            raise BadInput("there are no cases. Add at least one.")
        self.columns = list(columns)

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        return zip(self.numbers, map(decode, self.spool), strict=True)


def _collect(
    numbered_rows: Iterable[tuple[int, Any]], unit: str, chosen: Roles, notes: Notes, hints: Roles | None = None
) -> Dataset:
    """Reads all rows before it finds the roles, since any row of JSON may bring a new column.

    A role that lies inside a column gets a column of its own, named by its path, so nothing later has to follow one.
    """
    rows = _Rows(numbered_rows, unit)
    chosen = {role: name and _path_for(role, name, rows) for role, name in chosen.items()}
    added: dict[str, Callable[[Row], Any]] = {}
    placed = ((f"{unit} {number}", row) for number, row in rows)
    is_open = "expected" not in chosen or promptfoo.is_promptfoos(chosen["expected"])
    if is_open and (label := promptfoo.label_of(rows.columns, placed)):
        chosen["expected"] = label[0]
        added = {label[0]: label[1]} if label[1] else {}
    paths = [name for name in chosen.values() if name in added or _is_path(name, rows)]
    roles = nested_roles([*dict.fromkeys(rows.columns + paths)], rows.shape, chosen)
    roles |= {role: name for role, name in (hints or {}).items() if role not in roles and name in rows.columns}
    roles = {role: name for role, name in roles.items() if name}
    added = {name: partial(cell_at, path=name) for name in roles.values() if name not in rows.columns} | added
    if added:
        rows = _Rows(((number, row | {name: fill(row) for name, fill in added.items()}) for number, row in rows), unit)
    return _with_roles(rows, unit, roles, notes)


def _with_roles(rows: _Rows, unit: str, roles: Roles, notes: Notes) -> Dataset:
    for name in filter(rows.shape.is_mixed, dict.fromkeys(roles.values())):
        notes.add(f"`{name}` is an object in some cases and not in others, so each is taken whole")
    check_cases(rows, unit, len(rows.columns), roles, notes)
    whole = digest(encode(roles) + rows.content.digest())
    return Dataset(rows.columns, roles, len(rows.numbers), whole, notes.sentences(), rows.shape.paths, rows.spool)


def _is_path(name: str, rows: _Rows) -> bool:
    return leads_into(name, rows.columns) and any(value_at(row, name) is not MISSING for _, row in rows)


def _path_for(role: str, name: str, rows: _Rows) -> str:
    """Returns the column or path that the user means. A nested field's own name will do if no other has it."""
    if names_a_column(name, rows.columns) or _is_path(name, rows) or promptfoo.is_promptfoos(name):
        return name
    found = [path for path in rows.shape.paths if fold(name) in (fold(path), fold(path.rpartition(".")[2]))]
    if len(found) == 1:
        return found[0]
    if not rows.shape.paths:
        return name
    hint = f"Write {' or '.join(map(repr, found))}." if found else suggestion(name, rows.shape.paths + rows.columns)
    raise BadInput(f"`columns` gives the role `{role}` to {name!r}, but no column has that name. {hint}")
