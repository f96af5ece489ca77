"""Text files, read in pieces of bounded size."""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB

MAX_ROW_LENGTH = 4 * MAX_VALUE_BYTES
VALUE_LIMIT = f"{MAX_VALUE_BYTES // MIB} MiB"

_SAVE_AS_UTF8 = (
    'Save the file as UTF-8 (in Excel, "CSV UTF-8"), or name its `encoding`, such as cp1252 or utf-16.'
)


def open_text(path: Path, encoding: str | None) -> TextIO:
    try:
        return path.open(encoding=encoding or "utf-8-sig", newline="")
    except LookupError:
        raise BadInput(f"`encoding: {encoding}` is not known. Use a name such as cp1252 or utf-16.") from None


def pieces(file: TextIO, size: int) -> Iterator[str]:
    """The file from its start: each line with its ending, cut up where it is longer than `size`."""
    file.seek(0)
    line = 1
    try:
        piece = file.readline(size).removeprefix("\ufeff")  # a named encoding may leave the mark in
        if "\0" in piece[:2]:
            raise BadInput(f"line 1 starts with a NUL character, as UTF-16 does. {_SAVE_AS_UTF8}")
        while piece:
            yield piece
            line += piece.endswith(("\n", "\r"))
            piece = file.readline(size)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # decoding runs ahead of the lines handed out
            line += error.object.count(b"\n", 0, error.start)
        name = file.encoding.removesuffix("-sig").upper()
        raise BadInput(f"line {line} is not {name} text. {_SAVE_AS_UTF8}") from None


def lines(file: TextIO) -> Iterator[str]:
    for number, line in enumerate(pieces(file, MAX_ROW_LENGTH + 2), 1):
        if len(line) > MAX_ROW_LENGTH:
            raise row_too_long(f"line {number}")
        yield line


def row_too_long(place: str) -> BadInput:
    return BadInput(
        f"{place} is too long. The limit is {VALUE_LIMIT} for a value and "
        f"{MAX_ROW_LENGTH // MIB} MiB for a case. Shorten it."
    )
