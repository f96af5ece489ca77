"""Executions and replays as light rows: a few queries for a whole page."""

from typing import Any, TypeVar

from sqlalchemy import ColumnElement, exists, select

from onrecord.assets.views import View
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, ExperimentCandidate
from onrecord.domain.record import Record
from onrecord.domain.replays import Replay
from onrecord.domain.values import printable
from onrecord.evidence.listing import Filters, execution_conditions
from onrecord.executions.views import step_view
from onrecord.store.store import Store, load
from onrecord.store.tables import TABLES
from onrecord.workflows.journal import Summary

R = TypeVar("R", bound=Record)
_executions, _replays = TABLES[WorkflowExecution], TABLES[Replay]
_OF_AN_EXECUTION = {"id", "origin", "status", "workflow", "started_at", "experiment_id"}
_OF_A_REPLAY = {"id", "status", "result", "source_execution_id", "study_id", "created_at", "created_by"}


def _newest(
    store: Store, kind: type[R], conditions: list[ColumnElement[bool]], cursor: str | None, limit: int
) -> tuple[list[R], str | None]:
    table = TABLES[kind]
    older = [table.c.id < printable(cursor)] if cursor else []
    query = select(table.c.body).where(*store.where(table), *conditions, *older)
    found = [load(kind, row.body) for row in store.rows(query.order_by(table.c.id.desc()).limit(limit + 1))]
    return found[:limit], found[limit - 1].id if found[limit:] else None


def _last_values(store: Store, owners: list[str], slot: str) -> dict[str, Any]:
    return {key: pieces[-1].value if pieces else None for key, pieces in store.contents(owners, [slot]).items()}


def _rows(store: Store, executions: list[WorkflowExecution]) -> list[View]:
    summaries = _last_values(store, [one.id for one in executions], "summary")
    return [
        one.model_dump(include=_OF_AN_EXECUTION)
        | vars(Summary())
        | (summaries[one.id] or {})
        | {"erased": summaries[one.id] is None}
        for one in executions
    ]


def find_executions(store: Store, filters: Filters, cursor: str | None, limit: int) -> View:
    found, following = _newest(store, WorkflowExecution, execution_conditions(store, filters), cursor, limit)
    names: dict[str | None, str] = {}
    if run_ids := list({one.run_id for one in found if one.run_id}):
        runs = {run.candidate_id: run.id for run in store.find(EvaluationRun, id=run_ids)}
        names = {runs[one.id]: one.name for one in store.find(ExperimentCandidate, id=list(runs))}
    rows = [row | {"candidate": names.get(one.run_id)} for one, row in zip(found, _rows(store, found), strict=True)]
    return {"items": rows, "next": following}


def with_steps(store: Store, execution_id: str) -> View:
    [row] = _rows(store, [store.get(WorkflowExecution, execution_id)])
    return row | {"steps": [step_view(piece.value) for piece in store.pieces(row["id"], "step") if not piece.erased]}


def find_replays(store: Store, filters: Filters, cursor: str | None, limit: int) -> View:
    """The dates are the replay's own. The subject and the workflow are its source's."""
    conditions: list[ColumnElement[bool]] = [_replays.c.created_at.between(*filters.period)]
    if filters.subject:
        conditions.append(_replays.c.source_execution_id.in_(store.owners_by("subject", filters.subject)))
    if filters.workflow:
        source = _executions.c.id == _replays.c.source_execution_id
        conditions.append(exists().where(source, _executions.c.workflow == printable(filters.workflow)))
    found, following = _newest(store, Replay, conditions, cursor, limit)
    requests = _last_values(store, [one.id for one in found], "request")
    sources = _last_values(store, [one.source_execution_id for one in found], "summary")
    rows = [
        one.model_dump(include=_OF_A_REPLAY)
        | {
            "reason": (requests[one.id] or {}).get("reason"),
            "subjects": (sources[one.source_execution_id] or {}).get("subjects", []),
        }
        for one in found
    ]
    return {"items": rows, "next": following}
