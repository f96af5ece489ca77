"""Finds records, newest first. The filters mean the same wherever they are taken."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from datetime import UTC, date, datetime, time
from itertools import islice
from typing import Any, get_args

from sqlalchemy import ColumnElement, CompoundSelect, Table, func, select

from onrecord.assets.views import asset_view
from onrecord.domain.assets import Asset, split_reference
from onrecord.domain.calibrations import Calibration
from onrecord.domain.errors import BadInput, NotFound, suggestion
from onrecord.domain.executions import Origin, Setup, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment, ExperimentCandidate, Status
from onrecord.domain.ids import timestamp
from onrecord.domain.intake import Amendment
from onrecord.domain.jobs import Job
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.replays import DriftStudy, Replay
from onrecord.domain.values import decode, printable
from onrecord.evidence.views import View
from onrecord.executions.views import execution_views
from onrecord.experiments.lifecycle import state_of
from onrecord.experiments.views import experiment_view, leaderboard_view
from onrecord.replays.views import brief_replay_view, brief_study_view
from onrecord.scoring.views import brief_calibration_view
from onrecord.store.store import Store
from onrecord.store.tables import TABLES, events, ledger_heads
from onrecord.work.views import queued_job_view

MAX_PAGE = 1000
_executions = TABLES[WorkflowExecution]
Condition = ColumnElement[bool]
Lister = Callable[..., Iterator[View]]


@dataclass(frozen=True)
class Filters:
    experiment: str | None = None
    candidate: str | None = None
    workflow: str | None = None
    subject: str | None = None
    since: str | None = None
    until: str | None = None
    uses: str | None = None
    served_model: str | None = None
    decision: str | None = None
    origin: str | None = None
    status: str | None = None

    @property
    def given(self) -> dict[str, str]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    @property
    def period(self) -> tuple[str, str]:
        """Both ends count. A date alone is that whole day, and a time with no zone is UTC."""
        return moment_of(self.since, time.min) or "0", moment_of(self.until, time.max) or "9"

    def covers(self, moment: str) -> bool:
        since, until = self.period
        return since <= moment <= until


def moment_of(text: str | None, time_of_day: time) -> str | None:
    if text is None:
        return None
    try:
        is_date = len(text) <= len("2026-03-31")
        moment = datetime.combine(date.fromisoformat(text), time_of_day) if is_date else datetime.fromisoformat(text)
        return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise BadInput(
            f"{text!r} is not a date that can be read only one way. Write 2026-03-31 or 2026-03-31T14:00."
        ) from None


def one_of(value: str, choices: tuple[str, ...], what: str) -> str:
    for choice in choices:
        if choice.casefold() == value.casefold():
            return choice
    raise BadInput(f"{value!r} is not {what}. {suggestion(value, choices)}")


def _setups_using(store: Store, reference: str) -> list[str]:
    name, version = split_reference(reference)
    found = store.find(Asset, name=printable(name))
    assets = {asset.id for asset in found if version in (None, asset.version)}
    if not assets:
        raise NotFound(f"There is no asset {reference!r}. `onrecord list assets` shows what there is.")
    return [
        setup.id
        for setup in store.find(Setup)
        if any(pin.id in assets for pin in (*setup.configuration.pins, *setup.evaluators))
    ]


def _runs_of(store: Store, candidate: str, experiment: str | None) -> list[str]:
    """A name counts in each experiment that has it, unless one is given. Anything else is an id."""
    of: dict[str, Any] = {} if experiment is None else {"experiment_id": store.get(Experiment, experiment).id}
    known = list(store.find(ExperimentCandidate, **of))
    ids = {one.id for one in known if one.name == candidate}
    if not ids and not candidate.startswith(f"{ExperimentCandidate.prefix}_"):
        raise NotFound(f"No candidate is named {candidate!r}. {suggestion(candidate, (one.name for one in known))}")
    ids = ids or {store.get(ExperimentCandidate, candidate).id}
    return [run.id for run in store.find(EvaluationRun, **of) if run.candidate_id in ids]


def ids_about(store: Store, subject: str) -> CompoundSelect[Any]:
    """The records that name the subject, and the executions of which only a late span does."""
    owners, amendments = store.owners_by("subject", subject.strip()), TABLES[Amendment].c
    return owners.union(select(amendments.execution_id).where(amendments.id.in_(owners)))


def execution_conditions(store: Store, filters: Filters) -> list[ColumnElement[bool]]:
    columns = _executions.c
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
        conditions.append(columns.setup_id.in_(_setups_using(store, filters.uses)))
    if filters.subject is not None:
        conditions.append(columns.id.in_(ids_about(store, filters.subject)))
    if filters.decision is not None:
        conditions.append(columns.id.in_(store.owners_by("decision", filters.decision.strip().casefold())))
    return conditions


def _list_executions(store: Store, filters: Filters, *within: Condition) -> Iterator[View]:
    found = store.find(WorkflowExecution, *execution_conditions(store, filters), *within, newest_first=True)
    return execution_views(store, found)


def _list_experiments(store: Store, filters: Filters, *within: Condition) -> Iterator[View]:
    status = filters.status and one_of(filters.status, get_args(Status), "a status")
    conditions = [TABLES[Experiment].c.created_at.between(*filters.period), *within]
    if filters.uses is not None:
        setups = set(_setups_using(store, filters.uses))
        using = {one.experiment_id for one in store.find(ExperimentCandidate) if one.setup_id in setups}
        conditions.append(TABLES[Experiment].c.id.in_(using))
    return (
        experiment_view(store, experiment)
        for experiment in store.find(Experiment, *conditions, newest_first=True)
        if not status or state_of(store, experiment.id).status == status
    )


def _list_leaderboards(store: Store, filters: Filters, *within: Condition) -> Iterator[View]:
    of: dict[str, Any] = {"experiment_id": store.get(Experiment, filters.experiment).id} if filters.experiment else {}
    period = TABLES[Leaderboard].c.created_at.between(*filters.period)
    return (leaderboard_view(store, one) for one in store.find(Leaderboard, period, *within, newest_first=True, **of))


def _list_replays(store: Store, filters: Filters, *within: Condition) -> Iterator[View]:
    """The dates are the replay's own, and the other filters pick its source."""
    replays = TABLES[Replay].c
    conditions = [replays.created_at.between(*filters.period), *within]
    if (of_source := replace(filters, since=None, until=None)).given:
        sources = select(_executions.c.id).where(*store.where(_executions), *execution_conditions(store, of_source))
        conditions.append(replays.source_execution_id.in_(sources))
    return (brief_replay_view(store, one) for one in store.find(Replay, *conditions, newest_first=True))


