"""Compresses content on its way into the database, and gives the plain bytes back.

A piece is stored plain, or as one Zstandard frame. An execution's frames may refer to the `lookback` plain bytes that
come before them in the same execution, so a history that each request repeats is stored once. No other record's do: an
execution is erased whole, while a dataset's rows belong to different subjects and are erased one by one.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple, Self

from onrecord.domain.content import Content
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.limits import MIB
from onrecord.domain.record import Record

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_LOOKBACK = 32 * MIB  # part of the format: a reader keeps this much
_WORTHWHILE = 4096  # less content than this saves too little to pay for handing over the interpreter's lock
_SMALLEST_FRAME = 128
_NEAR = 32 * 1024  # how far back even a small piece looks
_REMEMBERED_BYTES = 64 * MIB
_CHAINED = f"{WorkflowExecution.prefix}_"
_LISTED_SLOT = "summary"  # lists read it without the steps, so it stands alone

StoredRow = Sequence[Any]  # owner, position, slot, commitment, salt, data and lookback


class Piece(NamedTuple):
    owner: str
    position: int
    content: Content


class Damaged(Exception):
    """A stored piece cannot be decompressed."""


class _History:
    """The end of a record's plain content."""

    def __init__(self) -> None:
        self._pieces: deque[bytes] = deque()
        self.size = self.largest = 0

    def add(self, data: bytes | None) -> None:
        """Appends a piece. Nothing before an erased one can be referred to."""
        if data is None:
            self._pieces.clear()
            self.size = 0
        else:
            self._pieces.append(data)
            self.size, self.largest = self.size + len(data), max(self.largest, len(data))

    def trim(self, keep: int) -> None:
        while self._pieces and self.size - len(self._pieces[0]) >= keep:
            self.size -= len(self._pieces.popleft())

    def prefix(self, length: int) -> tuple[zstd.ZstdDict, int] | None:
        """Gives the last `length` bytes in the form that Zstandard takes."""
        if not length:
            return None
        parts, lacking = deque[bytes](), length
        for data in reversed(self._pieces):
            if lacking <= 0:
                break
            parts.appendleft(data[-lacking:])
            lacking -= len(data)
        if lacking > 0 or length < 0:
            raise Damaged
        return zstd.ZstdDict(b"".join(parts), is_raw=True).as_prefix


def _lookback_for(size: int) -> int:
    """Says how far back a piece looks: past its like, and past what came between the two."""
    return min(_NEAR + 4 * size, MAX_LOOKBACK)


# The histories of the executions that this process is recording, by id and `content_digest`. That digest commits to
# every earlier piece, so a history is never applied to other content. Losing one costs space, and nothing else.
_histories: dict[tuple[str, str], _History] = {}


class Compressor:
    """Compresses the pieces that one write adds to a record."""

    def __init__(self, history: _History | None) -> None:
        self._history = history

    @classmethod
    def continuing(cls, record: Record) -> Self:
        if not record.id.startswith(_CHAINED):
            return cls(None)
        return cls(_histories.pop((record.id, record.content_digest), None) or _History())

    def stored(self, piece: Content) -> tuple[bytes | None, int | None]:
        """Gives the piece's `data` and `lookback` columns."""
        data, history = piece.data, self._history
        before = history.size if history else 0
        columns: tuple[bytes | None, int | None] = data, None
        if data is not None and len(data) >= _SMALLEST_FRAME and before + len(data) >= _WORTHWHILE:
            alone = piece.slot == _LISTED_SLOT or before < _SMALLEST_FRAME
            lookback = 0 if alone else min(before, _lookback_for(len(data)))
            frame = _compress(data, history.prefix(lookback) if history else None, lookback)
            if len(frame) < len(data):
                columns = frame, lookback
        if history:
            history.add(data)
            history.trim(_lookback_for(history.largest))
        return columns

    def remember(self, record: Record) -> None:
        """Keeps the history for the next write to this record, which is given as it is now stored."""
        if self._history is None or record.sealed:
            return
        _histories[record.id, record.content_digest] = self._history
        if record.revision == 1 or self._history.size > MIB:
            _forget_oldest()


def _forget_oldest() -> None:
    """Drops the histories that were used longest ago, since an execution may be abandoned or end elsewhere."""
    room = _REMEMBERED_BYTES
    for key, history in reversed(_histories.copy().items()):
        room -= max(history.size, _NEAR)
        if room < 0:
            _histories.pop(key, None)


def _compress(data: bytes, prefix: tuple[zstd.ZstdDict, int] | None, lookback: int) -> bytes:
    setting = zstd.CompressionParameter
    options: dict[int, int] = {setting.checksum_flag: 1}
    if lookback + len(data) > MIB:  # the usual window and tables would not reach that far back
        window = min((lookback + len(data)).bit_length(), (2 * MAX_LOOKBACK).bit_length())
        options |= {setting.window_log: window, setting.enable_long_distance_matching: 1}
    return zstd.compress(data, options=options, zstd_dict=prefix)


def _plain(row: StoredRow, history: _History) -> bytes | None:
    data: bytes | None = row[5]
    lookback: int | None = row[6]
    if data is None or lookback is None:
        return data
    try:
        reader = zstd.ZstdDecompressor(history.prefix(lookback))
        plain = reader.decompress(data)
    except (zstd.ZstdError, ValueError, TypeError):
        raise Damaged from None
    if not reader.eof or reader.unused_data:
        raise Damaged
    return plain


def decompressed(
    rows: Iterable[StoredRow],
    rows_of: Callable[[str], Iterable[StoredRow]],
    damaged: Callable[[StoredRow], Content],
) -> Iterator[Piece]:
    """Turns rows, in order of owner and position, into plain pieces.

    Where a row refers to one that was left out, `rows_of` is asked for all of that owner's. `damaged` raises, or gives
    what stands in for a piece that cannot be decompressed.
    """
    for owner, own in groupby(rows, lambda row: row[0]):
        history, whole = _History(), None
        for count, row in enumerate(own):
            position, lookback = row[1], row[6]
            if lookback and position != count:
                whole = whole or _in_order(rows_of(owner), damaged)
                yield from islice((piece for piece in whole if piece.position == position), 1)
            else:
                yield _next(row, history, damaged)


def _in_order(rows: Iterable[StoredRow], damaged: Callable[[StoredRow], Content]) -> Iterator[Piece]:
    history = _History()
    return (_next(row, history, damaged) for row in rows)


def _next(row: StoredRow, history: _History, damaged: Callable[[StoredRow], Content]) -> Piece:
    owner, position, slot, commitment, salt, *_ = row
    try:
        content = Content(slot, commitment, salt, _plain(row, history))
    except Damaged:
        content = damaged(row)
    if owner.startswith(_CHAINED):
        history.add(content.data)
        history.trim(MAX_LOOKBACK)
    return Piece(owner, position, content)
