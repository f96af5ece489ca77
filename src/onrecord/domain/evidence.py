"""Checkpoints, exports, holds and erasures. No field of these names a subject: that is content."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Literal

from pydantic import Field

from onrecord.domain.content import Content
from onrecord.domain.errors import OnrecordError
from onrecord.domain.frozen import Frozen
from onrecord.domain.record import Record
from onrecord.domain.ways_out import WayOut

Places = dict[str, set[int]]  # positions of content, by the record that owns it
_PLACES_IN_A_PIECE = 1000


class VerificationFailed(OnrecordError):
    """The evidence is not what was recorded."""

    def __init__(self, problem: str, record_id: str | None = None, way_out: WayOut | None = None) -> None:
        super().__init__(f"{record_id}: {problem}" if record_id else problem, way_out)
        self.record_id = record_id

    def view(self) -> dict[str, object]:
        intact = isinstance(self, NotRecomputed)
        return {"verified": False, "problem": self.for_the_record(), "record_id": self.record_id, "intact": intact}


class NotRecomputed(VerificationFailed):
    """The evidence is intact, but this installation cannot tell whether the result follows from it."""


class TreeHead(Frozen):
    """The size and root of a tenant's log at one moment, which a checkpoint signs."""

    tenant: str
    size: int = Field(ge=0, lt=1 << 63)
    root: str = Field(pattern="^[0-9a-f]{64}$")
    at: str


class Checkpoint(Record):
    """Says that a tree head was signed and handed out."""

    prefix = "chk"

    size: int
    root: str
    key_id: str


class Export(Record):
    """Says that a bundle was made. Its content is the `places` disclosed, and any `subject` that it is about."""

    prefix = "xpt"

    target_id: str | None
    bundle_digest: str
    key_id: str
    records: int


class Hold(Record):
    """A legal hold keeps a subject from erasure. Its content is the `subject`, `reason` and `release_reason`."""

    prefix = "hold"

    released_at: str | None = None
    released_by: str | None = None

    @property
    def sealed(self) -> bool:
        return self.released_at is not None


class Erasure(Record):
    """An erasure leaves this tombstone. Its content is the `reason`, the `places` emptied, and a subject's `marks`."""

    prefix = "era"

    by: Literal["subject", "execution", "retention"]
    counts: dict[str, int]


class Retention(Record):
    """Sets a tenant's retention period, until a newer one does. Its content is the `reason`."""

    prefix = "ret"

    days: int | None


def places_as_content(places: Places, lookup: str | None = None) -> Iterator[Content]:
    """Packs places into pieces of content. With `lookup`, each piece can be found by the ids in it."""
    flat = ((owner, position) for owner in sorted(places) for position in sorted(places[owner]))
    while some := list(islice(flat, _PLACES_IN_A_PIECE)):
        value: dict[str, list[int]] = {}
        for owner, position in some:
            value.setdefault(owner, []).append(position)
        yield Content.of("places", value, [(lookup, owner) for owner in value] if lookup else [])


def add_places(places: Places, more: Mapping[str, Iterable[int]]) -> None:
    for owner, positions in more.items():
        places.setdefault(owner, set()).update(positions)


def overlap(places: Places, others: Mapping[str, Iterable[int]]) -> bool:
    return any(not places[owner].isdisjoint(positions) for owner, positions in others.items() if owner in places)
