"""A file of labels, as it comes back from a spreadsheet, and a label's value as people type it."""

import math
import re
import reprlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from onrecord.analysis.wording import scale_of
from onrecord.domain.errors import BadInput
from onrecord.domain.labels import GivenLabel
from onrecord.domain.metrics import Metric
from onrecord.domain.values import as_text, is_blank
from onrecord.readers.datasets import reading
from onrecord.readers.delimited import delimited_rows
from onrecord.readers.json_rows import jsonl_rows
from onrecord.readers.labels import column_named
from onrecord.readers.notes import Notes
from onrecord.readers.roles import fold
from onrecord.readers.text import open_text

FORMATS = (".csv", ".tsv", ".xlsx", ".jsonl")
_COLUMNS = {"execution", "metric", "label", "corrected"}
_SKIPPED = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "skip", "skipped", "unsure"}
_IS_GOOD = dict.fromkeys(["good", "pass", "passed"], True) | dict.fromkeys(["bad", "fail", "failed"], False)
# A spreadsheet saves a tick box, or a typed TRUE, in its own language.
_IS_YES = dict.fromkeys(["yes", "y", "true", "wahr", "vrai", "verdadero"], True)
_IS_YES |= dict.fromkeys(["no", "n", "false", "falsch", "faux", "falso"], False)
_NUMBER = re.compile(r"([-+]?(?:\d{1,30}(?:[.,]\d{0,30})?|[.,]\d{1,30})(?:e[-+]?\d{1,3})?)\s?(%?)")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_labels(path: Path, encoding: str | None = None) -> list[GivenLabel]:
    """Reads the columns `execution`, `metric` and `label`, and any `corrected`. The others are for people.

    A spreadsheet often saves in its own code page, which matters only to a corrected answer.
    """
    with reading(path):
        labels = _read(path, encoding, "replace")
        return _read(path, encoding, "strict") if any("\ufffd" in as_text(one.expected) for one in labels) else labels


def _read(path: Path, encoding: str | None, errors: str) -> list[GivenLabel]:
    if (suffix := path.suffix.lower()) not in FORMATS:
        raise BadInput(f"its name must end in one of {', '.join(FORMATS)}. Save it as one of those.")
    if not path.is_file():
        raise BadInput("there is no such file. Check the path.")
    if suffix == ".xlsx":
        from onrecord.readers.workbooks import workbook_rows

        return labels_in(workbook_rows(path, None, _COLUMNS, None, Notes()), "row")
    with path.open("rb") as raw:
        marked = "utf-16" if raw.read(2) in (BOM_UTF16_LE, BOM_UTF16_BE) else None
    with open_text(path, encoding or marked, errors) as file:
        if suffix == ".jsonl":
            return labels_in(jsonl_rows(file), "line")
        return labels_in(delimited_rows(file, "\t" if suffix == ".tsv" else ",", _COLUMNS, None, Notes()), "line")


def labels_in(rows: Iterable[tuple[int, Any]], unit: str) -> list[GivenLabel]:
    """Reads numbered rows. `unit` is what the user calls one."""
    labels, has_column = [], False
    for number, row in rows:
        if not isinstance(row, Mapping):
            raise BadInput(f"{unit} {number} is not an object with `execution`, `metric` and `label`.")
        cells = {name: row[column] for name, column in _columns_among(tuple(map(str, row))).items()}
        has_column |= "label" in cells or "corrected" in cells
        execution, metric = _text(cells["execution"]).lower(), _text(cells.get("metric"))
        given = GivenLabel(execution, metric or None, cells.get("label"), cells.get("corrected"))
        if execution or not is_blank_row(given):
            if not re.fullmatch("exe_[0-9a-f]{8,28}", execution):
                raise BadInput(f"{unit} {number} has {reprlib.repr(execution)} in the place of an execution's id.")
            labels.append(given)
    if not has_column:
        raise BadInput("No row stands under a column named `label`. Keep the first row of the file as it was written.")
    return labels


@lru_cache(maxsize=16)
def _columns_among(names: tuple[str, ...]) -> dict[str, str]:
    wanted = ["execution", *(name for name in _COLUMNS if name in map(fold, names))]
    return {name: column_named(name, list(names), "among the labels") for name in wanted}


def _text(cell: Any) -> str:
    return as_text(cell).strip().strip("\ufeff\u200b").removeprefix("'")


def is_skipped(value: Any) -> bool:
    return is_blank(value) or _text(value).casefold() in _SKIPPED


def is_blank_row(given: GivenLabel) -> bool:
    return is_skipped(given.value) and is_blank(given.expected)


def value_on_scale(value: Any, metric: Metric) -> float:
    """Reads a number on the metric's scale, or a word for one of its ends. What could mean two things is refused."""
    text = _text(value).casefold().replace("−", "-")
    scale = scale_of(vars(metric))
    if text in _IS_GOOD:
        return metric.best if _IS_GOOD[text] else metric.worst
    if text in _IS_YES:
        if metric.direction == "lower":
            raise BadInput(f"{text!r} could mean either end, since {scale}. Write the number, or good or bad.")
        return metric.high if _IS_YES[text] else metric.low
    if not (match := _NUMBER.fullmatch(text)):
        raise BadInput(f"{reprlib.repr(as_text(value))} is not a number, and {scale}.")
    number = float(Decimal(match[1].replace(",", ".")) / (100 if match[2] and metric.high <= 1 else 1))
    if isinstance(value, str) and _MAY_BE_THOUSANDS.fullmatch(text) and metric.low <= number * 1000 <= metric.high:
        raise BadInput(f"{text!r} could be {number:g} or {number * 1000:g}. Write it without a thousands separator.")
    if not (math.isfinite(number) and metric.low <= number <= metric.high) or (
        match[2] and metric.high not in (1, 100)
    ):
        raise BadInput(f"{text} is off the scale: {scale}.")
    return number + 0.0
