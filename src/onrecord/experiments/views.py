"""Experiments, their candidates and their runs as JSON."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.domain.assets import Asset
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.experiments import (
    Action,
    Criterion,
    Ending,
    EvaluationRun,
    Experiment,
    ExperimentCandidate,
    ExperimentState,
    RunOptions,
    Status,
)
from onrecord.domain.leaderboards import Gate, Leaderboard, Ranking, Recommendation
from onrecord.domain.views import MetricView, PinView, RecordView, View, copied, dump_of, dumped
from onrecord.executions.case_names import case_name_of
from onrecord.executions.views import ConfigurationView, configuration_view
from onrecord.experiments.backtest_views import ThenAndNow, then_and_now
from onrecord.experiments.criteria import criteria_of
from onrecord.experiments.design import candidates_of
from onrecord.experiments.leaderboard_views import (
    EvaluatorView,
    LeaderboardView,
    evaluator_view,
    last_accepted,
    leaderboard_view,
)
from onrecord.experiments.lifecycle import own_failures, runs_of, shown_tally, spent_on, state_of
from onrecord.store import ledger_order
from onrecord.store.store import Store
from onrecord.store.tables import TABLES


class CandidateFields(RecordView):
    experiment_id: str
    name: str
    metadata: dict[str, Any]
    candidate_hash: str


class CandidateView(CandidateFields):
    setup_id: str
    configuration: ConfigurationView


class _RunFields(RecordView):
    experiment_id: str
    candidate_id: str
    status: Literal["RUNNING", "COMPLETED", "STOPPED", "FAILED"]
    cases: int
    stopped_after: Annotated[int | None, Field(description="The cases that it ran, if it was stopped early.")]
    on_basis: bool
    started_at: str
    finished_at: str | None


class SampleError(TypedDict):
    execution_id: str
    case_name: str | None
    error: str | None


class RunView(_RunFields):
    succeeded: int
    failed: int
    candidate: str
    reason: str | None
    sample_error: SampleError | None


class _StateFields(RecordView):
    experiment_id: str
    number: int
    status: Status
    action: Action | None
    options: Annotated[View, dump_of(RunOptions)]


class StateView(_StateFields):
    reason: str | None


class CriterionView(RecordView):
    experiment_id: str
    evaluator: PinView
    evaluator_type: str
    evaluator_version: str
    metrics: list[MetricView]
    basis: bool
    run_ids: list[str]
    left_out: list[int]
    expected_classes: list[int]
    replaces: str | None


class DatasetView(PinView):
    columns: list[str]
    roles: dict[str, str]
    count: int


class SampleUnscored(TypedDict):
    execution_id: str
    case_name: str | None
    evaluator: str
    reason: str | None


class KnownSpend(TypedDict):
    candidates: float
    judges: float


class ExperimentFields(RecordView):
    name: str
    problem: str | None
    origin: Literal["experiment", "backtest"]
    received: Annotated[
        bool, Field(description="It ran on the sender's machine, whose word its answers and scores are.")
    ]
    repeats: int
    ranking: Annotated[View, dump_of(Ranking)]
    gate: Annotated[View, dump_of(Gate)] | None
    stop_early: bool
    order_seed: str | None
    follows: Annotated[str | None, Field(description="The experiment that it is a follow-up of.")]
    amends: Annotated[str | None, Field(description="The draft whose place it took.")]


class Accepted(TypedDict):
    id: str
    strategy: str
    recommendation: Annotated[View, dump_of(Recommendation)] | None


class ExperimentRow(ExperimentFields):
    status: Status
    ending: Annotated[Ending | None, Field(description="How a person ended it without a result, if one did.")]
    reason: str | None
    options: Annotated[View, dump_of(RunOptions)]
    dataset: DatasetView
    evaluators: list[EvaluatorView] | list[PinView]
    candidates: list[CandidateView]
    runs: list[RunView]
    sample_unscored: SampleUnscored | None
    known_spend_usd: KnownSpend
    leaderboard: Annotated[LeaderboardView | None, Field(description="The latest.")]
    accepted: Annotated[Accepted | None, Field(description="The latest leaderboard that stands accepted.")]


class BacktestView(ExperimentRow):
    backtest: ThenAndNow


ExperimentView = ExperimentRow | BacktestView


class CandidateEstimate(TypedDict):
    name: str
    executions: int
    reused: Annotated[int, Field(description="At least so many take an earlier answer, and cost nothing.")]
    target: str | None
    first_request: dict[str, Any] | None
    input_tokens: NotRequired[int]
    output_tokens: NotRequired[int]
    likely_cost_usd: float | None


class DryRunView(TypedDict):
    dry_run: Literal[True]
    name: str
    roles: dict[str, str]
    candidates: list[CandidateEstimate]
    executions: int
    reused: int
    first_request: dict[str, Any] | None
    likely_cost_usd: Annotated[float | None, Field(description="Null if a price is unknown.")]
    budget_usd: float | None
    stop_early: Annotated[bool, Field(description="If so, the executions and the cost are the most that it takes.")]
    could_stop_early: Annotated[bool, Field(description="It is large, and `stop_early` would probably save calls.")]
    judges: list[str]


def candidate_view(store: Store, candidate: ExperimentCandidate) -> CandidateView:
    configuration = configuration_view(store.get(Setup, candidate.setup_id))
    return {**copied(candidate, CandidateFields), "setup_id": candidate.setup_id, "configuration": configuration}


def run_view(store: Store, run: EvaluationRun) -> RunView:
    so_far = shown_tally(store, run)
    return {
        **copied(run, _RunFields),
        "succeeded": so_far.succeeded,
        "failed": so_far.failed,
        "candidate": store.get(ExperimentCandidate, run.candidate_id).name,
        "reason": store.value(run.id, "reason"),
        "sample_error": _sample_error(store, run) if so_far.failed else None,
    }


def state_view(store: Store, state: ExperimentState) -> StateView:
    return {**copied(state, _StateFields), "reason": store.value(state.id, "reason")}


def criterion_view(_: Store, criterion: Criterion) -> CriterionView:
    return copied(criterion, CriterionView)


def experiment_view(store: Store, experiment: Experiment) -> ExperimentView:
    if experiment.origin == "backtest":
        return {**_row(store, experiment), "backtest": then_and_now(store, experiment.id)}
    return _row(store, experiment)


def experiment_rows(store: Store, experiments: list[Experiment]) -> list[ExperimentRow]:
    return [_row(store, one) for one in experiments]


def _row(store: Store, experiment: Experiment) -> ExperimentRow:
    state = state_of(store, experiment.id)
    before = {"experiment_id": experiment.id, "number": state.number - 1}
    cancelling = store.last(ExperimentState, by="number", **before) if state.action == "archive_cancelled" else None
    latest = ledger_order.latest(store, Leaderboard, experiment_id=experiment.id)
    spec = store.get(Asset, experiment.dataset.id).spec
    applied = [evaluator_view(one) for one in criteria_of(store, experiment.id) if one.basis]
    by_candidates, by_judges = spent_on(store, experiment.id)
    return {
        **copied(experiment, ExperimentFields),
        "status": state.status,
        "ending": state.ending,
        "reason": store.value((cancelling or state).id, "reason"),
        "options": dumped(state.options),
        "dataset": {
            **copied(experiment.dataset, PinView),
            "columns": spec["columns"],
            "roles": spec["roles"],
            "count": spec["count"],
        },
        "evaluators": applied if applied else [copied(pin, PinView) for pin in experiment.evaluators],
        "candidates": [candidate_view(store, candidate) for candidate in candidates_of(store, experiment.id)],
        "runs": [run_view(store, run) for _, run in runs_of(store, experiment.id)],
        "sample_unscored": _sample_unscored(store, experiment) if latest else None,
        "known_spend_usd": {"candidates": by_candidates, "judges": by_judges},
        "leaderboard": leaderboard_view(store, latest) if latest else None,
        "accepted": _accepted(store, experiment) if latest else None,
    }


def _accepted(store: Store, experiment: Experiment) -> Accepted | None:
    if (board := last_accepted(store, experiment.id)) is None:
        return None
    chosen = board.standing.recommendation
    return {"id": board.id, "strategy": board.ranking.strategy, "recommendation": dumped(chosen) if chosen else None}


def _sample_error(store: Store, run: EvaluationRun) -> SampleError | None:
    if (failed := store.last(WorkflowExecution, *own_failures(store, run))) is None:
        return None
    error = (store.value(failed.id, "summary") or {}).get("error")
    return {"execution_id": failed.id, "case_name": case_name_of(store, failed.id), "error": error}


def _sample_unscored(store: Store, experiment: Experiment) -> SampleUnscored | None:
    in_force = [one.evaluator.id for one in criteria_of(store, experiment.id)]
    unscored = TABLES[EvaluationResult].c.unscored
    result = store.last(EvaluationResult, unscored, experiment_id=experiment.id, evaluator_id=in_force)
    if result is None:
        return None
    reason = (store.value(result.id, "verdict") or {}).get("reason")
    name = case_name_of(store, result.execution_id)
    return {
        "execution_id": result.execution_id,
        "case_name": name,
        "evaluator": result.evaluator_name,
        "reason": reason,
    }
