"""Turns what happened into an execution's record and content."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from onrecord.domain.calls import Usage
from onrecord.domain.content import Content
from onrecord.domain.executions import Attempt, Setup, Step, WorkflowExecution, config_hash
from onrecord.domain.ids import timestamp
from onrecord.runtime.budget import charge_for
from onrecord.store.writing import Write


@dataclass
class Summary:
    """The content that every view of an execution needs."""

    case_id: str | None = None
    subjects: list[str] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    output: Any = None
    error: str | None = None

    @classmethod
    def read(cls, value: dict[str, Any] | None) -> "Summary":
        summary = cls(**value or {})
        summary.attempts = [Attempt(**one) for one in (value or {}).get("attempts", [])]
        return summary

    def content(self) -> Content:
        value = vars(self) | {"attempts": [vars(attempt) for attempt in self.attempts]}
        return Content.of("summary", value, [("subject", subject) for subject in self.subjects])


@dataclass(frozen=True)
class Result:
    """How an execution ended. It failed if it has a `cause`."""

    output: Any = None
    cause: str | None = None
    error: str | None = None
    steps: Sequence[Step] = ()
    latency_ms: float | None = None


def total_cost(steps: Sequence[Step]) -> float | None:
    """Unknown if any call's cost is unknown, or if no call was seen."""
    costs = [step.cost_usd for step in steps if step.kind == "model"]
    return None if not costs or None in costs else math.fsum(cost or 0 for cost in costs)


def seal(execution: WorkflowExecution, setup: Setup, summary: Summary, result: Result) -> Write:
    calls = [step for step in result.steps if step.kind == "model"]
    usages = [step.usage for step in calls if step.usage]
    usage = None
    if usages and len(usages) == len(calls):
        usage = Usage(**{name: sum(one[name] for one in usages) for name in usages[0]})
    sealed = execution.model_copy(
        update={
            "status": "FAILED" if result.cause else "SUCCEEDED",
            "setup_id": setup.id,
            "config_hash": config_hash(setup, execution.saw),
            "finished_at": timestamp(),
            "cause": result.cause,
            "served_models": list(dict.fromkeys(step.served_model for step in calls if step.served_model)),
            "usage": usage,
            "cost_usd": total_cost(calls),
            "spent_usd": execution.spent_usd + math.fsum(map(charge_for, calls)),
            "latency_ms": None if result.cause else result.latency_ms,
            "cut_off": any(step.cut_off for step in calls),
            "reused": any(step.source == "reused" for step in calls),
        }
    )
    summary.output, summary.error = result.output, result.error
    steps = [Content.of("step", step.stored()) for step in result.steps]
    return Write("execution.sealed", sealed, [*steps, summary.content()])
