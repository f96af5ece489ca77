"""An execution with its steps, to be shown beside another."""

from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.views import View
from onrecord.executions.views import execution_rows, steps_of
from onrecord.store.store import Store


def with_steps(store: Store, execution_id: str) -> View:
    [row] = execution_rows(store, [store.get(WorkflowExecution, execution_id)])
    return {**row, "steps": steps_of(store, row["id"])}
