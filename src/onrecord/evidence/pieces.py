"""Checks a record's content against the record. A workspace and a bundle are held to the same rules."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, Generic, TypeVar

from sqlalchemy import LargeBinary, case, cast, func, literal, select

from onrecord.domain.content import Content, commit_to, extend_chain
from onrecord.domain.evidence import VerificationFailed
from onrecord.domain.record import Record
from onrecord.store.compression import Piece, decompressed
from onrecord.store.pinned import Pinned
from onrecord.store.tables import contents

T = TypeVar("T")


class Groups(Generic[T]):
    """Hands out a sorted stream key by key. The keys must be asked for in the same order."""

    def __init__(self, items: Iterable[T], key: Callable[[T], Any]) -> None:
        self._groups = groupby(items, key)
        self._next = next(self._groups, None)

    def of(self, key: Any) -> Iterator[T]:
        while self._next and self._next[0] < key:
            self._next = next(self._groups, None)
        return self._next[1] if self._next and self._next[0] == key else iter(())


def stored_pieces(store: Pinned, owners: list[str]) -> Groups[Piece]:
    """Reads these records' pieces, a few at a time since one may be large. A damaged one opens no commitment."""
    return Groups(pieces_as_stored(store, owner=owners), lambda piece: piece.owner)


def pieces_as_stored(store: Pinned, **equal: Any) -> Iterator[Piece]:
    """Reads pieces without trusting that the database holds what its types promise."""
    # A piece that is marked as compressed and has no data reads as an empty frame, which is a damaged one.
    data = func.coalesce(contents.c.data, case((contents.c.lookback.is_not(None), literal(b"", LargeBinary))))
    binary = (cast(column, LargeBinary) for column in (contents.c.commitment, contents.c.salt, data))
    query = select(*contents.c["owner", "position", "slot"], *binary, contents.c.lookback)
    query = query.order_by(store.bytewise(contents.c.owner), contents.c.position)
    return decompressed(
        store.stream(query.where(*store.where(contents, **equal)), at_once=32),
        lambda owner: store.rows(query.where(*store.where(contents, owner=owner))),
        lambda row: Content(row[2], row[3], None, b""),
    )


def checked(record: Record, pieces: Iterable[tuple[int, Content]]) -> Iterator[tuple[int, Content]]:
    """Passes each piece on if it opens its commitment, and raises at the end unless together they are the record's."""
    head, count = b"", 0
    for position, piece in pieces:
        if position != count:
            raise VerificationFailed(f"Piece {count} of its content is missing or out of place.", record.id)
        if piece.data is not None or piece.salt is not None:
            # With a salt of any length, bytes could move between the salt and the data.
            whole = piece.data is not None and piece.salt is not None and len(piece.salt) == 32
            if not whole or commit_to(piece.salt or b"", piece.data or b"") != piece.commitment:
                raise VerificationFailed(f"{named(position, piece)} was changed.", record.id)
        if len(piece.commitment) != 32 or not isinstance(piece.slot, str):
            raise VerificationFailed(f"{named(position, piece)} was changed.", record.id)
        head, count = extend_chain(head, piece.slot, piece.commitment), count + 1
        yield position, piece
    if count != record.content_count:
        raise VerificationFailed(f"It has {count} pieces of content, and had {record.content_count}.", record.id)
    if head.hex() != record.content_digest:
        raise VerificationFailed("Its content was replaced or reordered.", record.id)


def named(position: int, piece: Content) -> str:
    return f"Piece {position} of its content ({str(piece.slot)[:40]})"
