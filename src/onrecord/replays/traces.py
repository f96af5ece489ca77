"""A trace holds no code, so its replay is its one model call, and only what that call gave can be compared."""

from dataclasses import replace
from typing import Any

from onrecord.domain.executions import Step
from onrecord.executions.departures import Side
from onrecord.workflows.journal import Summary


def call_in(steps: list[Step]) -> Step:
    return next(step for step in reversed(steps) if step.kind == "model")


def shaped_like(output: Any, text_then: str | None, text_now: str | None) -> Any:
    """Puts the new answer in the place that the old one had in the traced output."""
    from onrecord.readers.traces.attributes import parsed

    if output == text_then:
        return text_now
    if output == parsed(text_then) or not isinstance(output, dict):
        return parsed(text_now)
    # The passages were in the request, so they still hold. Any other field came from code that is not here.
    answer = text_now if output.get("answer") == text_then else parsed(text_now)
    return {"answer": answer} | {key: output[key] for key in output.keys() & {"context"}}


def as_replayed(source: Side) -> Side:
    """Gives a traced source without its other spans, which are not run again."""
    return Side(source.cause, comparable(source.summary, source.steps), [call_in(source.steps)])


def comparable(then: Summary, steps: list[Step]) -> Summary:
    """Gives the source without what its replay cannot compute."""
    text = call_in(steps).text
    return replace(then, decision=None, output=shaped_like(then.output, text, text))
