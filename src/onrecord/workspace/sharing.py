"""One worker's turn at a job. Experiments and drift studies are shared; any other job is done whole."""

import time
from collections.abc import Callable

from onrecord.domain.experiments import Experiment, ExperimentState, RunOptions
from onrecord.domain.jobs import Job
from onrecord.domain.replays import DriftStudy
from onrecord.experiments.lifecycle import state_of
from onrecord.experiments.running import finish, passing, while_current
from onrecord.providers import concurrency_limit
from onrecord.replays.studies import StudyPass
from onrecord.work.loop import Leftover
from onrecord.work.strands import Outcome, StrandStore
from onrecord.workspace.performing import Silent, perform

TURN_S = 10.0  # then the strand is queued again, so that other jobs and new workers get their turn
_TURN_PER_SET_UP = 20


async def take_turn(store: StrandStore, job: Job) -> Outcome | None:
    # With `stop_early`, each round waits for the last, so one worker does them all.
    if job.kind == "experiment" and not store.get(Experiment, job.record_id).stop_early:
        state = state_of(store, job.record_id)
        return await while_current(store, state, lambda: _experiment_turn(store, state))
    if job.kind == "study":
        return await _study_turn(store, job)
    await perform(store, job)
    return None


def _time_is_up(began: float) -> Callable[[], bool]:
    """Returns a test for a turn's end. Setting up reads all that is done, so a large job gets long turns."""
    now = time.monotonic()
    end = now + max(TURN_S, _TURN_PER_SET_UP * (now - began))
    return lambda: time.monotonic() > end


async def _experiment_turn(store: StrandStore, state: ExperimentState) -> Outcome | None:
    strand, concurrency, began = store.strand, state.options.concurrency, time.monotonic()
    width = strand.width(concurrency)
    async with passing(store, store.get(Experiment, state.experiment_id), state, width, Silent()) as executing:
        if strand.stage == "close":
            _recall(store, executing.loop.left)
            await finish(executing, state)
            return None
        if strand.stage == "open":
            # One worker tries each set-up first, so that a bad one costs no more calls than it would alone.
            alone = any(concurrency_limit(model) for lane in executing.lanes for model in lane.models)
            rest = await executing.execute(range(executing.cases), width, lambda: not alone and executing.tried)
        else:
            for lane in executing.lanes:
                lane.proven = True
            time_is_up = _time_is_up(began)

            def enough() -> bool:
                executing.notice_failed_runs()
                return time_is_up()

            rest = await executing.execute(strand.items(executing.cases, concurrency), width, enough)
    return Outcome(rest, min(concurrency, executing.cases - (rest or 0)), [vars(executing.loop.left)])


def _recall(store: StrandStore, left: Leftover) -> None:
    """Gathers what every strand left over."""
    for note in store.notes():
        left.add(Leftover(**note))


async def _study_turn(store: StrandStore, job: Job) -> Outcome | None:
    strand, began, study = store.strand, time.monotonic(), store.get(DriftStudy, job.record_id)
    if study.sealed:
        return None
    concurrency = RunOptions(**store.value(job.id, "arguments") or {}).concurrency
    replaying = StudyPass(store, study, Silent())
    if strand.stage == "close":
        _recall(store, replaying.left)
        replaying.conclude()
        return None
    if strand.stage == "open":
        alone = any(map(concurrency_limit, replaying.models()))
        return Outcome(0, 1 if alone else min(concurrency, replaying.total))
    rest = await replaying.replay(
        strand.items(replaying.total, concurrency), strand.width(concurrency), _time_is_up(began)
    )
    return Outcome(rest, notes=[vars(replaying.left)])
