"""Scores a sample of a workflow's executions with the monitor's evaluators, within its budget."""

import hashlib
import math
from collections.abc import Sequence

from onrecord.analysis.changes import level
from onrecord.assets.design import StoredParts
from onrecord.domain.errors import OnrecordError
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.experiments import RunOptions
from onrecord.domain.monitors import BUDGET_DAYS
from onrecord.monitors.alerting import Check
from onrecord.monitors.readings import Ended, ended_in, ranges, start_of_reference
from onrecord.monitors.signals import observe_scores
from onrecord.monitors.watch import Sampled
from onrecord.providers.budget import Spent
from onrecord.scoring.scorers import Scorer, Scoring
from onrecord.store.store import batches
from onrecord.work.calls import working
from onrecord.work.history import History
from onrecord.work.threads import run_here

_AT_ONCE = 200
_FEWEST_TO_JUDGE = 10  # results, before it counts that most of them are unscored
_BUDGET_SPENT = f"The budget for {BUDGET_DAYS} days is spent. Raise it, or score a smaller sample."


def is_sampled(execution_id: str, share: float) -> bool:
    """Picks an execution by a hash of its id, so that a check that is repeated picks the same ones."""
    return int.from_bytes(hashlib.sha256(execution_id.encode()).digest()[:8]) < share * 2**64


def score_sample(check: Check) -> None:
    """Brings each evaluator up to where the monitor has read. One that is stuck does not hold up the others."""
    store, watch, problems = check.store, check.watch, []
    assets = {pin.id: StoredParts(store)[pin.id].as_computed_here.save(store) for pin in check.settings.evaluators}
    watch.sampled = {key: _progress(check, asset.id, watch.sampled.get(key)) for key, asset in assets.items()}
    scored = sum(one.count for one in watch.sampled.values())
    for key, asset in assets.items():
        try:
            problem = _catch_up(check, Scorer.of(asset), watch.sampled[key]) or _unscorable(check, asset.id)
        except OnrecordError as error:
            problem = error.for_the_record()
        problems += [f"{asset.pin}: {problem}"] if problem else []
    if problems or not assets or scored < sum(one.count for one in watch.sampled.values()):
        check.report("scoring", "\n".join(problems) or None)


def _progress(check: Check, evaluator_id: str, earlier: Sampled | None) -> Sampled:
    """Gives how far an evaluator has got. One that is new, or that an upgrade has revised, begins with a reference."""
    if earlier and earlier.evaluator_id == evaluator_id:
        return earlier
    started = max(check.registered, earlier.position if earlier else 0)
    reference = start_of_reference(check.store, check.watch.workflow, started)
    return Sampled(evaluator_id=evaluator_id, position=max(reference, check.watch.floor), started=started)


def _catch_up(check: Check, scorer: Scorer, sampled: Sampled) -> str | None:
    """Returns why it could not. What a spent budget keeps unscored is passed over, and all else waits."""
    problem, watch = None, check.watch
    for first, last in ranges(sampled.position, watch.position):
        ended = ended_in(check.store, watch.workflow, first, last)
        picked = (one for one in ended if one[1].status == "SUCCEEDED" and is_sampled(one[1].id, check.settings.sample))
        for page in batches(picked, _AT_ONCE):
            if problem is None:
                problem = run_here(_score(check, scorer, sampled, [execution for _, execution in page]))
            if problem and problem != _BUDGET_SPENT:
                return problem
            results = _results(check, scorer, [execution for _, execution in page])
            check.spend(math.fsum(one.spent_usd for one in results.values()))
            observe_scores(check, "sample", _in_order(page, results), sampled.started)
            sampled.position, sampled.suspects, sampled.count = page[-1][0] + 1, [], sampled.count + len(results)
            check.commit()
        sampled.position = last
    return problem


async def _score(check: Check, scorer: Scorer, sampled: Sampled, executions: Sequence[WorkflowExecution]) -> str | None:
    already = math.fsum(one.spent_usd for one in _results(check, scorer, executions).values())
    options, history = RunOptions(budget_usd=check.budget_left()), History(Spent(already, dict(sampled.costs)))
    async with working(check.store, options, history) as (caller, commits):
        scoring = Scoring(check.store, caller, commits, sampled.suspects, retrospective=True)
        await scoring.score(executions, lambda _: [scorer])
    left = scoring.loop.left
    sampled.suspects, sampled.costs = [*sampled.suspects, *left.suspects], caller.budget.history
    check.spend(left.controls_usd)
    return _BUDGET_SPENT if caller.budget.has_refused else " ".join(scoring.unfinished) or None


def _results(check: Check, scorer: Scorer, executions: Sequence[WorkflowExecution]) -> dict[str, EvaluationResult]:
    """Finds the scores that were given after the fact. One from the workflow's own evaluator is watched as that."""
    ids = [one.id for one in executions]
    found = check.store.find(EvaluationResult, execution_id=ids, evaluator_id=scorer.asset.id, check_for="")
    return {one.execution_id: one for one in found if one.retrospective}


def _in_order(page: Sequence[Ended], results: dict[str, EvaluationResult]) -> list[tuple[int, EvaluationResult]]:
    return [(position, results[execution.id]) for position, execution in page if execution.id in results]


def _unscorable(check: Check, evaluator_id: str) -> str | None:
    """Says why, if an evaluator has given no score to most executions."""
    family = check.watch.families.get(f"unscored sample {evaluator_id}")
    if family is None or (unscored := level(family.history, "")).count < _FEWEST_TO_JUDGE or unscored.mean <= 0.5:
        return None
    if family.metric and check.has_open("unscored", family.metric.name):
        return None
    example = check.store.last(EvaluationResult, evaluator_id=evaluator_id, unscored=True)
    reason = example and (check.store.value(example.id, "verdict") or {}).get("reason")
    return f"It gave no score to {unscored.mean:.0%} of the sample. {reason or ''}".strip()
