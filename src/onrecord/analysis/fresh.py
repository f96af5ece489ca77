"""Tells what is new each time code runs, such as the time of day or a random id, from a real difference."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onrecord.domain.values import canonical

_READING = re.compile(
    r"(?<![\d:])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d{3,9})?)?(?!:?\d)"
    r"|(?<=\d{8})(?<!\d{9})[T_-]?(?P<compact>\d{6})(?:[._-]?(?:\d{6}|\d{3}(?<![_-]\d{3})))?(?!\d)"  # 20260301T233000
    r"|(?<![\d.])(?P<epoch>\d{10})(?:\d{3}|\d{6}|\d{9})?(?:\.\d+)?(?!\d)"
)
_HALF_DAY_S, _ZONE_STEP_S = 12 * 3600, 15 * 60
_SHORTEST_ID = 6  # code often keeps only the start of an id


@dataclass(frozen=True)
class Fresh:
    """One run's clock, which began at `start` and ran for `seconds`, and the random ids that the run made."""

    start: float = 0.0
    utc_offset_s: int = 0
    seconds: float = -3600.0  # without a clock, nothing is a reading of it
    ids: Sequence[str] = ()

    def same(self, then: Any, now: Any) -> bool:
        """Whether two JSON values differ in nothing but fresh values."""
        return self.swaps(canonical(then).decode(), canonical(now).decode()) is not None

    def swaps(self, then: str, now: str) -> dict[str, str] | None:
        """Gives each id of `then` with the fresh one that stands in its place, or None if they differ otherwise."""
        if then == now:
            return {}
        then, now = self.without_clock(then), self.without_clock(now)
        if len(then) != len(now):
            return None
        found, restored, done = {}, "", 0
        for start, end in self._ids_in(now):
            found[then[start:end]] = now[start:end]
            restored, done = restored + now[done:start] + then[start:end], end
        is_same = restored + now[done:] == then and all(re.fullmatch(r"[\w-]+", old) for old in found)
        return found if is_same else None

    def without_clock(self, text: str) -> str:
        return _READING.sub(self._masked, text)

    def _masked(self, found: re.Match[str]) -> str:
        if found["epoch"]:
            return "<now>" if -1 <= int(found["epoch"]) - self.start <= self.seconds + 2 else found[0]
        hour, minute, second = (
            re.findall("..", found["compact"]) if found["compact"] else found.group("hour", "minute", "second")
        )
        since_start = int(hour) * 3600 + int(minute) * 60 + int(second or 0) - self.start
        early = 1 if second else 60  # a reading is rounded down
        # The mask keeps the zone, so that 17:00 and 18:00 never read alike.
        other_zones = range(0, _HALF_DAY_S, _ZONE_STEP_S) if self.seconds < _ZONE_STEP_S / 2 else ()
        for offset in (0, self.utc_offset_s, *other_zones):
            if (since_start - offset + early) % _HALF_DAY_S <= self.seconds + early + 2:
                return f"<now{offset % _HALF_DAY_S}>"
        return found[0]

    def _ids_in(self, text: str) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        spellings = {one for made in self.ids for one in (made, made.replace("-", ""))}
        for spelling in spellings | {one.upper() for one in spellings}:
            rest = "".join(f"(?:{re.escape(char)}" for char in spelling[_SHORTEST_ID:])
            if len(spelling) >= _SHORTEST_ID and (head := spelling[:_SHORTEST_ID]) in text:
                pattern = re.escape(head) + rest + ")?" * (len(spelling) - _SHORTEST_ID)
                spans += (found.span() for found in re.finditer(pattern, text))
        longest = dict(sorted(spans))
        return sorted(longest.items())
