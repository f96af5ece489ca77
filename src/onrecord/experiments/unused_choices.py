"""Finds a model or params that a workflow's candidate was given and never used, so that it is not ranked under them."""

from onrecord.domain.calls import REJECTIONS
from onrecord.domain.executions import Setup, Step, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, ExperimentCandidate
from onrecord.providers.wire import api_of
from onrecord.store.store import Store, batches


def unused_choice(store: Store, candidate: ExperimentCandidate, run: EvaluationRun) -> str | None:
    """Says what no case of a run has made use of, or gives None if each choice was used."""
    configuration = store.get(Setup, candidate.setup_id).configuration
    if (chosen := configuration.replaces) is None:
        return None
    unused, has_unused_params, called = list(chosen), bool(configuration.params), dict[str, None]()
    for page in batches(store.find(WorkflowExecution, run_id=run.id)):
        pieces = (one for some in store.contents([one.id for one in page], ["step"]).values() for one in some)
        for step in (Step(**piece.value) for piece in pieces if not piece.erased):
            if step.asked_for is not None:
                called[step.asked_for] = None
            # The code may have turned to another model after each rejection.
            if step.asked_for is not None and step.cause not in REJECTIONS:
                is_chat = api_of(step.target or "") != "embeddings"
                key = step.asked_for if step.asked_for in chosen else "" if is_chat else None
                unused, has_unused_params = [one for one in unused if one != key], has_unused_params and not is_chat
        if not unused and not has_unused_params:
            return None
    seen = f"The workflow asked for {', '.join(list(called)[:10]) or 'no model in a way that can be recorded'}."
    if not unused:
        return f"No call was answered with its params, so it is not ranked under them. {seen}"
    instead = f" in place of {unused[0]!r}" if unused[0] else ""
    return f"{configuration.models[unused[0]].name} answered no call{instead}, so nothing is said about it. {seen}"
