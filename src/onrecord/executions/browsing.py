"""What Studio's pages ask about executions, beyond their views."""

from sqlalchemy import func, select

from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.filters import Filters
from onrecord.domain.views import View
from onrecord.executions.filtering import execution_conditions
from onrecord.executions.views import execution_rows, steps_of
from onrecord.store.store import Store
from onrecord.store.tables import TABLES


def with_steps(store: Store, execution_id: str) -> View:
    [row] = execution_rows(store, [store.get(WorkflowExecution, execution_id)])
    return {**row, "steps": steps_of(store, row["id"])}


def execution_count(store: Store, /, **filters: str) -> int:
    conditions = *store.where(TABLES[WorkflowExecution]), *execution_conditions(store, Filters(**filters))
    return int(store.rows(select(func.count()).where(*conditions))[0][0])
