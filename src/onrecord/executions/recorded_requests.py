"""Which of an execution's model requests a stepwise replay sends again, and what keeps it from doing so."""

from collections.abc import Sequence

from onrecord.domain.content import Content
from onrecord.domain.executions import Step, WorkflowExecution
from onrecord.domain.secrets import REDACTED
from onrecord.executions.recorded import ERASED, steps_in
from onrecord.providers.wire import api_of, work_in
from onrecord.readers.traces import gaps
from onrecord.workflows.tape import standing

_REASONS_SHOWN = 3


def is_embedding(step: Step) -> bool:
    return api_of(step.target or "") == "embeddings"


def requests_in(steps: Sequence[Step]) -> dict[int, Step]:
    """Gives the model calls that have an answer to compare with, by their positions among the steps.

    That leaves out embeddings, and a call that met an outage or that a trace shows only as failed.
    """
    kept = set(map(id, standing(steps)))
    calls = ((place, step) for place, step in enumerate(steps) if step.kind == "model" and id(step) in kept)
    ended = ((place, step) for place, step in calls if not step.transient and (step.cause or not step.error))
    return {place: step for place, step in ended if not is_embedding(step)}


def doubts_in(steps: Sequence[Step]) -> list[str]:
    """Says what the requests of a trace may lack without a sign."""
    return list(dict.fromkeys(step.doubt for step in steps if step.doubt))


def why_not_stepwise(execution: WorkflowExecution, evidence: Sequence[Content]) -> str | None:
    """Says why the execution's requests cannot be sent again, or gives None if they all can."""
    if any(piece.erased for piece in evidence):
        return ERASED
    requests = requests_in(steps_in(evidence))
    reasons = [
        f"Step {place + 1}, the call of {step.name[:100]}: {reason}"
        for place, step in requests.items()
        if (reason := _fault_of(step))
    ]
    if reasons:
        more = [f"Nor can {len(reasons) - _REASONS_SHOWN:,} more."] * (len(reasons) > _REASONS_SHOWN)
        return " ".join(["A request cannot be sent again as it was.", *reasons[:_REASONS_SHOWN], *more])
    # A trace that an earlier release sealed does not say which of its steps lacks what.
    if execution.trace_id and (lacking := list(filter(gaps.stops_steps, execution.lacking))):
        return " ".join(lacking)
    return None if requests else "It has no answered model call, so there is no request to send again."


def _fault_of(step: Step) -> str | None:
    if step.lost:
        return step.lost
    if REDACTED in step.request:
        return "A secret was left out of its request."
    if acts := work_in(step.target, step.request).acts:
        return f"Its request {acts[0]}, so it is sent only in production."
    return None
