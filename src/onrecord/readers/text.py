"""A dataset's file as text."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_CASES, MAX_DATASET_BYTES, MAX_VALUE_BYTES, MIB

VALUE_LIMIT = f"{MAX_VALUE_BYTES // MIB} MiB"

TOO_MANY = f"there are more than {MAX_CASES:,} cases, which is the limit. Split the dataset."
TOO_LARGE = f"the dataset is larger than {MAX_DATASET_BYTES >> 30} GiB, which is the limit. Split it."

_MAX_LINE_LENGTH = 4 * MAX_VALUE_BYTES


def open_text(path: Path, encoding: str | None, errors: str = "strict") -> TextIO:
    try:
        return path.open(encoding=encoding or "utf-8-sig", errors=errors, newline="")
    except LookupError:
        raise BadInput(f"`encoding: {encoding}` is not known. Use a name such as cp1252 or utf-16.") from None


def has_many_lines(file: TextIO) -> bool:
    """Tells whether the file could hold too many cases.

    Counting bytes is some fifty times faster than reading cases.
    """
    with Path(file.name).open("rb") as raw:
        return sum(block.count(b"\n") for block in iter(partial(raw.read, MIB), b"")) >= MAX_CASES


def refuse_too_many(cases: Iterable[object]) -> None:
    """Counts without checking. Any other fault is left for the real reading, which can say where it is."""
    with suppress(ValueError, RecursionError, csv.Error):
        for _ in islice(cases, MAX_CASES, None):
            raise BadInput(TOO_MANY)


def whole_text(file: TextIO) -> str:
    try:
        return file.read().removeprefix("\ufeff")
    except UnicodeError as error:
        raise _undecodable(file, error, 1) from None


def lines(file: TextIO) -> Iterator[str]:
    """Yields the lines from the start of the file, each with its ending."""
    file.seek(0)
    number = 1
    try:
        while line := file.readline(_MAX_LINE_LENGTH + 1):
            if len(line) > _MAX_LINE_LENGTH:
                raise BadInput(
                    f"line {number} is too long. The limit is {VALUE_LIMIT} for a value and "
                    f"{_MAX_LINE_LENGTH // MIB} MiB for a line. Shorten it."
                )
            yield line.removeprefix("\ufeff") if number == 1 else line  # a named encoding leaves the mark in
            number += 1
    except UnicodeError as error:
        raise _undecodable(file, error, number) from None


def _undecodable(file: TextIO, error: UnicodeError, line: int) -> BadInput:
    if isinstance(error, UnicodeDecodeError):  # decoding runs ahead of the lines handed out
        line += error.object.count(b"\n", 0, error.start)
    return BadInput(
        f"line {line} is not {file.encoding.removesuffix('-sig').upper()} text. "
        'Save the file as UTF-8 (in Excel, "CSV UTF-8"), or name its `encoding`, such as cp1252 or utf-16.'
    )
