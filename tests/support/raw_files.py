"""Reads a folder as someone would who had only its files and a decompressor.

It knows SQLite's and Zstandard's file formats and nothing of onrecord's code, so it also finds what no query returns:
frames in free pages, in the unused part of a page, and in old pages of the log.
"""

import re
import sqlite3
import subprocess
import sys
import tempfile
from collections import ChainMap
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAGIC = b"\x28\xb5\x2f\xfd"
_CHECKSUM_FLAG = 0b100
_UNKNOWN_PREFIX = zstd.ZstdDict(bytes(32 << 20), is_raw=True).as_prefix


def all_bytes(folder):
    """Gives every file's bytes, and the plain bytes of every frame in them."""
    with tempfile.TemporaryDirectory() as copy:
        files = _copied(folder, copy)
        found = list(files.values())
        for path, data in files.items():
            if data.startswith(b"SQLite format 3\0"):
                log = files.get(path.with_name(f"{path.name}-wal"), b"")
                found += _frames_in_pages(data, log)
                found += _stored_pieces(path) if MAGIC in data or MAGIC in log else []
            elif not path.name.endswith("-wal"):
                found += [_inflate(data[match.start() :]) for match in re.finditer(re.escape(MAGIC), data)]
        return b"".join(found)


def raw_bytes(folder):
    """Gives every file's bytes as they are."""
    with tempfile.TemporaryDirectory() as copy:
        return b"".join(_copied(folder, copy).values())


def _copied(folder, copy):
    """Copies in another process, since closing a database's file here would drop this process's locks on it."""
    if Path(folder).exists():
        done = subprocess.run(["env", "LC_ALL=C", "cp", "-R", f"{folder}/.", copy], capture_output=True, text=True)
        assert all("No such file" in line for line in done.stderr.splitlines()), done.stderr  # one may go meanwhile
    return {path: path.read_bytes() for path in sorted(Path(copy).rglob("*")) if path.is_file()}


def _stored_pieces(path):
    """Decompresses each row of `contents` with the bytes that it refers to."""
    found = []
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as database:  # it may be torn by a writer
        rows = database.execute("SELECT owner, data, lookback FROM contents ORDER BY owner, position")
        for _, own in groupby(rows, lambda row: row[0]):
            found.append(plain := bytearray())
            for _, data, lookback in own:
                if data is not None and lookback is not None:
                    prefix = zstd.ZstdDict(plain[-lookback:].rjust(lookback), is_raw=True) if lookback else None
                    data = _inflate(data, prefix and prefix.as_prefix)
                plain += data or b""
    return found


def _frames_in_pages(file, log):
    size = int.from_bytes(file[16:18])
    pages = ChainMap({number: file[at : at + size] for number, at in enumerate(range(0, len(file), size), 1)})
    found = [plain for page in pages.values() for plain in _frames_in(page, pages)]
    pages, commit = pages.new_child(), []
    starts = range(32, len(log) - size, 24 + size)
    for at in starts:
        commit.append(page := log[at + 24 : at + 24 + size])
        pages[int.from_bytes(log[at : at + 4])] = page
        if any(log[at + 4 : at + 8]) or at == starts[-1]:
            found += [plain for page in commit for plain in _frames_in(page, pages)]
            commit = []
    return found


def _frames_in(page, pages):
    """Decompresses each frame that starts in a page. A long one goes on in overflow pages, after a page's number."""
    for start in (match.start() for match in re.finditer(re.escape(MAGIC), page)):
        yield _inflate(page[start:])
        for end in range(start + len(MAGIC), len(page) - 3):
            if (number := int.from_bytes(page[end : end + 4])) in pages:
                yield _inflate(page[start:end] + _overflow(number, pages))


def _overflow(number, pages):
    chain = {}
    while number in pages and number not in chain:
        chain[number] = pages[number][4:]
        number = int.from_bytes(pages[number][:4])
    return b"".join(chain.values())


def _inflate(frame, prefix=_UNKNOWN_PREFIX):
    """Gives what can be read of a frame. What it takes from an unknown prefix reads as NUL."""
    if len(frame) <= len(MAGIC):
        return b""
    frame = MAGIC + bytes([frame[4] & ~_CHECKSUM_FLAG]) + frame[5:]
    reader, plain = zstd.ZstdDecompressor(prefix), b""
    with suppress(zstd.ZstdError):
        for at in range(0, len(frame), 4096):
            plain += b"" if reader.eof else reader.decompress(frame[at : at + 4096])
    return plain
