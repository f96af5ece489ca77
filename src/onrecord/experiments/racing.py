"""Runs an experiment with `stop_early` in rounds, and after each stops the candidates that have lost."""

from onrecord.analysis.measures import measure_named
from onrecord.analysis.sampling import random_order
from onrecord.analysis.stopping import Race, looks, to_stop
from onrecord.analysis.wording import counted
from onrecord.domain.experiments import Criterion
from onrecord.experiments.criteria import criteria_of
from onrecord.experiments.executing import Pass
from onrecord.experiments.leaderboards import basis_of, gather
from onrecord.experiments.lifecycle import runs_of, stop_run, tally
from onrecord.experiments.unused_choices import unused_choice
from onrecord.scoring.scorers import Scoring
from onrecord.work.listener import Listener


async def race(executing: Pass, scoring: Scoring, width: int) -> None:
    """Executes and scores round after round. It ends at the first round that cannot be finished, for `retry`.

    What is stopped depends on the stored scores alone, so a pass may be killed at any point.
    """
    store, experiment = executing.store, executing.experiment
    order = random_order(experiment.order_seed or "", executing.cases).tolist()
    criteria, start = criteria_of(store, experiment.id), 0
    done = next((place for place, case in enumerate(order) if not executing.has_done(case)), len(order))
    ends = [*looks(len(order)), len(order)]
    for end in ends[max(0, sum(one <= done for one in ends) - 1) :]:  # an earlier pass may have died before its look
        await executing.execute(order[start:end], width)
        await executing.score(scoring, criteria, Listener())
        if end == len(order) or executing.loop.first_stop or scoring.unfinished_runs:
            return
        if not _look(executing, criteria, end):
            return
        start = end


def _look(executing: Pass, criteria: list[Criterion], cases: int) -> bool:
    """Stops those that have lost after so many cases. Says whether there is another round to run."""
    store, experiment, ranking = executing.store, executing.experiment, executing.experiment.ranking
    runs = runs_of(store, experiment.id)
    running = {candidate.name: run for candidate, run in runs if not run.sealed}
    if any(sum(vars(tally(store, run)).values()) < cases * experiment.repeats for run in running.values()):
        return False  # another delivery of the job has some of the round
    if any(unused_choice(store, candidate, run) for candidate, run in runs if not run.sealed):
        return True  # its scores say nothing of its model so far, and it may yet fail for that
    basis, everyone = basis_of(criteria), [gather(store, *one, experiment.repeats, criteria) for one in runs]
    measure = measure_named(ranking.strategy, basis.metrics, ranking, everyone)
    so_far = Race.among(measure, everyone, cases, basis.versions, ranking.max_missing)
    stopped = to_stop(so_far, [one for one in everyone if one.name in running])
    store.commit([stop_run(store, running[name], cases) for name in stopped])
    for name, why in stopped.items():
        executing.drop(running[name].id)
        outcome = "has lost" if why == "lost" else "is the only one left"
        executing.listener.notice(f"{name} {outcome}, and is stopped after {counted(cases, 'case')}.")
    return len(stopped) < len(running)
