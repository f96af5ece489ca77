"""The files of a bundle, its statement, and the limits on its zip."""

import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Literal

from pydantic import Field

from onrecord.domain.errors import BadInput
from onrecord.domain.evidence import TreeHead, VerificationFailed
from onrecord.domain.frozen import Frozen
from onrecord.domain.limits import MIB

ENVELOPE = "statement.dsse.json"
HEAD, LEDGER, RECORDS, PROOFS, REPORT = "checkpoint.json", "ledger.jsonl", "records.jsonl", "proofs.json", "report.html"
SIGNED = (HEAD, LEDGER, RECORDS, PROOFS, REPORT)

MAX_MEMBERS = 16
MAX_EXPANDED_BYTES = 32 * 1024 * MIB
MAX_RATIO, RATIO_FROM_BYTES = 100, 64 * MIB
MAX_DOCUMENT_BYTES = 16 * MIB  # of each file that is read whole
MAX_LINE_BYTES = 512 * MIB
_MAX_DIRECTORY_BYTES = 16 * 1024
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError, OverflowError)


class File(Frozen):
    name: str
    digest: dict[Literal["sha256"], str]
    annotations: dict[Literal["bytes"], int]


class Predicate(Frozen):
    head: TreeHead
    target: str | None  # None for one person's records
    exported_by: str
    records: int
    withheld: dict[str, int]  # how many pieces, by record


class Statement(Frozen):
    """An in-toto statement, version 1."""

    type: Literal["https://in-toto.io/Statement/v1"] = Field("https://in-toto.io/Statement/v1", alias="_type")
    subject: list[File]
    predicateType: Literal["urn:onrecord:bundle:v1"] = "urn:onrecord:bundle:v1"
    predicate: Predicate


class Inclusion(Frozen):
    leaf: int
    path: list[str]


class Proofs(Frozen):
    inclusion: Inclusion | None  # of the target's event
    consistency: dict[int, list[str]]  # from the size of each earlier checkpoint


def too_compressed(expanded: int, stored: int) -> bool:
    return expanded > max(RATIO_FROM_BYTES, MAX_RATIO * stored)


@contextmanager
def open_bundle(file: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    """Refuses by the zip's directory alone, before anything is expanded. Nothing is ever extracted."""
    size = _check_directory(file)
    try:
        archive = zipfile.ZipFile(file)
    except _UNREADABLE:
        raise BadInput("That is not a whole zip file. Get the bundle again.") from None
    with archive:
        _check_members(archive.infolist(), size)
        try:
            yield archive
        except _UNREADABLE as error:
            raise VerificationFailed(f"The zip is damaged: {str(error)[:200]}") from None


def _check_directory(file: IO[bytes]) -> int:
    """Refuses a zip whose directory is too large, since opening a zip reads all of that."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 98))
    tail = file.read().rjust(98, b"\0")
    if tail[-22:-18] != b"PK\x05\x06" or tail[-2:] != b"\0\0":
        raise BadInput("That is not a whole zip file, or it has a comment, which no bundle has. Get the bundle again.")
    if tail[-42:-38] == b"PK\x06\x07":  # zip64, whose own end record counts
        count, length = struct.unpack_from("<QQ", tail, 32) if tail[:4] == b"PK\x06\x06" else (1 << 63, 0)
    else:
        count, length = struct.unpack_from("<HI", tail, 86)
    if count > MAX_MEMBERS or length > _MAX_DIRECTORY_BYTES:
        raise BadInput(f"The zip lists more than {MAX_MEMBERS} files, which is the limit for a bundle.")
    return size


def _check_members(members: list[zipfile.ZipInfo], size: int) -> None:
    for member in members:
        name = member.orig_filename
        if re.match(r"[/\\]|[A-Za-z]:", name) or ".." in re.split(r"[/\\]", name):
            raise BadInput(f"The zip has a path outside its root, {name[:80]!r}, so it is no bundle. Do not unpack it.")
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadInput(f"{name[:80]!r} in the zip is encrypted, or packed otherwise than by deflate.")
    expanded = sum(member.file_size for member in members)
    if expanded > MAX_EXPANDED_BYTES:
        raise BadInput(f"The zip expands to more than {MAX_EXPANDED_BYTES // MIB // 1024} GiB, which is the limit.")
    if too_compressed(expanded, size):
        raise BadInput(f"The zip expands to more than {MAX_RATIO} times its size, which is the limit.")
    names = [member.orig_filename for member in members]
    if len(set(names)) < len(names):
        raise BadInput("The zip has two files of one name, so it is no bundle.")
    for member in members:
        if member.filename in (ENVELOPE, HEAD, PROOFS) and member.file_size > MAX_DOCUMENT_BYTES:
            raise BadInput(
                f"{member.filename} expands to more than {MAX_DOCUMENT_BYTES // MIB} MiB, which is the limit."
            )
    if not {ENVELOPE, *SIGNED} & {name.rpartition("/")[2] for name in names}:
        raise BadInput("That zip is no bundle: it has none of a bundle's files. Nothing was checked.")
    for name in sorted({ENVELOPE, *SIGNED} ^ set(names)):
        problem = "holds a file that no signature covers" if name in names else "lacks a file"
        raise VerificationFailed(f"The bundle {problem}: {name[:80]!r}.")
