"""Prefixed ids that sort by time, their short forms, and timestamps."""

import os
import time
from datetime import UTC, datetime

_TIME_DIGITS = 14  # microseconds, in hex
_RANDOM_DIGITS = 14
SHORT_DIGITS = 8


def new_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns() // 1000:0{_TIME_DIGITS}x}{os.urandom(_RANDOM_DIGITS // 2).hex()}"


def first_id_at(prefix: str, moment: str) -> str:
    """Gives what sorts before every id that was made at this timestamp or later."""
    microseconds = max(0, int(datetime.fromisoformat(moment).timestamp())) * 1_000_000
    return f"{prefix}_{min(microseconds, 16**_TIME_DIGITS - 1):0{_TIME_DIGITS}x}"


def short_id(record_id: str) -> str:
    """Shortens an id to its prefix and its random tail. The head would be alike for ids made together."""
    prefix, _, digits = record_id.partition("_")
    return f"{prefix}_{digits[-SHORT_DIGITS:]}"


def is_whole(record_id: str) -> bool:
    return len(record_id.partition("_")[2]) == _TIME_DIGITS + _RANDOM_DIGITS


def timestamp(moment: datetime | None = None) -> str:
    """Writes a moment, by default now, in UTC at a fixed width, so that text order is time order."""
    return (moment.astimezone(UTC) if moment else datetime.now(UTC)).isoformat(timespec="microseconds")[:-6] + "Z"
