"""Hands recorded results back in the order in which they first came, so that a race has the same winner."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from onrecord.domain.executions import Step

_LONGEST_GAP_S = 0.03  # enough for the code to act on one result before the next comes
_PATIENCE_S = 0.25  # for a step that came earlier, and that the code has not asked for


class Turns:
    """With `paced`, each tool's result also takes as long as it did, which a time-out in the code may depend on."""

    def __init__(self, steps: Sequence[Step], *, paced: bool = False) -> None:
        self._steps = [step for step in steps if not step.within and step.cause != "interrupted"]
        self._positions = {id(step): position for position, step in enumerate(self._steps)}
        self._paced, self._asked_at = paced, dict[int, float]()
        self._given = [asyncio.Event() for _ in self._steps]
        self._last_given_at = 0.0

    def note_asked(self, step: Step) -> None:
        self._asked_at.setdefault(id(step), time.monotonic())

    async def wait_for_turn(self, step: Step) -> None:
        self.note_asked(step)
        if (position := self._positions.get(id(step))) is None or self._given[position].is_set():
            return
        deadline = time.monotonic() + _PATIENCE_S
        for earlier, given in zip(self._steps[:position], self._given, strict=False):
            if not given.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(given.wait(), deadline - time.monotonic())
                if id(earlier) not in self._asked_at:
                    given.set()
                await given.wait()
        gap = min(_end_of(step) - _end_of(self._steps[position - 1]), _LONGEST_GAP_S) if position else 0
        own = (step.latency_ms or 0) / 1000 if self._paced and step.kind == "tool" else 0
        await asyncio.sleep(max(self._last_given_at + gap, self._asked_at[id(step)] + own) - time.monotonic())
        self.note_given(step)

    def note_given(self, step: Step) -> None:
        if (position := self._positions.get(id(step))) is not None:
            self._last_given_at = time.monotonic()
            self._given[position].set()


def _end_of(step: Step) -> float:
    return datetime.fromisoformat(step.started_at).timestamp() + (step.latency_ms or 0) / 1000
