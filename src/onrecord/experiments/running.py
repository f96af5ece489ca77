"""Takes a RUNNING experiment as far as it will go. Calling it again finds what is left."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from onrecord.analysis.wording import counted
from onrecord.domain.content import Content
from onrecord.domain.errors import Conflict
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment, ExperimentState
from onrecord.experiments.cancelling import seal_abandoned
from onrecord.experiments.criteria import criteria_of, replace_outdated
from onrecord.experiments.executing import Pass
from onrecord.experiments.leaderboards import make_leaderboard
from onrecord.experiments.lifecycle import (
    WITHHELD,
    advance,
    close_run,
    history_for,
    lost_a_case,
    runs_of,
    state_of,
    tally,
)
from onrecord.experiments.racing import race
from onrecord.experiments.unused_choices import unused_choice
from onrecord.scoring.scorers import Scoring
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.work.calls import working
from onrecord.work.listener import Listener
from onrecord.workflows.host import Hosts

T = TypeVar("T")
_LOOK_FOR_CANCEL_EVERY_S = 0.5


async def continue_experiment(store: Store, experiment: Experiment, listener: Listener) -> None:
    state = state_of(store, experiment.id)

    async def work() -> None:
        async with passing(store, experiment, state, state.options.concurrency, listener) as executing:
            if experiment.stop_early:
                await race(executing, scoring := _scoring_for(executing), state.options.concurrency)
                _close(executing, scoring, state)
            else:
                await executing.execute(range(executing.cases), state.options.concurrency)
                await finish(executing, state)

    await while_current(store, state, work)


async def while_current(store: Store, state: ExperimentState, work: Callable[[], Coroutine[Any, Any, T]]) -> T | None:
    """Does the work. Returns None if the experiment is not RUNNING, or is cancelled or retried meanwhile."""
    result = await _until_superseded(store, state, work) if state.status == "RUNNING" else None
    seal_abandoned(store, state.experiment_id)
    return result


async def _until_superseded(
    store: Store, state: ExperimentState, work: Callable[[], Coroutine[Any, Any, T]]
) -> T | None:
    task, result = asyncio.create_task(work()), None
    try:
        while not task.done() and state_of(store, state.experiment_id).number == state.number:
            await asyncio.wait([task], timeout=_LOOK_FOR_CANCEL_EVERY_S)
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError, Conflict):  # a conflict is a `cancel` that came first
            result = await task
    return result


@asynccontextmanager
async def passing(
    store: Store, experiment: Experiment, state: ExperimentState, width: int, listener: Listener
) -> AsyncIterator[Pass]:
    replace_outdated(store, experiment.id, listener)
    history = history_for(store, experiment.id)
    async with working(store, state.options, history) as (caller, commits), Hosts(width) as hosts:
        caller.notice = listener.notice
        yield Pass(store, experiment, caller, commits, hosts, listener, history.suspects)


async def finish(executing: Pass, state: ExperimentState) -> None:
    """Scores the answers, closes the runs that are done, and pauses or ends the experiment."""
    scoring = _scoring_for(executing)
    await executing.score(scoring, criteria_of(executing.store, executing.experiment.id), executing.listener)
    _close(executing, scoring, state)


def _scoring_for(executing: Pass) -> Scoring:
    return Scoring(executing.store, executing.caller, executing.commits, executing.suspects)


def _close(executing: Pass, scoring: Scoring, state: ExperimentState) -> None:
    store, experiment = executing.store, executing.experiment
    closing = [
        close_run(store, run, unused_choice(store, candidate, run) if so_far.succeeded else _first_error(store, run))
        for candidate, run in runs_of(store, experiment.id)
        if not run.sealed and run.id not in scoring.unfinished_runs
        if (so_far := tally(store, run)).succeeded + so_far.failed == run.cases * experiment.repeats
    ]
    store.commit(closing)
    calls, verdicts = executing.loop.left, scoring.loop.left
    reasons = [*calls.reasons(f"of {executing.total:,} executions"), *scoring.unfinished]
    left = [*calls.stored(), *verdicts.stored()]
    conclude(store, experiment, state, reasons, left, is_scored=not scoring.unfinished_runs)


def _first_error(store: Store, run: EvaluationRun) -> str:
    failed = next(store.find(WorkflowExecution, run_id=run.id))
    return f"No case succeeded: {(store.value(failed.id, 'summary') or {}).get('error')}"


def conclude(
    store: Store,
    experiment: Experiment,
    state: ExperimentState,
    unfinished: list[str],
    left: list[Content],
    *,
    is_scored: bool = True,
) -> None:
    runs = [run for _, run in runs_of(store, experiment.id)]
    if (waiting := sum(not run.sealed for run in runs)) or not is_scored:
        reason = "\n".join(unfinished) or f"{counted(waiting, 'run')} did not finish."
        if unfinished and lost_a_case(store, experiment, state.created_at):  # the errors were met before the erasure
            reason = WITHHELD
        advance(store, state, "pause", reason=reason, pieces=left)
    elif all(run.status == "FAILED" for run in runs):
        advance(store, state, "fail", reason="No run completed.", pieces=left)
    elif experiment.origin == "backtest":
        advance(store, state, "complete", pieces=left)
    else:
        leaderboard = make_leaderboard(store, experiment, experiment.ranking)
        advance(store, state, "complete", [Write("leaderboard.published", leaderboard)], pieces=left)
