"""Declares an experiment, its parts, what is concluded from it, and a person's review of a result."""

from collections.abc import Iterator
from typing import Any, get_args

from onrecord.domain.assets import Asset
from onrecord.domain.comparisons import Comparison
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.experiments import (
    Criterion,
    EvaluationRun,
    Experiment,
    ExperimentCandidate,
    ExperimentState,
    Status,
)
from onrecord.domain.filters import Filters, one_of
from onrecord.domain.labels import Label
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.replays import Review
from onrecord.executions.filtering import setups_using
from onrecord.experiments import views
from onrecord.experiments.comparison_views import comparison_view
from onrecord.experiments.leaderboard_views import leaderboard_view, review_view
from onrecord.store.kinds import Condition, Kind, Link
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES


def _search_experiments(store: Store, filters: Filters, within: list[Condition]) -> Iterator[Experiment]:
    if filters.uses is not None:
        setups = set(setups_using(store, filters.uses))
        using = {one.experiment_id for one in store.find(ExperimentCandidate) if one.setup_id in setups}
        within = [*within, TABLES[Experiment].c.id.in_(using)]
    found = store.find(Experiment, *within, newest_first=True)
    return _in_status(store, found, one_of(filters.status, get_args(Status), "a status")) if filters.status else found


def states_of(store: Store, experiments: list[Experiment]) -> dict[str, ExperimentState]:
    """Gives each experiment's present state, by the experiment's id."""
    states = store.find(ExperimentState, experiment_id=[one.id for one in experiments])
    return {state.experiment_id: state for state in sorted(states, key=lambda state: state.number)}


def _in_status(store: Store, experiments: Iterator[Experiment], status: str) -> Iterator[Experiment]:
    for page in batches(experiments):
        states = states_of(store, page)
        yield from (one for one in page if states[one.id].status == status)


def _search_leaderboards(store: Store, filters: Filters, within: list[Condition]) -> Iterator[Leaderboard]:
    of: dict[str, Any] = {"experiment_id": store.get(Experiment, filters.experiment).id} if filters.experiment else {}
    return store.find(Leaderboard, *within, newest_first=True, **of)


def _ranked(store: Store, leaderboard: Leaderboard) -> Iterator[str]:
    yield from store.ids_where(
        WorkflowExecution, "run_id", [*leaderboard.run_ids, *(one.run_id for one in leaderboard.incumbents)]
    )
    yield from store.ids_where(ExperimentState, "experiment_id", [leaderboard.experiment_id])


_OF_EXPERIMENT = Link("experiment_id", "rests_on", Experiment)

EXPERIMENT = Kind(
    Experiment,
    "experiment",
    "experiments",
    views.experiment_view,
    links=[
        Link("dataset", "rests_on", Asset),
        Link("evaluators", "rests_on", Asset),
        Link("follows", "names", Experiment),
        Link("amends", "names", Experiment),
    ],
    rows=views.experiment_rows,
    filters=["uses", "status"],
    search=_search_experiments,
)
STATE = Kind(
    ExperimentState,
    "experiment state",
    "states",
    views.state_view,
    links=[_OF_EXPERIMENT, Link("options.reuse", "names", Experiment)],
    content={"reason": "quote", "leftover": "impersonal"},
)
CANDIDATE = Kind(
    ExperimentCandidate,
    "candidate",
    "candidates",
    views.candidate_view,
    links=[_OF_EXPERIMENT, Link("setup_id", "rests_on", Setup)],
)
RUN = Kind(
    EvaluationRun,
    "run",
    "runs",
    views.run_view,
    links=[_OF_EXPERIMENT, Link("candidate_id", "rests_on", ExperimentCandidate)],
    content={"rows": "impersonal", "reason": "quote"},
    shared=True,
)
CRITERION = Kind(
    Criterion,
    "criterion",
    "criteria",
    views.criterion_view,
    links=[
        _OF_EXPERIMENT,
        Link("evaluator", "rests_on", Asset),
        Link("run_ids", "rests_on", EvaluationRun),
        Link("replaces", "names", Criterion),
    ],
)
LEADERBOARD = Kind(
    Leaderboard,
    "leaderboard",
    "leaderboards",
    leaderboard_view,
    links=[
        _OF_EXPERIMENT,
        Link("run_ids", "rests_on", EvaluationRun),
        Link("criterion_ids", "rests_on", Criterion),
        Link("label_ids", "rests_on", Label),
        Link("incumbents.candidate_id", "rests_on", ExperimentCandidate),
        Link("incumbents.run_id", "rests_on", EvaluationRun),
        Link("incumbents.criterion_ids", "rests_on", Criterion),
        Link("standing.entries.candidate_id", "rests_on", ExperimentCandidate),
    ],
    filters=["experiment"],
    search=_search_leaderboards,
    bundle=_ranked,
)
COMPARISON = Kind(
    Comparison,
    "comparison",
    "comparisons",
    comparison_view,
    links=[
        Link("a", "rests_on"),
        Link("b", "rests_on"),
        Link("label_ids", "rests_on", Label),
        Link("slices.dataset_id", "rests_on", Asset),
        *(
            Link(f"{cases}.shown.{side}", "rests_on", WorkflowExecution)
            for cases in ("worse", "better", "edited")
            for side in "ab"
        ),
    ],
)
REVIEW = Kind(
    Review, "review", "reviews", review_view, links=[Link("target_id", "about")], content={"reason": "personal"}
)
