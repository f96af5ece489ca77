"""Tells a production execution that is running from one that was interrupted, and what either has left open."""

from onrecord.domain.executions import Step, WorkflowExecution
from onrecord.store.store import Store
from onrecord.workflows.journal import Summary
from onrecord.workflows.unsettled import without_result


def mark_of(execution_id: str, summary: Summary) -> str:
    """Names the mark that the process of the latest attempt holds. One that was taken over no longer counts."""
    return f"{execution_id} attempt {len(summary.attempts)}"


def is_interrupted(store: Store, execution: WorkflowExecution, summary: Summary) -> bool:
    """Whether no process is at work on it. One from another machine arrives unfinished only once its process died."""
    if execution.sealed or execution.origin != "production":
        return False
    if execution.received:
        return True
    if store.database.is_at_work(mark_of(execution.id, summary)):
        return False
    return store.get(WorkflowExecution, execution.id).revision == execution.revision  # else it has just moved on


def begun_in(store: Store, execution_id: str) -> list[Step]:
    """Gives the side effects that were started, and of which no result is on record."""
    if not (intents := [Step(**one.value) for one in store.pieces(execution_id, "intent") if not one.erased]):
        return []
    return without_result(intents, [Step(**one.value) for one in store.pieces(execution_id, "step") if not one.erased])
