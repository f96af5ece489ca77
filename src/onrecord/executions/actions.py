"""Reads from an execution's steps what it did, or what its model asked to have done."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from onrecord.analysis.actions import Action
from onrecord.domain.executions import Step
from onrecord.domain.values import decode
from onrecord.providers.answers import calls_in
from onrecord.providers.wire import MALFORMED
from onrecord.workflows.tape import standing


def actions_of(executions: Sequence[Sequence[Step]], *, has_decision: bool) -> list[list[Action]]:
    """Gives the actions of executions that are to be compared, from the steps of each.

    They are its side effects, and its model's calls of tools that no step stands for. Beside a declared decision,
    a call that the request forces is the form of the answer, and no action.
    """
    own = [[step for step in standing(steps) if not step.within] for steps in executions]
    recorded = {step.name.rpartition(".")[2] for steps in own for step in steps if step.kind == "tool"}
    calls = [step for steps in own for step in steps if step.kind == "model"]
    knows_calls = all(calls_in(step) is not None for step in calls)

    def actions_in(steps: list[Step]) -> Iterator[Action]:
        for step in steps:
            if step.has_effect:
                yield Action(step.name, step.request)
            elif step.kind == "model" and knows_calls and not (has_decision and _forces_a_tool(step.request)):
                asked = (Action(call["name"], call["arguments"]) for call in calls_in(step) or [])
                yield from (action for action in asked if action.name not in recorded)

    return [list(actions_in(steps)) for steps in own]


def _forces_a_tool(request: Any) -> bool:
    with suppress(*MALFORMED):
        body = decode(request)
        choice = body.get("tool_choice") or "auto"
        kind = choice if isinstance(choice, str) else choice["type"]
        return kind in ("function", "tool") or (kind in ("required", "any") and len(body["tools"]) == 1)
    return False
