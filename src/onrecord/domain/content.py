"""Content is all that may be personal. Records refer to it by salted commitment, so that it can be erased."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from onrecord.domain.frozen import Frozen
from onrecord.domain.values import decode, encode


def commit_to(salt: bytes, data: bytes) -> bytes:
    return hashlib.sha256(salt + data).digest()


def extend_chain(head: bytes, slot: str, commitment: bytes) -> bytes:
    """Gives a record's `content_digest` after one more piece. The chain starts empty."""
    return hashlib.sha256(head + commitment + slot.encode()).digest()


@dataclass(frozen=True, slots=True)
class Content:
    """One piece of a record's content. After erasure only `slot` and `commitment` are left."""

    slot: str
    commitment: bytes
    salt: bytes | None
    data: bytes | None
    lookups: tuple[tuple[str, str], ...] = ()  # (name, value) pairs that find this piece until it is erased

    @classmethod
    def of(cls, slot: str, value: Any, lookups: Iterable[tuple[str, str]] = ()) -> Self:
        return cls.of_bytes(slot, encode(value), lookups)

    @classmethod
    def of_bytes(cls, slot: str, data: bytes, lookups: Iterable[tuple[str, str]] = ()) -> Self:
        salt = os.urandom(32)
        return cls(slot, commit_to(salt, data), salt, data, tuple(dict.fromkeys(lookups)))

    @property
    def erased(self) -> bool:
        return self.data is None

    @property
    def value(self) -> Any:
        return None if self.data is None else decode(self.data)


class ContentRef(Frozen):
    """A piece of some record's content, such as a dataset's row."""

    owner: str
    position: int
    commitment: str
