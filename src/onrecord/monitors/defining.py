"""Reads a monitor's file, and finds the monitors that are live."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import select

from onrecord.assets.design import Part
from onrecord.assets.parts import Parts
from onrecord.assets.views import asset_view
from onrecord.channels.notifying import require_channels
from onrecord.domain.assets import Asset, check_asset_name
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.frozen import Frozen
from onrecord.domain.limits import MAX_COHORT
from onrecord.domain.metrics import COST, LATENCY
from onrecord.domain.monitors import DriftSchedule, Limit, MonitorSettings
from onrecord.domain.record import check_name
from onrecord.domain.replays import DECISION
from onrecord.domain.views import View
from onrecord.evaluators import load_evaluator
from onrecord.providers import url_of
from onrecord.readers.experiment_file import Text, at, parse
from onrecord.readers.yaml_values import Document
from onrecord.scoring.preflight import check_models, metrics_of
from onrecord.store.assets import asset_names, current_asset, make_current, put_asset
from onrecord.store.database import Database
from onrecord.store.store import Store
from onrecord.store.tables import TABLES
from onrecord.work.listener import Listener

_HOURS = {"h": 1, "hour": 1, "d": 24, "day": 24, "w": 168, "week": 168}


class _DriftEntry(Frozen):
    every: Text = "7d"
    executions: int = Field(default=200, ge=1, le=MAX_COHORT)


class _MonitorFile(Frozen):
    workflow: Text
    enabled: bool = True
    evaluators: list[Any] | str = Field(default_factory=list)
    sample: Annotated[float, Field(gt=0, le=1)] = 0.2
    limits: dict[str, Text] = Field(default_factory=dict)
    drift: _DriftEntry | None = None
    budget_usd: float | None = Field(default=None, ge=0)
    notify: list[Text] | str = Field(default_factory=list)


class _Notes(Listener):
    def __init__(self) -> None:
        self.notes: list[str] = []

    def warning(self, text: str) -> None:
        self.notes.append(text)


def start_monitor(parts: Parts, name: str) -> Asset:
    """Stores the document that `parts` holds as a version of a monitor, and makes that version live."""
    settings, evaluators = _read(parts, name)
    pins = [part.save(parts.store).pin for part in evaluators]
    asset = put_asset(parts.store, "monitor", name, settings.model_copy(update={"evaluators": pins}).model_dump())
    make_current(parts.store, asset)
    return asset


def define_monitor(store: Store, name: str, value: Any, preview: bool) -> View:
    """Starts a monitor from a sender who may name nothing on this machine. A preview only checks it."""
    parts = Parts(store, Document("The monitor", value, {}), None, told := _Notes())
    if preview:
        _read(parts, name)
        return {"id": None, "kind": "monitor", "name": name, "spec": value, "notes": told.notes}
    return {**asset_view(store, start_monitor(parts, name)), "notes": told.notes}


def _read(parts: Parts, name: str) -> tuple[MonitorSettings, list[Part]]:
    """Checks a monitor's document. Its evaluators come apart from the settings, since they may not be stored yet."""
    store, document = parts.store, parts.document
    file = parse(_MonitorFile, document.value, document)
    check_asset_name(name, "monitor")
    with at(document, "workflow"):
        check_name(file.workflow, "a workflow")
    with at(document, "evaluators"):
        evaluators = [parts.evaluator(one) for one in _listed(file.evaluators)]
        metrics_of(evaluators)
        if any(part.spec["type"] == DECISION for part in evaluators):
            raise BadInput("Decisions are watched in any case, and production has no label for one. Leave it out.")
        judges = [model for part in evaluators for model in load_evaluator(part.spec).models]
        check_models(judges, file.budget_usd, keys=False)
    with at(document, "limits"):
        limits = {_limited(metric): _limit(condition) for metric, condition in file.limits.items()}
    with at(document, "drift"):
        drift = _schedule(file.drift) if file.drift else None
    with at(document, "notify"):
        require_channels(store, notify := list(dict.fromkeys(_listed(file.notify))))
    if file.enabled and file.budget_usd is None and (drift or any(map(url_of, judges))):
        parts.listener.warning("The monitor will call models, and no budget limits what it spends.")
    if file.enabled and not store.last(WorkflowExecution, origin="production", workflow=file.workflow):
        known = suggestion(file.workflow, _workflows(store))
        parts.listener.warning(f"No execution of the workflow {file.workflow!r} is recorded yet. {known}")
    settings = MonitorSettings(
        workflow=file.workflow,
        enabled=file.enabled,
        evaluators=[],
        sample=file.sample,
        limits=limits,
        drift=drift,
        budget_usd=file.budget_usd,
        notify=notify,
    )
    return settings, evaluators


def tenants_with_monitors(database: Database) -> list[str]:
    assets = TABLES[Asset]
    with database.reading() as connection:
        return sorted(connection.scalars(select(assets.c.tenant).where(assets.c.kind == "monitor").distinct()))


def live_monitors(store: Store) -> Iterator[tuple[Asset, MonitorSettings]]:
    """Gives the live version of each monitor, including those that are switched off."""
    for name in asset_names(store, "monitor"):
        if asset := current_asset(store, "monitor", name):
            yield asset, MonitorSettings.model_validate(asset.spec)


def _listed(value: list[Any] | str) -> list[Any]:
    return [value] if isinstance(value, str) else value


def _workflows(store: Store) -> list[str]:
    executions = TABLES[WorkflowExecution]
    query = executions.select().with_only_columns(executions.c.workflow).distinct()
    return [row.workflow for row in store.rows(query.where(*store.where(executions, origin="production")))]


def _limited(metric: str) -> Literal["latency_ms", "cost_usd"]:
    if metric not in (LATENCY, COST):
        raise BadInput(
            f"{metric[:60]!r} cannot have a limit, and scores are watched for change without one. "
            f"{suggestion(metric, [LATENCY, COST])}"
        )
    return "latency_ms" if metric == LATENCY else "cost_usd"


def _limit(condition: str) -> Limit:
    match = re.fullmatch(r"\s*(<=|<|≤|)\s*([0-9]{1,12}(?:\.[0-9]+)?(?:[eE]-[0-9]{1,2})?)\s*", condition)
    if not match:
        raise BadInput(f'{condition[:60]!r} is no limit. Write the most that is acceptable, as in "< 4000".')
    return Limit(bound=float(match[2]), inclusive=match[1] != "<")


def _schedule(entry: _DriftEntry) -> DriftSchedule:
    period = entry.every
    match = re.fullmatch(r"([0-9]{1,4}) ?(h|d|w|hour|day|week)s?", period.strip().lower())
    if not match or not int(match[1]):
        raise BadInput(f"{period[:60]!r} is no period. Write hours, days or weeks, as in 12h, 7d or 2w.")
    return DriftSchedule(every_hours=int(match[1]) * _HOURS[match[2]], executions=entry.executions)
