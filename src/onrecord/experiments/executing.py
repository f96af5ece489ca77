"""One pass over an experiment's unfinished executions, the candidates taking turns case by case."""

import asyncio
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import cast

from onrecord.assets.design import StoredParts
from onrecord.domain.calls import REJECTIONS, Model
from onrecord.domain.cases import Case
from onrecord.domain.content import Content
from onrecord.domain.executions import Step, WorkflowExecution
from onrecord.domain.experiments import Criterion, EvaluationRun, Experiment
from onrecord.experiments.backtest_cases import BacktestCases
from onrecord.experiments.lanes import Lane, Opener, Unit, units_of
from onrecord.experiments.lifecycle import close_run, runs_of
from onrecord.experiments.reuse import EarlierAnswers
from onrecord.providers.calling import Blocked, Caller, Exhausted, Unfinished
from onrecord.scoring.answers import Answer
from onrecord.scoring.scorers import Scoring, evaluation_write
from onrecord.store.assets import roles_of
from onrecord.store.group_commit import GroupCommit
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.work.listener import Listener, Progress
from onrecord.work.loop import Loop, Task
from onrecord.workflows.adapters import PromptAdapter, WorkflowAdapter, result_of, start_of
from onrecord.workflows.director import Director
from onrecord.workflows.host import CannotLoad, Hosts
from onrecord.workflows.journal import Journal, Result

_MANY = 32
_SHORT_ANSWER = 500
_TOO_LONG = re.compile(r"context.(length|window|limit)|too long", re.IGNORECASE)
_LOOK_AT_RUNS_EVERY_S = 0.5


