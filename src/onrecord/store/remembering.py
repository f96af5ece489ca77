"""A store that reads each piece of sealed content once, for one short piece of work."""

from collections.abc import Iterable, Sequence

from onrecord.domain.content import Content
from onrecord.domain.record import Record
from onrecord.store.store import Store


class Remembering(Store):
    """It would not notice an erasure, so it is only for work during which an erasure is refused."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.database, store.tenant, store.actor)
        self._store, self.allow_code = store, store.allow_code
        self._by_owner: dict[str, list[Content]] = {}
        self._by_place: dict[tuple[str, int], Content] = {}
        self.get = store.get  # type: ignore[method-assign]  # with the versions and set-ups that it remembers

    def remember(self, sealed: Record) -> None:
        self._by_owner[sealed.id] = pieces = self._store.pieces(sealed.id)
        self._by_place |= {(sealed.id, position): piece for position, piece in enumerate(pieces)}

    def contents(self, owners: Iterable[str], slots: Sequence[str] = ()) -> dict[str, list[Content]]:
        if not self._by_owner.keys() >= set(owners := list(owners)):
            return self._store.contents(owners, slots)
        return {owner: [one for one in self._by_owner[owner] if not slots or one.slot in slots] for owner in owners}

    def at(self, places: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Content]:
        self._by_place |= self._store.at((wanted := set(places)) - self._by_place.keys())
        return {place: self._by_place[place] for place in wanted if place in self._by_place}
