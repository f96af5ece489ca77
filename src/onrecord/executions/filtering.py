"""Turns the shared filters into conditions on executions."""

from typing import Any, get_args

from sqlalchemy import ColumnElement, CompoundSelect, select

from onrecord.assets.references import check_one_kind, versions_named
from onrecord.domain.errors import NotFound, suggestion
from onrecord.domain.executions import Origin, Setup, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment, ExperimentCandidate
from onrecord.domain.filters import Filters, one_of
from onrecord.domain.intake import Amendment
from onrecord.domain.values import printable
from onrecord.executions.thresholds import labelled_so, scored_so
from onrecord.store.store import Store
from onrecord.store.tables import TABLES


def _runs_of(store: Store, candidate: str, experiment: str | None) -> list[str]:
    """Finds a candidate's runs by its id, or by its name in the given experiment or else in each that has it."""
    of: dict[str, Any] = {} if experiment is None else {"experiment_id": store.get(Experiment, experiment).id}
    known = list(store.find(ExperimentCandidate, **of))
    ids = {one.id for one in known if one.name == candidate}
    if not ids and not candidate.startswith(f"{ExperimentCandidate.prefix}_"):
        raise NotFound(f"No candidate is named {candidate!r}. {suggestion(candidate, (one.name for one in known))}")
    ids = ids or {store.get(ExperimentCandidate, candidate).id}
    return [run.id for run in store.find(EvaluationRun, **of) if run.candidate_id in ids]


def ids_about(store: Store, subject: str) -> CompoundSelect[Any]:
    """Selects the records that name the subject, and the executions of which only a late span does."""
    owners, amendments = store.owners_by("subject", subject.strip()), TABLES[Amendment].c
    return owners.union(select(amendments.execution_id).where(amendments.id.in_(owners)))


def execution_conditions(store: Store, filters: Filters) -> list[ColumnElement[bool]]:
    columns = TABLES[WorkflowExecution].c
    # What a replay or backtest made is never shown unasked, lest it be taken for a real decision.
    origins = (
        [one_of(filters.origin, get_args(Origin), "an origin")] if filters.origin else ["production", "experiment"]
    )
    conditions: list[ColumnElement[bool]] = [columns.origin.in_(origins)]
    if filters.since or filters.until:
        conditions.append(columns.started_at.between(*filters.period))
    if filters.experiment is not None:
        conditions.append(columns.experiment_id == store.get(Experiment, filters.experiment).id)
    if filters.candidate is not None:
        conditions.append(columns.run_id.in_(_runs_of(store, filters.candidate, filters.experiment)))
    if filters.workflow is not None:
        conditions.append(columns.workflow == printable(filters.workflow))
    if filters.status is not None:
        conditions.append(columns.status == one_of(filters.status, ("RUNNING", "SUCCEEDED", "FAILED"), "a status"))
    if filters.served_model is not None:
        conditions.append(columns.served_models.contains(f"\n{printable(filters.served_model)}\n", autoescape=True))
    if filters.uses is not None:
        conditions.append(columns.setup_id.in_(setups_using(store, filters.uses)))
    if filters.subject is not None:
        conditions.append(columns.id.in_(ids_about(store, filters.subject)))
    if filters.decision is not None:
        conditions.append(columns.id.in_(store.owners_by("decision", filters.decision.strip().casefold())))
    if filters.score is not None:
        conditions += scored_so(store, filters.score)
    if filters.label is not None:
        conditions += labelled_so(store, filters.label)
    return conditions


def setups_using(store: Store, reference: str) -> list[str]:
    versions = {one.id: one for one in versions_named(store, reference)}
    uses = [
        (setup.id, versions[pin.id])
        for setup in store.find(Setup)
        for pin in (*setup.configuration.pins, *setup.evaluators)
        if pin.id in versions
    ]
    check_one_kind([version for _, version in uses], reference)
    return list(dict.fromkeys(setup_id for setup_id, _ in uses))
