"""The queries behind Studio's pages, bound to one tenant."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from onrecord.assets import browsing as assets
from onrecord.channels.standing import channels_of
from onrecord.domain.experiments import EvaluationRun
from onrecord.evidence import browsing as evidence
from onrecord.executions import browsing as executions
from onrecord.executions import trends
from onrecord.executions.alike import subjects_like
from onrecord.executions.published import published_trends
from onrecord.experiments import browsing as experiments
from onrecord.experiments import case_grid, starting, variants
from onrecord.labels import labelling
from onrecord.labels import views as samples
from onrecord.monitors import browsing as monitors
from onrecord.monitors.monitor_views import monitors_of
from onrecord.replays import browsing as replays
from onrecord.scoring.views import calibrations_of
from onrecord.store.store import Store

P = ParamSpec("P")
T = TypeVar("T")


def _bound(query: Callable[Concatenate[Store, P], T]) -> Callable[Concatenate["Browsing", P], T]:
    """Makes a method of a query that takes the store first."""
    return lambda browsing, /, *arguments, **options: query(browsing._store, *arguments, **options)


class Browsing:
    def __init__(self, store: Store) -> None:
        self._store = store

    def whole_id(self, record: str) -> str:
        return self._store.resolve(record).id

    def candidate_id_of(self, run: str) -> str:
        return self._store.get(EvaluationRun, run).candidate_id

    def channels(self) -> dict[str, str]:
        """Gives the service of each channel, by its name."""
        return {name: channel.service for name, channel in channels_of(self._store).items()}

    catalog = _bound(assets.catalog)
    nameable = _bound(assets.nameable)
    versions_of = _bound(assets.versions_of)
    uses_of = _bound(assets.uses_of)
    calibrations_of = _bound(calibrations_of)

    inventory = _bound(experiments.inventory)
    experiment_row = _bound(experiments.experiment_row)
    made_from = _bound(experiments.made_from)
    snapshots_of = _bound(experiments.snapshots_of)
    comparisons_of = _bound(experiments.comparisons_of)
    comparison_in_part = _bound(experiments.comparison_in_part)
    gather_ahead = _bound(case_grid.gather_ahead)
    review_of = _bound(starting.review_of)
    roles_lacking = _bound(starting.roles_lacking)
    entry_of = _bound(variants.entry_of)
    reworded = _bound(variants.reworded)

    samples_of = _bound(samples.samples_of)
    metrics_to_sample = _bound(samples.metrics_to_sample)
    to_label = _bound(samples.to_label)
    metrics_to_label = _bound(labelling.metrics_to_label)

    with_steps = _bound(executions.with_steps)
    subjects_like = _bound(subjects_like)
    execution_count = _bound(executions.execution_count)
    workflows = _bound(trends.workflows)
    trend = _bound(trends.trend)
    published_trends = _bound(published_trends)
    replays_page = _bound(replays.replays_page)
    cohort_size = _bound(replays.cohort_size)
    study_size = _bound(replays.study_size)
    replays_done = _bound(replays.replays_done)
    series_of = _bound(replays.series_of)

    monitors_of = _bound(monitors_of)
    monitored = _bound(monitors.monitored)
    last_checks = _bound(monitors.last_checks)
    open_alert_counts = _bound(monitors.open_alert_counts)
    newest_open_alerts = _bound(monitors.newest_open_alerts)
    alerts_between = _bound(monitors.alerts_between)

    described = _bound(evidence.described)
    released_holds = _bound(evidence.released_holds)
