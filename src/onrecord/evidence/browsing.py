"""What Studio's pages on erasure show: the records in a preview, and the holds that have ended."""

from collections import defaultdict
from functools import partial

from onrecord.domain.evidence import Hold
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.record import Record
from onrecord.domain.views import View
from onrecord.evidence.kinds import HOLD
from onrecord.evidence.registry import kind_of
from onrecord.executions.views import execution_rows
from onrecord.store.paging import before, paged
from onrecord.store.store import Store, batches

_EXECUTIONS_SHOWN = 100


def described(store: Store, record_ids: list[str]) -> View:
    """Gives the executions among these records, real decisions first, and the other records by their kind."""
    ids, records = defaultdict(list), list[Record]()
    for key in record_ids:
        ids[kind_of(key).record].append(key)
    for record_type, some in ids.items():
        records += (record for page in batches(some) for record in store.find(record_type, id=page))
    executions = [one for one in records if isinstance(one, WorkflowExecution)]
    executions.sort(key=lambda one: (one.origin != "production", one.started_at))
    others = defaultdict(list)
    for one in records:
        if not isinstance(one, WorkflowExecution):
            name = getattr(one, "name", None) or getattr(one, "evaluator_name", None)
            facts = {"id": one.id, "name": name, "created_at": one.created_at, "created_by": one.created_by}
            others[kind_of(one.id).plural].append(facts)
    return {
        "executions": execution_rows(store, executions[:_EXECUTIONS_SHOWN]),
        "more_executions": len(executions[_EXECUTIONS_SHOWN:]),
        "others": dict(others),
    }


def released_holds(store: Store, cursor: str | None, limit: int) -> View:
    key = HOLD.table.c.id
    found = store.find(Hold, *before(key, cursor), newest_first=True, sealed=True)
    return paged(found, key, limit, partial(HOLD.rows_of, store))
