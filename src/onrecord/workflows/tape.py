"""Recorded steps and state, handed back to the code that asks for them again."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from typing import Any

from onrecord.analysis.replays import asked
from onrecord.domain.executions import Step


def idempotency_key(step: Step) -> Any:
    has_effect = step.kind == "tool" and not step.read_only and isinstance(step.request, dict)
    return step.request.get("idempotency_key") if has_effect else None


def key_of(step: Step) -> Hashable:
    """With an idempotency key, a call is the same call whatever else it says."""
    return (step.name, repr(key)) if (key := idempotency_key(step)) else asked(step)


class Tape:
    """Matches by what was asked, not by position, since parallel calls come in any order."""

    def __init__(self, steps: Iterable[Step] = (), seen: Iterable[tuple[str, dict[str, Any]]] = ()) -> None:
        self._waiting: dict[Hashable, deque[Any]] = defaultdict(deque)
        self._last: dict[Hashable, Any] = {}
        for step in steps:
            if not step.transient:
                self._waiting[key_of(step)].append(step)
        for kind, value in seen:
            self._waiting[kind, value["name"]].append(value)

    def take(self, key: Hashable, *, again: bool = False) -> Any:
        """With `again`, asking more often than the record did gives its last answer once more."""
        if waiting := self._waiting.get(key):
            self._last[key] = waiting.popleft()
            return self._last[key]
        return self._last.get(key) if again else None

    def effects_left(self) -> list[Step]:
        left = [step for waiting in self._waiting.values() for step in waiting if isinstance(step, Step)]
        return [step for step in left if step.kind == "tool" and not step.read_only and not step.within]
