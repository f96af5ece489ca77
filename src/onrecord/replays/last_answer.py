"""Finds the answer that an execution ended on, and where it stands in the output and the decision."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from onrecord.analysis.actions import fields_of
from onrecord.domain.executions import Step
from onrecord.domain.thinking import as_compared
from onrecord.domain.values import as_text
from onrecord.providers.answers import calls_in
from onrecord.readers.traces.attributes import parsed
from onrecord.workflows.journal import Result, Summary

Reading = Callable[[Step], Any]


def _as_it_is(step: Step) -> Any:
    return step.text


def _stripped(step: Step) -> Any:
    return step.text and as_compared(step.text).strip()


def _as_json(step: Step) -> Any:
    return parsed(_stripped(step))


def _as_arguments(step: Step) -> Any:
    """Reads structured output, which a framework asks for as the call of a tool."""
    calls = calls_in(step) or []
    return calls[0]["arguments"] if len(calls) == 1 else step.text


_READINGS: list[Reading] = [_as_it_is, _stripped, _as_json, _as_arguments]


def label_of(value: Any) -> str:
    """Gives a short answer without the case and punctuation in which models vary."""
    return as_text(as_compared(value)).strip().strip(".!*`\"' ").casefold()


@dataclass(frozen=True)
class LastAnswer:
    """No code runs in a stepwise replay, so an output or a decision is known only where it is the answer itself."""

    source: Summary
    step: Step
    place: int  # among the source's steps
    reading: Reading | None  # how the answer became the output. None if code made something else of it
    in_field: bool  # it became the output's `answer`, and not all of the output
    decision_at: str | None  # the path of the decision in the answer, which is empty if it is all of the answer

    @classmethod
    def of(cls, source: Summary, requests: Mapping[int, Step], *, may_decide: bool) -> Self:
        """Takes the last call whose answer is the output, since a guardrail's may follow it, or else the last call."""
        own = [place for place, step in requests.items() if not step.within] or list(requests)
        output = source.output
        wanted = {False: output, True: output.get("answer") if isinstance(output, dict) else None}
        found = (
            (place, reading, in_field)
            for place in reversed(own)
            for in_field, value in wanted.items()
            for reading in _READINGS
            if value is not None and reading(requests[place]) == value
        )
        place, reading, in_field = next(found, (own[-1], None, False))
        step = requests[place]
        return cls(source, step, place, reading, in_field, _decision_in(step, source) if may_decide else None)

    @property
    def lacks_decision(self) -> bool:
        """Whether the source has a decision that only its code could make again."""
        return self.source.decision is not None and self.decision_at is None

    @property
    def is_judged(self) -> bool:
        """Whether what counts of a new answer is known: the decision if one is declared, and otherwise the output."""
        return self.reading is not None if self.source.decision is None else self.decision_at is not None

    def result_of(self, step: Step) -> Result:
        """Gives what an execution comes to if this is its last answer."""
        if step.cause:
            return Result(cause=step.cause, error=step.error)
        answer, then = (self.reading or _as_it_is)(step), self.source.output
        # The passages were in the request, so they still hold. Any other field came from code that did not run.
        is_split = self.in_field or self.reading is None
        context = {"context": then["context"]} if is_split and isinstance(then, dict) and "context" in then else {}
        output = {"answer": answer} | context if self.in_field or context else answer
        return Result(output, decision=self._decision_of(step))

    @property
    def summary(self) -> Summary:
        """Gives the source with only as much of an output and a decision as its last answer holds."""
        result = self.result_of(self.step)
        return replace(self.source, output=result.output, error=result.error, decision=result.decision)

    def _decision_of(self, step: Step) -> Any:
        if self.decision_at is None:
            return None
        given = dict(fields_of(_stripped(step))).get(self.decision_at, None if self.decision_at else step.text)
        return self.source.decision if label_of(given) == label_of(self.source.decision) else given


def _decision_in(step: Step, source: Summary) -> str | None:
    """Finds the decision as the whole answer, or as the one field of it that has its name and value in the output."""
    if source.decision is None or step.cause:
        return None
    fields = source.output if isinstance(source.output, dict) else {}
    names = {"", *(name for name, value in fields.items() if value == source.decision)}
    paths = [
        path
        for path, value in fields_of(_stripped(step))
        if path.rpartition(".")[2] in names and label_of(value) == label_of(source.decision)
    ]
    return paths[0] if len(paths) == 1 else None
