"""The execution that is replayed or backtested, as the new one draws on it."""

import operator
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from typing import Any

from onrecord.analysis.actions import Action, fields_of, same_action
from onrecord.analysis.fresh import Fresh
from onrecord.domain.content import Content
from onrecord.domain.executions import Step, WorkflowExecution
from onrecord.domain.values import as_text, canonical
from onrecord.workflows.left_out import AS_RECORDED
from onrecord.workflows.tape import Tape, key_of, question_in
from onrecord.workflows.turns import Turns

_LONGEST_S = 3600.0  # an execution that waited days for its retry did not run for that long


def environment_in(pieces: Iterable[Content]) -> dict[str, dict[str, Any]]:
    """Gives the variables at import and in the execution, and the files' fingerprints, as its last attempt had them."""
    found: dict[str, dict[str, Any]] = {"at_import": {}, "variables": {}, "from_dotenv": {}, "files": {}}
    for parts in (piece.value for piece in pieces if piece.slot == "environment" and not piece.erased):
        if "at_import" in parts:  # an attempt begins
            found = {part: {} for part in found}
        for part, values in parts.items():
            found[part] |= values
    return found


def seconds_of(execution: WorkflowExecution) -> float:
    ended = datetime.fromisoformat(execution.finished_at or execution.started_at)
    return min((ended - datetime.fromisoformat(execution.started_at)).total_seconds(), _LONGEST_S)


class Source:
    """Finds the recorded step that a call repeats. What is named in `live` does not come from the record."""

    def __init__(
        self,
        evidence: Sequence[Content] = (),
        seconds: float = 0.0,
        *,
        paced: bool = False,
        live: Collection[str] = (),
    ) -> None:
        self.tape, self.seconds, self.live = Tape.of(evidence), seconds, live
        self.turns = Turns([step for step in self.tape.steps if step.name not in live], paced=paced)
        self.ids: list[str] = []  # the random ones that the new execution has made
        self._clock = next((piece.value for piece in evidence if piece.slot == "start"), None)
        self._began = time.monotonic()

    @property
    def fresh(self) -> Fresh:
        if self._clock is None:
            return Fresh()
        seconds = max(self.seconds, time.monotonic() - self._began)
        return Fresh(self._clock["start"], self._clock["utc_offset_s"], seconds, list(dict.fromkeys(self.ids)))

    def start_clock(self) -> None:
        self._began = time.monotonic()

    def with_connections(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Gives a tool's arguments with each that was left out at import as it was recorded."""
        then: Any = next((step.request for step in self.tape.steps if step.name == name and step.kind == "tool"), {})
        return {key: then.get(key, value) if value == AS_RECORDED else value for key, value in arguments.items()}

    def take(self, call: Step) -> tuple[Step | None, dict[str, str]]:
        """Gives the recorded step, and the fresh ids that the call has in place of the recorded ones."""
        if step := self.tape.take(key_of(call)):
            return step, {}
        alike = [step for step in self.tape.left() if (step.kind, step.name) == (call.kind, call.name)]
        fresh, question = self.fresh, canonical(question_in(call)).decode()
        for step in alike:
            if (swaps := fresh.swaps(canonical(question_in(step)).decode(), question)) is not None:
                return self.tape.take(key_of(step)), swaps
        for step in alike if call.has_effect else ():
            if same_action(Action(step.name, step.request), Action(call.name, call.request), fresh):
                return replace(self._given(self.tape.take(key_of(step))), filled=None), {}
        step = self.tape.take(key_of(call), again=True)
        return step if step and (call.read_only or step.transient) else None, {}

    def _given(self, step: Step) -> Step:
        self.turns.note_given(step)
        return step

    def difference(self, call: Step) -> str | None:
        """Says where a call differs from the recorded one that was due. None if none was."""
        due = [step for step in self.tape.left() if step.kind == call.kind and not step.within]
        due = [step for step in due if step.name == call.name] or (due if call.kind == "model" else [])
        if not due:
            return None
        fresh, now = self.fresh, dict(fields_of(question_in(call)))

        def differing(step: Step) -> list[tuple[str, Any, Any]]:
            then = dict(fields_of(question_in(step)))
            pairs = ((path, then.get(path), now.get(path)) for path in dict.fromkeys([*then, *now]))
            return [pair for pair in pairs if not fresh.same(*pair[1:])]

        fields = min(map(differing, due), key=len)
        shown = [f"`{path}` was {_excerpt(old, new)}, and is now {_excerpt(new, old)}" for path, old, new in fields[:2]]
        more = f"; and {len(fields) - 2:,} more" if len(fields) > 2 else ""
        return "; ".join(shown) + more if fields else "Its layout differs"


def _excerpt(value: Any, other: Any) -> str:
    """Quotes a value around the first place at which it differs from the other."""
    if value is None:
        return "absent"
    text = as_text(value)
    shared = sum(1 for _ in takewhile(bool, map(operator.eq, text, as_text(other))))
    start = max(0, shared - 30)
    return f'"{"…" * (start > 0)}{text[start : start + 100]}{"…" * (len(text) > start + 100)}"'
