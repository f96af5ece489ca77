"""Declares the replay, its drift, and the study of many replays."""

from collections.abc import Iterator
from dataclasses import fields

from sqlalchemy import select

from onrecord.domain.assets import Asset
from onrecord.domain.comparisons import Comparison
from onrecord.domain.content import Content
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.filters import Filters
from onrecord.domain.replays import Drift, DriftStudy, Replay
from onrecord.executions.filtering import execution_conditions
from onrecord.replays import views
from onrecord.store.kinds import Condition, Kind, Link, nothing_more
from onrecord.store.store import Store
from onrecord.store.tables import TABLES


def _search(store: Store, filters: Filters, within: list[Condition]) -> Iterator[Replay]:
    """Finds the replays whose sources pass the filters."""
    if filters.given:
        executions = TABLES[WorkflowExecution]
        sources = select(executions.c.id).where(*store.where(executions), *execution_conditions(store, filters))
        within = [*within, TABLES[Replay].c.source_execution_id.in_(sources)]
    return store.find(Replay, *within, newest_first=True)


def _study_lookups(_: DriftStudy, piece: Content) -> list[tuple[str, str]]:
    subject = piece.value["filters"].get("subject") if piece.slot == "request" else None
    return [("subject", subject.strip())] if subject else []


def _replays_in(store: Store, study: DriftStudy) -> Iterator[str]:
    return store.ids_where(Replay, "study_id", [study.id])


REPLAY = Kind(
    Replay,
    "replay",
    "replays",
    views.replay_view,
    links=[
        Link("source_execution_id", "about", WorkflowExecution),
        Link("produced_execution_id", "about", WorkflowExecution),
        Link("evaluators", "rests_on", Asset),
        Link("study_id", "rests_on", DriftStudy),
        Link("baseline_evaluation_ids", "rests_on", EvaluationResult),
        Link("comparison_id", "rests_on", Comparison),
        Link("drift_id", "rests_on", Drift),
        Link("execution_job_id", "names"),
        Link("evaluation_job_id", "names"),
    ],
    rows=views.replay_rows,
    filters=[one.name for one in fields(Filters) if one.name != "status"],
    search=_search,
    content={"request": "personal", "findings": "personal", "interruption": "personal"},
    bundle=nothing_more,
)
DRIFT = Kind(Drift, "drift", "drifts", views.drift_view, links=[Link("replay_id", "rests_on", Replay)])
STUDY = Kind(
    DriftStudy,
    "drift study",
    "studies",
    views.study_view,
    rows=views.study_rows,
    content={
        "request": "personal",
        "conditions": "personal",
        "cancellation": "personal",
        "interruption": "quote",
        **dict.fromkeys(["cohort", "observations", "metrics", "leftover"], "impersonal"),
    },
    lookups=_study_lookups,
    ages_from="created_at",
    shared=True,
    bundle=_replays_in,
)
