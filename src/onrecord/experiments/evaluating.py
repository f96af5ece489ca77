"""Scores what is stored, without calling its model again."""

from onrecord.assets.design import Part, StoredParts
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Experiment, RunOptions
from onrecord.domain.ids import short_id
from onrecord.domain.record import Record
from onrecord.evaluators import load_evaluator
from onrecord.executions.recorded import ERASED, evidence_of, lacking_in
from onrecord.experiments import lifecycle
from onrecord.experiments.criteria import criteria_of
from onrecord.experiments.design import design_of
from onrecord.experiments.planning import PlannedCriterion, plan_criteria
from onrecord.scoring.classes import with_classes
from onrecord.scoring.preflight import check_models, metrics_of
from onrecord.scoring.scorers import Scorer, Scoring
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.work.calls import working
from onrecord.work.listener import Listener


def check_evaluation(store: Store, found: Record, evaluators: list[Part], options: RunOptions) -> None:
    if isinstance(found, Experiment):
        lifecycle.state_of(store, found.id).require("COMPLETED", "evaluated")
    elif not isinstance(found, WorkflowExecution):
        raise BadInput("Only an execution (exe_…) or an experiment (exp_…) can be evaluated.")
    elif found.status != "SUCCEEDED":
        raise Forbidden(f"{short_id(found.id)} is {found.status}, so it has no output to score.")
    elif lacking_in(found, evidence_of(store, found)) == [ERASED]:
        raise Forbidden(f"{short_id(found.id)} cannot be scored. {ERASED}")
    metrics_of(evaluators)
    check_models([model for part in evaluators for model in load_evaluator(part.spec).models], options.budget_usd)


async def evaluate(
    store: Store, found: Record, evaluators: list[Part], options: RunOptions, listener: Listener
) -> list[str]:
    """Scores an execution or an experiment, and returns the reasons why work is left."""
    check_evaluation(store, found, evaluators, options)
    if isinstance(found, Experiment):
        return await _evaluate_experiment(store, found, evaluators, options, listener)
    return await _evaluate_execution(store, store.get(WorkflowExecution, found.id), evaluators, options)


async def _evaluate_execution(
    store: Store, execution: WorkflowExecution, evaluators: list[Part], options: RunOptions
) -> list[str]:
    scorers = [Scorer.of(part.save(store)) for part in evaluators]
    async with working(store, options) as (caller, commits):
        scoring = Scoring(store, caller, commits, retrospective=True)
        await scoring.score([execution], lambda _: scorers)
    return scoring.unfinished


async def _evaluate_experiment(
    store: Store, experiment: Experiment, evaluators: list[Part], options: RunOptions, listener: Listener
) -> list[str]:
    """Scores every answer, and only then adds the evaluators to the experiment, so no ranking sees half of them."""
    state = lifecycle.state_of(store, experiment.id)
    design, runs = (
        design_of(StoredParts(store), experiment, state.options, to_run=False),
        lifecycle.runs_of(store, experiment.id),
    )
    evaluators = [with_classes(store, part, design.dataset) for part in evaluators]
    run_ids = {candidate.name: run.id for candidate, run in runs}
    planned = [PlannedCriterion(part, True, [], list(run_ids)) for part in evaluators]
    if experiment.origin == "experiment":
        matchings = {candidate.name: lifecycle.matching_of(store, run) for candidate, run in runs}
        planned = plan_criteria(store, design, evaluators, dict.fromkeys(run_ids, evaluators), matchings, listener)
    criteria = [lifecycle.criterion_of(store, experiment.id, one, run_ids) for one in planned]
    totals = {run.id: run.succeeded for _, run in runs}
    async with working(store, options, lifecycle.history_for(store, experiment.id)) as (caller, commits):
        scoring = Scoring(store, caller, commits, retrospective=True)
        await scoring.score_runs(criteria, totals, listener)
        if suspects := set(scoring.loop.left.suspects):  # no record would keep them, so their second pass is now
            scoring = Scoring(store, caller, commits, suspects, retrospective=True)
            await scoring.score_runs(criteria, totals, listener)
    if not scoring.unfinished:
        current = {one.evaluator.name: one for one in criteria_of(store, experiment.id) if one.basis}
        have = {(one.evaluator.id, *one.run_ids) for one in current.values()}
        store.commit(
            [Write("criterion.created", one) for one in criteria if (one.evaluator.id, *one.run_ids) not in have]
        )
    return scoring.unfinished
