"""Experiments, candidates, runs and leaderboards as JSON."""

from onrecord.domain.assets import Asset, Pin
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.experiments import Criterion, EvaluationRun, Experiment, ExperimentCandidate, ExperimentState
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.replays import Review
from onrecord.domain.views import View, plain
from onrecord.executions.views import setup_view
from onrecord.experiments.backtest_views import then_and_now
from onrecord.experiments.design import candidates_of
from onrecord.experiments.lifecycle import runs_of, spent_on, state_of, tally
from onrecord.scoring.views import calibrations_for
from onrecord.store.store import Store
from onrecord.store.tables import TABLES


def candidate_view(store: Store, candidate: ExperimentCandidate) -> View:
    return plain(candidate, "number") | {"configuration": setup_view(store.get(Setup, candidate.setup_id))}


def run_view(store: Store, run: EvaluationRun) -> View:
    candidate, so_far = store.get(ExperimentCandidate, run.candidate_id), tally(store, run)
    view = plain(run) | vars(so_far) | {"candidate": candidate.name, "reason": store.value(run.id, "reason")}
    failed = store.last(WorkflowExecution, run_id=run.id, status="FAILED") if so_far.failed else None
    error = failed and {
        "execution_id": failed.id,
        "error": (store.value(failed.id, "summary") or {}).get("error"),
    }
    return view | {"sample_error": error}


def leaderboard_view(store: Store, leaderboard: Leaderboard) -> View:
    view: View = plain(leaderboard)
    evidence = {key: view.pop(key) for key in ("run_ids", "criterion_ids", "evidence_digest")}
    published = {
        "id": leaderboard.id if leaderboard.revision else None,
        "strategy": leaderboard.ranking.strategy,
    }
    standing: View = view.pop("standing")
    used = store.find(Criterion, id=leaderboard.criterion_ids)
    ranked = list({one.metrics[0].name: one for one in used if one.basis}.values())  # a later one takes over the name
    beside = calibrations_for(store, leaderboard, ranked) | {"reviews": reviews_of(store, leaderboard.id)}
    beside["evaluators"] = [_criterion_view(one) for one in ranked]
    return view | published | standing | {"evidence": evidence} | beside


def experiment_view(store: Store, experiment: Experiment) -> View:
    state = state_of(store, experiment.id)
    latest = store.last(Leaderboard, experiment_id=experiment.id)
    dataset = store.get(Asset, experiment.dataset.id)
    criteria = [one for one in store.find(Criterion, experiment_id=experiment.id) if one.basis]
    by_candidates, by_judges = spent_on(store, experiment.id)
    return plain(experiment) | {
        "status": state.status,
        "reason": store.value(state.id, "reason"),
        "options": state.options.model_dump(),
        "dataset": experiment.dataset.model_dump() | dataset.spec,
        "evaluators": [_criterion_view(one) for one in criteria] or [pin.model_dump() for pin in experiment.evaluators],
        "candidates": [candidate_view(store, candidate) for candidate in candidates_of(store, experiment.id)],
        "runs": [run_view(store, run) for _, run in runs_of(store, experiment.id)],
        "sample_unscored": _sample_unscored(store, experiment) if latest else None,
        "known_spend_usd": {"candidates": by_candidates, "judges": by_judges},
        "leaderboard": latest and leaderboard_view(store, latest),
    }


def _criterion_view(criterion: Criterion) -> View:
    pin: Pin = criterion.evaluator
    own = criterion.model_dump(include={"evaluator_type", "evaluator_version", "metrics"})
    return pin.model_dump() | own | {"left_out": len(criterion.left_out)}


def _sample_unscored(store: Store, experiment: Experiment) -> View | None:
    result = store.last(EvaluationResult, TABLES[EvaluationResult].c.unscored, experiment_id=experiment.id)
    if result is None:
        return None
    reason = (store.value(result.id, "verdict") or {}).get("reason")
    return {"execution_id": result.execution_id, "evaluator": result.evaluator_name, "reason": reason}


def reviews_of(store: Store, target_id: str) -> list[View]:
    """Oldest first. The last one stands."""
    return [review_view(store, review) for review in store.find(Review, target_id=target_id)]


def review_view(store: Store, review: Review) -> View:
    return plain(review) | {"reason": store.value(review.id, "reason")}


def state_view(store: Store, state: ExperimentState) -> View:
    return plain(state) | {"reason": store.value(state.id, "reason")}


def criterion_view(_: Store, criterion: Criterion) -> View:
    return plain(criterion)


def experiment_rows(store: Store, experiments: list[Experiment]) -> list[View]:
    return [experiment_view(store, one) for one in experiments]


def whole_experiment_view(store: Store, experiment: Experiment) -> View:
    backtest = {"backtest": then_and_now(store, experiment.id)} if experiment.origin == "backtest" else {}
    return experiment_view(store, experiment) | backtest
