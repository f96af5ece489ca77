"""What a reader tells the user without refusing the file."""

from collections import Counter

_SHOWN = 5


class Notes:
    """Each remark once, with the first few places that it applies to."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}
        self._counts: Counter[str] = Counter()

    def add(self, remark: str, place: str | None = None) -> None:
        places = self._places.setdefault(remark, [])
        if place is not None:
            self._counts[remark] += 1
            if len(places) < _SHOWN:
                places.append(place)

    def sentences(self) -> list[str]:
        return [f"{remark}{self._where(remark)}." for remark in self._places]

    def _where(self, remark: str) -> str:
        places = self._places[remark]
        more = self._counts[remark] - len(places)
        return (f": {', '.join(places)}" if places else "") + (f" and {more:,} more" if more else "")
