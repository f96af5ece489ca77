"""A dataset's file as text."""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB

VALUE_LIMIT = f"{MAX_VALUE_BYTES // MIB} MiB"

_MAX_LINE_LENGTH = 4 * MAX_VALUE_BYTES


def open_text(path: Path, encoding: str | None) -> TextIO:
    try:
        return path.open(encoding=encoding or "utf-8-sig", newline="")
    except LookupError:
        raise BadInput(f"`encoding: {encoding}` is not known. Use a name such as cp1252 or utf-16.") from None


def whole_text(file: TextIO) -> str:
    try:
        return file.read().removeprefix("\ufeff")
    except UnicodeError as error:
        raise _undecodable(file, error, 1) from None


def lines(file: TextIO) -> Iterator[str]:
    """From the start of the file, each with its ending."""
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
