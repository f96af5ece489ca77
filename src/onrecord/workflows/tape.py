"""Recorded steps and state, handed back to the code that asks for them again."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from onrecord.domain.content import Content
from onrecord.domain.executions import Step
from onrecord.domain.values import canonical, decode
from onrecord.providers.answers import same_answer
from onrecord.providers.wire import MALFORMED

_ISSUED = ("id", "call_id", "tool_call_id", "tool_use_id", "previous_response_id", "signature", "encrypted_content")


def question_in(step: Step) -> Any:
    """Gives what a step asked for. A replay may name the model by its version, which is the same question."""
    if step.kind == "model":
        with suppress(*MALFORMED):
            return _without_ids(decode(step.request) | {"model": step.name})
    return step.request


def _without_ids(value: Any) -> Any:
    """Blanks the ids that a provider issued and an agent sends back, which are new each time."""
    if isinstance(value, dict):
        issued = _ISSUED if value.keys() & {"type", "role", "model"} else ()
        own = value.get("type") == "tool_use"  # its `input` is the model's own arguments
        return {
            key: "" if key in issued and isinstance(item, str) else item if own else _without_ids(item)
            for key, item in value.items()
        }
    return [_without_ids(item) for item in value] if isinstance(value, list) else value


def asked(step: Step) -> bytes:
    if step.kind == "model" and isinstance(step.request, str):
        return _asked_of_a_model(step.name, step.request)
    return canonical([step.kind, step.name, step.request])


@lru_cache(maxsize=4)  # a replay's request is as a rule its source's, byte for byte
def _asked_of_a_model(name: str, request: str) -> bytes:
    return canonical(["model", name, question_in(Step("model", name, "", request))])


def idempotency_key(step: Step) -> Any:
    return step.request.get("idempotency_key") if step.has_effect and isinstance(step.request, dict) else None


def key_of(step: Step) -> Hashable:
    """Gives what a call is known by. With an idempotency key, it is the same call whatever else it says."""
    return (step.name, repr(key)) if (key := idempotency_key(step)) else asked(step)


def standing(steps: Sequence[Step]) -> list[Step]:
    """Gives the steps whose outcome the workflow went on with: not a failure that a later try replaced."""
    if not any(step.cause for step in steps):
        return list(steps)
    kept, tried_later, superseded = [], set[Hashable](), set[Hashable]()
    for step in reversed(steps):
        key = key_of(step)
        if not (step.transient and key in tried_later) and not (step.cause and key in superseded):
            kept.append(step)
        tried_later.add(key)
        superseded.update([key] if step.supersedes else [])
    return kept[::-1]


def first_difference(a: Sequence[Step], b: Sequence[Step]) -> int | None:
    """Gives the position in b. Order alone is no difference, since parallel steps end in any order."""
    unmatched: dict[bytes, list[Step]] = defaultdict(list)
    for step in (step for step in standing(a) if step.decisive):
        unmatched[asked(step)].append(step)
    counted = set(map(id, standing(b)))
    for index, step in enumerate(b):
        if step.decisive and id(step) in counted:
            alike = unmatched[asked(step)]
            if (twin := next((one for one in alike if _same_outcome(one, step)), None)) is None:
                return index
            alike.remove(twin)
    return len(b) if any(unmatched.values()) else None


def _same_outcome(a: Step, b: Step) -> bool:
    return (
        same_answer(a, b) if a.kind == "model" else canonical([a.response, a.cause]) == canonical([b.response, b.cause])
    )


class Tape:
    """Matches by what was asked, not by position, since parallel calls come in any order."""

    def __init__(self, steps: Iterable[Step] = (), seen: Iterable[tuple[str, dict[str, Any]]] = ()) -> None:
        self.steps = list(steps)
        self._waiting: dict[Hashable, deque[Any]] = defaultdict(deque)
        self._last: dict[Hashable, Any] = {}
        for step in self.steps:
            self._waiting[key_of(step)].append(step)
        for kind, value in seen:
            waiting = self._waiting[kind, value["name"]]
            while value.get("supersedes") and waiting and waiting[-1].get("raised"):
                waiting.pop()
            waiting.append(value)

    @classmethod
    def of(cls, pieces: Iterable[Content]) -> "Tape":
        kept = [piece for piece in pieces if not piece.erased]
        steps = standing([Step(**piece.value) for piece in kept if piece.slot == "step"])
        return cls(steps, [(piece.slot, piece.value) for piece in kept if piece.slot in ("state", "artifact")])

    def take(self, key: Hashable, *, again: bool = False) -> Any:
        """With `again`, asking more often than the record did gives its last answer once more."""
        if waiting := self._waiting.get(key):
            self._last[key] = waiting.popleft()
            return self._last[key]
        return self._last.get(key) if again else None

    def left(self) -> list[Step]:
        """Gives the steps that nothing has asked for yet, in their order."""
        waiting = {id(step) for some in self._waiting.values() for step in some}
        return [step for step in self.steps if id(step) in waiting]

    def effects_left(self) -> list[Step]:
        return [step for step in self.left() if step.has_effect and not step.within]