def _list_studies(store: Store, filters: Filters, *within: Condition) -> Iterator[View]:
    period = TABLES[DriftStudy].c.created_at.between(*filters.period)
    return (brief_study_view(store, one) for one in store.find(DriftStudy, period, *within, newest_first=True))


def _list_calibrations(store: Store, filters: Filters, *within: Condition) -> Iterator[View]:
    found = store.find(Calibration, *within, newest_first=True)
    return (brief_calibration_view(one) for one in found if filters.covers(one.created_at))


def _list_assets(store: Store, filters: Filters, *within: Condition) -> Iterator[View]:
    assets = store.find(Asset, *within, newest_first=True)
    return (asset_view(store, asset) for asset in assets if filters.covers(asset.created_at))


def _list_jobs(store: Store, filters: Filters, *within: Condition) -> Iterator[View]:
    jobs = store.find(Job, *within, newest_first=True)
    return (queued_job_view(store, job) for job in jobs if filters.covers(job.created_at))


def _list_events(store: Store, filters: Filters, *within: Condition) -> Iterator[View]:
    since, until = filters.period
    return (event.model_dump() for event in store.events(*within) if since <= event.at <= until)


# Each kind's lister, its table, and the filters that it takes beside the dates.
_KINDS = {
    "experiments": (_list_experiments, TABLES[Experiment], {"uses", "status"}),
    "executions": (_list_executions, _executions, {field.name for field in fields(Filters)}),
    "leaderboards": (_list_leaderboards, TABLES[Leaderboard], {"experiment"}),
    "replays": (_list_replays, TABLES[Replay], {field.name for field in fields(Filters)} - {"status"}),
    "studies": (_list_studies, TABLES[DriftStudy], set()),
    "calibrations": (_list_calibrations, TABLES[Calibration], set()),
    "assets": (_list_assets, TABLES[Asset], set()),
    "events": (_list_events, events, set()),
}
_PAGED_KINDS: dict[str, tuple[Lister, Table, set[str]]] = {**_KINDS, "jobs": (_list_jobs, TABLES[Job], set())}


def list_records(store: Store, kind: str, filters: Filters) -> Iterator[View]:
    return _list(store, one_of(kind, tuple(_KINDS), "a kind of record"), filters)


def _list(store: Store, kind: str, filters: Filters, *within: Condition) -> Iterator[View]:
    lister, _, takes = _PAGED_KINDS[kind]
    for name in filters.given.keys() - takes - {"since", "until"}:
        raise BadInput(f"--{name.replace('_', '-')} does not apply to {kind}. Leave it out, or list executions.")
    filters.covers("")  # a bad date is refused before anything is printed
    return lister(store, filters, *within)


def page_of(store: Store, kind: str, filters: Filters, cursor: str | None, limit: int, having: dict[str, str]) -> View:
    """A cursor is the last key of the page before, so that any page costs the same and new records shift none."""
    kind = one_of(kind, tuple(_PAGED_KINDS), "a kind of record")
    table = _PAGED_KINDS[kind][1]
    key = "sequence" if table is events else "id"
    within = [table.c[name] == printable(value) for name, value in having.items()]
    if cursor is not None:
        if not re.fullmatch("[0-9]{1,18}" if table is events else "[a-z]+_[0-9a-f]{28}", cursor):
            raise BadInput("That is not a cursor of this list. Pass the `next` of the page before.")
        within.append(table.c[key] < (int(cursor) if table is events else cursor))
    if not 1 <= limit <= MAX_PAGE:
        raise BadInput(f"A page holds 1 to {MAX_PAGE:,} items.")
    items = list(islice(_list(store, kind, filters, *within), limit + 1))
    return {"items": items[:limit], "next": str(items[limit - 1][key]) if len(items) > limit else None}


def events_after(store: Store, sequence: int, limit: int) -> list[View]:
    """Numbers are given in the order of commits, so no event can turn up behind one that was read."""
    later = select(events.c.body).where(*store.where(events), events.c.sequence > sequence)
    return [decode(row.body) for row in store.rows(later.order_by(events.c.sequence).limit(limit))]


def ledger_size(store: Store) -> int:
    return sum(row.size for row in store.rows(select(ledger_heads.c.size).where(*store.where(ledger_heads))))


def active_jobs(store: Store) -> int:
    jobs = TABLES[Job]
    return int(store.rows(select(func.count()).where(*store.where(jobs), jobs.c.active_for > ""))[0][0])
