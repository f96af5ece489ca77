"""Sets a run of frozen code beside its source, to tell whether the code did as it had done."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from onrecord.analysis.actions import ActionChanges, compare_actions
from onrecord.analysis.fresh import Fresh
from onrecord.domain.content import Content
from onrecord.domain.executions import Step, WorkflowExecution
from onrecord.domain.thinking import as_compared
from onrecord.domain.values import as_text
from onrecord.executions.actions import actions_of
from onrecord.executions.recorded import steps_in
from onrecord.providers.answers import same_answer
from onrecord.store.store import Store
from onrecord.workflows.adapters import Conditions
from onrecord.workflows.journal import Journal, Result, Summary
from onrecord.workflows.tape import asked, standing

SLOTS = ("summary", "step", "conditions")  # the content that a Side is read from


@dataclass(frozen=True)
class Side:
    """What one execution came to."""

    cause: str | None
    summary: Summary
    steps: list[Step]
    conditions: Conditions | None = None  # of a run of frozen code

    @classmethod
    def of(cls, store: Store, execution: WorkflowExecution) -> Self:
        return cls.among(execution.cause, store.pieces(execution.id, *SLOTS))

    @classmethod
    def among(cls, cause: str | None, pieces: Sequence[Content]) -> Self:
        last = {piece.slot: piece for piece in pieces}
        summary, conditions = (last[slot].value if slot in last else None for slot in ("summary", "conditions"))
        return cls(cause, Summary.read(summary), steps_in(pieces), conditions)

    @classmethod
    def unsealed(cls, journal: Journal, result: Result, conditions: Conditions) -> Self:
        summary = replace(journal.summary, output=result.output, error=result.error, decision=result.decision)
        return cls(result.cause, summary, journal.steps, conditions)

    @property
    def fresh(self) -> Fresh:
        return Fresh(**self.conditions["fresh"]) if self.conditions else Fresh()

    @property
    def calls_made(self) -> int:
        """How many requests it sent to a model, not counting repeated tries."""
        return sum(step.kind == "model" and step.source == "live" for step in self.steps)

    @property
    def model_calls(self) -> list[Step]:
        """The model calls whose answers the execution's own code was given."""
        return [step for step in standing(self.steps) if step.kind == "model" and step.decisive]


def is_whole(pieces: Sequence[Content]) -> bool:
    """Whether none of these is erased, or withheld from a bundle."""
    return bool(pieces) and not any(piece.erased for piece in pieces)


def changed_decision(then: Side, now: Side) -> bool | None:
    """Gives None if the source has no decision."""
    old, new = (as_compared(side.summary.decision) for side in (then, now))
    return None if old is None else not now.fresh.same(old, new)


def changed_actions(then: Side, now: Side) -> ActionChanges | None:
    """Gives None if neither has an action."""
    old, new = actions_of([then.steps, now.steps], has_decision=then.summary.decision is not None)
    return compare_actions(old, new, now.fresh) if old or new else None


def answered_differently(then: Side, now: Side) -> bool:
    """Whether a model gave a request another answer than the source got."""
    unmatched: dict[bytes, list[Step]] = defaultdict(list)
    for step in then.model_calls:
        unmatched[asked(step)].append(step)
    for step in now.model_calls:
        alike = unmatched[asked(step)]
        # Equal requests are paired in any order, since parallel calls end in any.
        if twin := next((one for one in alike if same_answer(one, step)), None):
            alike.remove(twin)
        elif alike:
            return True
    return False


def departure(then: Side, now: Side, *, is_scored: bool) -> str | None:
    """Says what code that got the source's answers did otherwise, or gives None if nothing that counts differs."""
    if skipped := Counter(step.name for step in then.model_calls) - Counter(step.name for step in now.model_calls):
        return f"The code left out a request to {next(iter(skipped))} that the source sent."
    if changed_decision(then, now):
        old, new = (as_text(side.summary.decision)[:200] or "nothing" for side in (then, now))
        return f"Given the same answers, the code decided {new} where it had decided {old}."
    if (actions := changed_actions(then, now)) and actions.material:
        return f"Given the same answers, the code called {'; '.join(actions.lines)}."
    counts = is_scored or then.summary.decision is None
    if counts and not now.fresh.same(_scored_part(then.summary), _scored_part(now.summary)):
        return "Given the same answers, the code gave another output."
    return None


def _scored_part(summary: Summary) -> Any:
    output = as_compared(summary.output)
    is_split = isinstance(output, dict) and "answer" in output
    return [output["answer"], output.get("context")] if is_split else [output, summary.error is None]
