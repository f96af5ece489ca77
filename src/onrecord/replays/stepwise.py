"""Sets the answers of a stepwise replay beside its source's. Its steps have the positions that the source's have."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from onrecord.analysis.actions import Action, compare_actions, without_search_text
from onrecord.analysis.fresh import Fresh
from onrecord.analysis.wording import counted, listed
from onrecord.domain.executions import Step, WorkflowExecution
from onrecord.domain.replays import StepChange, StepOutcome
from onrecord.domain.thinking import as_compared
from onrecord.executions.departures import Side
from onrecord.executions.recorded_requests import is_embedding, requests_in
from onrecord.providers.answers import calls_in, differs_beside_text, same_answer
from onrecord.readers.traces import gaps
from onrecord.readers.traces.attributes import parsed
from onrecord.replays.last_answer import LastAnswer, label_of

STEPWISE = "This replay is stepwise: each recorded request was sent again as it was, and none of the code ran."
RAN_NO_CODE = "A stepwise replay made it, and no code ran."
_BEYOND_TEXT = "It differs beside its text: in further choices, probabilities or citations, or in being cut off."
_WORDS_IN_A_LABEL = 3
_STEPS_NAMED = 10


@dataclass(frozen=True)
class Compared:
    """One request's two answers."""

    place: int
    change: StepChange
    detail: str | None
    is_beyond_text: bool = False  # it changed in a part that only the code reads


class Stepwise:
    """A source as a stepwise replay sees it. It must have a request to send."""

    def __init__(self, execution: WorkflowExecution, source: Side) -> None:
        self.execution, self.source = execution, source
        self.requests = requests_in(source.steps)
        self.last = LastAnswer.of(source.summary, self.requests, may_decide=execution.trace_id is None)
        self._reads = {step.name.rpartition(".")[2] for step in source.steps if step.read_only}
        self._reads |= {step.name for step in source.steps if step.kind == "retrieval"}

    @property
    def then(self) -> Side:
        return replace(self.source, summary=self.last.summary)

    def choices_in(self, steps: list[Step]) -> list[Action]:
        """Gives all that the model chose, each under the number of its step."""
        return [
            replace(choice, name=f"{choice.name} in step {place + 1}")
            for place in self.requests
            for choice in self._choices(place, steps[place])
        ]

    def _choices(self, place: int, step: Step) -> list[Action]:
        """Gives the tools that an answer calls, or else the label or the JSON that it is, which code may act on."""
        is_judged = place == self.last.place and self.last.is_judged
        calls_then = calls_in(self.requests[place])
        if is_judged and calls_then and (self.last.decision_at or "").startswith("["):
            return []  # the call is the form of the answer, and holds the decision
        if calls_then is not None and (calls := calls_in(step)):
            asked = (Action(call["name"], call["arguments"]) for call in calls)
            return [without_search_text(one, only_reads=one.name in self._reads) for one in asked]
        if is_judged:
            return []
        if step.cause:
            return [Action("answer", f"none ({step.cause})")]
        if isinstance(value := parsed(as_compared(step.text)), dict | list):
            return [Action("answer", value)]
        return [Action("answer", label_of(value))] if len((value or "").split()) <= _WORDS_IN_A_LABEL else []

    def compared(self, now: Side) -> list[Compared]:
        return [self._compare(place, then, now.steps[place]) for place, then in self.requests.items()]

    def _compare(self, place: int, then: Step, now: Step) -> Compared:
        if same_answer(then, now):
            return Compared(place, "same", None)
        old, new = self._choices(place, then), self._choices(place, now)
        changes, has_calls = compare_actions(old, new, Fresh()), calls_in(then) or calls_in(now)
        if changes.material:
            return Compared(place, "other_choice", f"It called {'; '.join(changes.lines)}." if has_calls else None)
        is_same_choice = bool(old) and (bool(has_calls) or isinstance(old[0].arguments, str))
        is_same_text = parsed(as_compared(then.text)) == parsed(as_compared(now.text)) and then.cause == now.cause
        # Citations move with any new prose, so without a decision that prose is left to be judged by its scores.
        if (is_same_choice or is_same_text or self.last.source.decision is not None) and differs_beside_text(then, now):
            return Compared(place, "other_answer", _BEYOND_TEXT, is_beyond_text=True)
        return Compared(place, "other_wording" if is_same_choice or is_same_text else "other_answer", None)

    def changes_in(self, now: Side) -> dict[str, Any]:
        """Says what changed, under the names of a Replay's fields."""
        then, compared = self.last.summary, self.compared(now)
        has_choices = self.choices_in(self.source.steps) or self.choices_in(now.steps)
        return {
            "output_changed": not then.same_output(now.summary),
            "decision_changed": None if then.decision is None else then.decision != now.summary.decision,
            "actions_changed": any(one.change == "other_choice" for one in compared) if has_choices else None,
            "step_outcomes": [
                StepOutcome(step=one.place + 1, change=one.change, is_last=one.place == self.last.place)
                for one in compared
            ],
            "untested_calls": len(self._unjudged(compared)) + (gaps.NO_ROOT in self.execution.lacking),
        }

    def _unjudged(self, compared: list[Compared]) -> list[Compared]:
        """Gives the answers that changed where only the code could say whether that matters."""

        def is_open(one: Compared) -> bool:
            if one.place == self.last.place and not one.is_beyond_text:
                return not self.last.is_judged and one.change in ("other_answer", "other_wording")
            return one.change == "other_answer"

        return list(filter(is_open, compared))

    def explained(self, now: Side) -> Iterator[str]:
        compared = self.compared(now)
        if all(one.change == "same" for one in compared):
            yield f"Each of its {len(compared):,} steps answered the same." if compared[1:] else "It answered the same."
        sayings = {
            "other_choice": "chose otherwise",
            "other_wording": "made the same choice in other words",
            "other_answer": "answered otherwise",
        }
        for change, saying in sayings.items():
            if found := [one for one in compared if one.change == change]:
                yield f"{_named(found)} {saying}."
                yield from [found[0].detail] if len(found) == 1 and found[0].detail else []
        if unjudged := self._unjudged(compared):
            yield f"What the code would make of the new answer in {_named(unjudged).lower()} is not known."

    def not_compared(self) -> Iterator[str]:
        if self.last.lacks_decision:
            yield "decision: Code made it, and no code ran."
        if self.last.reading is None and self.source.summary.output is not None:
            yield "output: Code made it from the last answer, so that answer is compared in its place."
        left = [
            step for place, step in enumerate(self.source.steps) if step.kind == "model" and place not in self.requests
        ]
        if embeddings := sum(map(is_embedding, left)):
            yield f"Not sent again: {counted(embeddings, 'request')} for embeddings."
        if unanswered := len(left) - embeddings:
            yield f"Not sent again: {counted(unanswered, 'request')} that got no answer then."
        if gaps.NO_ROOT in self.execution.lacking:
            yield gaps.NO_ROOT


def _named(steps: list[Compared]) -> str:
    return f"Step{'s' * (len(steps) > 1)} {listed([str(one.place + 1) for one in steps], _STEPS_NAMED)}"