class Pass:
    def __init__(
        self,
        store: Store,
        experiment: Experiment,
        caller: Caller,
        commits: GroupCommit,
        hosts: Hosts,
        listener: Listener,
        suspects: Collection[str],
    ) -> None:
        self.store, self.experiment, self.caller = store, experiment, caller
        self.commits, self.hosts, self.listener = commits, hosts, listener
        self.parts = StoredParts(store)
        self._backtest = BacktestCases(self.parts, hosts)
        self.earlier = EarlierAnswers(store, caller.options.reuse)
        self.suspects, self.loop = suspects, Loop(caller, suspects)
        runs = [(candidate, run) for candidate, run in runs_of(store, experiment.id) if not run.sealed]
        self.lanes, self._opener = [Lane(self.parts, experiment, *one) for one in runs], Opener(store)
        self.total = sum(len(lane.done) for lane in self.lanes)
        self.done = self.total - sum(lane.left for lane in self.lanes)
        self.failed = self.done - sum(lane.succeeded for lane in self.lanes)
        self._priced = caller.budget.spent > 0
        self.cases = max((lane.run.cases for lane in self.lanes), default=0)
        self._looked_at_runs, self._sealing = time.monotonic(), asyncio.Lock()

    async def execute(self, cases: Iterable[int], width: int, enough: Callable[[], bool] = lambda: False) -> int | None:
        """Executes what is left of the cases. If `enough` ends that early, returns the case that it stopped at."""
        self._report()
        # With many calls at once, spare workers fill the slots of those that wait for their commit.
        self._slots = asyncio.Semaphore(width)
        tasks = map(self._task, units_of(self.store, self.lanes, cases))
        return await self.loop.work_through(tasks, width * 2 if width >= _MANY else width, enough)

    async def score(self, scoring: Scoring, criteria: list[Criterion], listener: Listener) -> None:
        totals = {lane.run.id: lane.succeeded for lane in self.lanes}
        if any(one.replaces for one in criteria):  # a run that has ended may have only the replaced criterion's scores
            totals = {run.id: run.succeeded for _, run in runs_of(self.store, self.experiment.id)} | totals
        await scoring.score_runs(criteria, totals, listener)

    def has_done(self, case: int) -> bool:
        """Tells whether every run had finished this case before the pass began."""
        repeats = self.experiment.repeats
        return all(all(lane.done[case * repeats : (case + 1) * repeats]) for lane in self.lanes)

    def drop(self, run_id: str) -> None:
        """Makes no further execution of a run."""
        lane = next(lane for lane in self.lanes if lane.run.id == run_id)
        lane.stopped, self.total = True, self.total - lane.left
        self._report()

    def _task(self, unit: Unit) -> Task:
        name = f"case {unit.case + 1} of {unit.lane.candidate.name}" + (
            f", repeat {unit.repeat + 1}" if unit.repeat else ""
        )
        return Task(name, partial(self._take, unit), partial(self._give_up, unit), unit.lane, unit.case)

    @property
    def tried(self) -> bool:
        """Tells whether each run's set-up has been tried, so that it is known to work or not."""
        return all(lane.proven or lane.stopped or lane.succeeded or not lane.left for lane in self.lanes)

    def notice_failed_runs(self) -> None:
        """Stops the runs that another worker has failed."""
        if time.monotonic() > self._looked_at_runs + _LOOK_AT_RUNS_EVERY_S:
            self._looked_at_runs = time.monotonic()
            ended = {run.id for run in self.store.find(EvaluationRun, experiment_id=self.experiment.id, sealed=True)}
            for lane in self.lanes:
                lane.stopped = lane.stopped or lane.run.id in ended

    async def _take(self, unit: Unit) -> None:
        lane = unit.lane
        if not lane.proven:
            async with lane.first:
                if not lane.proven:
                    await self._execute(unit)
                    return
        await self._execute(unit)

    async def _execute(self, unit: Unit) -> None:
        lane = unit.lane
        await self._slots.acquire()
        if lane.stopped:
            self._slots.release()
            return
        journal = self._opener.open(unit)
        if journal.execution.sealed:  # by another delivery of the job, since this pass began
            self._slots.release()
            self._count(lane, journal.execution.cause)
            return
        attempts_before = len(journal.summary.attempts)
        try:
            try:
                result = await self._result(unit, journal)
            finally:
                self._slots.release()
        except (Unfinished, asyncio.CancelledError) as stop:
            lane.stopped, lane.proven = lane.stopped or isinstance(stop, Blocked), True
            if len(journal.summary.attempts) > attempts_before:
                saved = await self.commits.commit(journal.write("execution.interrupted"))
                if saved is None and isinstance(stop, Exhausted):
                    return  # another delivery of the job has the case
                journal.execution, unit.interrupted = cast(WorkflowExecution, saved), journal
            raise
        await self._seal(lane, journal, result, unit)
        if result.cause == "not_allowed":
            await self._fail_run(lane, result.error or "")
        elif result.cause not in REJECTIONS or lane.succeeded:
            lane.proven = True
        elif not lane.proven:
            await self._count_rejection(lane, result)

    async def _give_up(self, unit: Unit, stop: Exhausted) -> None:
        assert unit.interrupted
        await self._seal(unit.lane, unit.interrupted, result_of(unit.interrupted.step(stop.step)))

    async def _result(self, unit: Unit, journal: Journal) -> Result:
        adapter, execution = unit.lane.adapter, journal.execution

        async def ask(model: Model, body: bytes) -> Step:
            if earlier := self.earlier.find(model, body, unit.repeat, unit.lane.candidate.name, unit.case):
                return earlier
            if isinstance(adapter, WorkflowAdapter):
                return await self.caller.ask(model, body)
            return await self.caller.call(model, body, journal.summary.attempts)

        if unit.row is None:
            return Result(cause="erased", error="The case was erased.")
        if not isinstance(adapter, WorkflowAdapter):
            return await adapter.execute(journal, unit.row, ask)
        try:
            if execution.source_execution_id:
                return await self._backtest.run(adapter, journal, ask, unit.lane.candidate.metadata.get("live", []))
            if execution.revision:
                saw = self.store.seen(execution.saw[:2])
            else:
                saw = [Content.of("row", unit.row), Content.of("start", start_of())]
                journal.see("start", saw[1].value)
            return (await adapter.run(self.hosts, Director(self.store, journal, "experiment", ask), saw))[0]
        except CannotLoad as error:
            raise Blocked(str(error)) from None

    async def _seal(self, lane: Lane, journal: Journal, result: Result, unit: Unit | None = None) -> None:
        try:
            # One for each turn of the loop, so that a burst of these does not hold up other calls and their timing.
            async with self._sealing:
                await asyncio.sleep(0)
        finally:  # the answer is paid for, even if the pass is being cancelled
            sealing = journal.seal(result)
            stored = self.commits.commit(sealing, *(self._compared(unit, journal, sealing) if unit else ()))
        await stored
        self._priced = self._priced or any(step.price for step in journal.steps)
        self._count(lane, result.cause)

    def _count(self, lane: Lane, cause: str | None) -> None:
        lane.succeeded, lane.left = lane.succeeded + (not cause), lane.left - 1
        self.done, self.failed = self.done + 1, self.failed + bool(cause)
        self._report()

    def _compared(self, unit: Unit, journal: Journal, sealing: Write) -> Iterator[Write]:
        output, roles = journal.summary.output, roles_of(unit.lane.dataset)
        if unit.row and not unit.judged_by and isinstance(output, str) and len(output) <= _SHORT_ANSWER:
            expected, question = unit.row.get(roles.get("expected", "")), unit.row.get(roles.get("question", ""))
            answer = Answer(Case(unit.row, output, expected, question), steps=journal.steps)
            for scorer, left_out in unit.lane.comparisons:
                if unit.case not in left_out and self.experiment.origin == "experiment":
                    execution = cast(WorkflowExecution, sealing.record)
                    yield evaluation_write(self.store, execution, scorer, scorer.score_now(answer), [], ())

    async def _count_rejection(self, lane: Lane, result: Result) -> None:
        """Fails a run early once it is plain that the set-up is at fault, not a few long cases."""
        lane.rejected += 1
        declared = lane.adapter.model.params if isinstance(lane.adapter, PromptAdapter) else {}
        error = "" if _TOO_LONG.search(result.error or "") else result.error or ""
        names_setting = result.cause == "unknown_model" or any(
            re.search(rf"\b{re.escape(name)}\b", error) for name in declared
        )
        enough = 3 if names_setting else min(20, max(3, int(self.experiment.ranking.max_missing * len(lane.done)) + 1))
        if lane.rejected >= enough:
            await self._fail_run(lane, f"Its first {lane.rejected} requests were all refused: {result.error}")

    async def _fail_run(self, lane: Lane, reason: str) -> None:
        if not lane.stopped:
            self.drop(lane.run.id)
            await self.commits.commit(close_run(self.store, lane.run, reason))

    def _report(self) -> None:
        spent = self.caller.budget.spent if self._priced else None
        self.listener.progress(Progress("Running", self.done, self.total, self.failed, spent))
