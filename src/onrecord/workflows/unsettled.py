"""On a retry: whether a side effect that is asked for now may already have happened."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from onrecord.domain.executions import Step
from onrecord.domain.values import encode
from onrecord.workflows.journal import Journal
from onrecord.workflows.tape import Tape, idempotency_key, key_of

Assumption = Literal["done", "not-done", "failed", "stuck"]


class InDoubt(Exception):
    """Only a person can say whether a side effect has happened."""


def brief(request: Any) -> str:
    return encode(request).decode()[:300]


def without_result(intents: Iterable[Step], steps: Iterable[Step]) -> list[Step]:
    """Gives the side effects that were about to run, and that none of the steps ends."""
    ended = {step.started_at for step in steps if step.kind == "tool"}
    return [one for one in intents if one.started_at not in ended]


class Unsettled:
    def __init__(self, journal: Journal, earlier: Tape, raised: list[Step], assume: Assumption | None) -> None:
        """`raised` are the calls that failed at the end of the last attempt, perhaps after they had their effect."""
        self.journal, self.earlier, self.assume = journal, earlier, None if assume == "failed" else assume
        intents = (Step(**piece.value) for piece in journal.stored if piece.slot == "intent")
        self.unknown = without_result(intents, (step for step in journal.steps if step not in raised))

    def settle(self, call: Step, stand_in: Step) -> Step | None:
        """Gives the step that stands for a call that no finished one matches, or None if it is to be run."""
        same = [step for step in self.unknown if key_of(step) == key_of(call)]
        if same and idempotency_key(call):
            return self._run_again(same[0])
        # The code may have worded an earlier call anew, so any that is left over could be this one.
        doubtful = same or [step for step in (*self.unknown, *self.earlier.effects_left()) if step.name != call.within]
        if not doubtful:
            return None
        earlier = next((step for step in doubtful if step.name == call.name), doubtful[0])
        if self.assume is None:
            what = "was started, and its outcome is unknown" if earlier in self.unknown else "has run"
            now = "" if same else f", and the workflow now calls {call.name} with {brief(call.request)}"
            raise InDoubt(
                f"{earlier.name} with {brief(earlier.request)} {what}{now}. Find out whether that has been done, "
                "then retry, and say whether to assume it `done` or `not-done`, and how you know."
            )
        if earlier not in self.unknown:
            self.earlier.take(key_of(earlier))
        elif self.assume == "not-done":
            return self._run_again(earlier)
        else:
            self.unknown.remove(earlier)
            result = stand_in if earlier.name == call.name else earlier
            assumed = replace(earlier, source="assumed", response=result.response, types=result.types)
            earlier = self.journal.step(assumed)
        return earlier if self.assume == "done" and earlier.name == call.name else None

    def _run_again(self, earlier: Step) -> Step | None:
        self.unknown.remove(earlier)
        self.journal.step(replace(earlier, cause="interrupted", error="It was interrupted, and is run again."))
        return None
