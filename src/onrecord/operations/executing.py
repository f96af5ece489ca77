"""One pass over an experiment's unfinished executions, the candidates taking turns case by case."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from sqlalchemy import select

from onrecord.domain.assets import Asset
from onrecord.domain.calls import Model
from onrecord.domain.content import Content, ContentRef
from onrecord.domain.executions import Setup, Step, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment, ExperimentCandidate
from onrecord.domain.identity import case_ids
from onrecord.domain.ids import timestamp
from onrecord.domain.values import subjects_in
from onrecord.operations.design import StoredParts
from onrecord.operations.lifecycle import close_run, matching_of, runs_of, tally
from onrecord.operations.listener import Listener, Progress
from onrecord.operations.planning import Matching
from onrecord.operations.replay_execution import derived_journal, evidence_of, lacking_in
from onrecord.operations.reuse import EarlierAnswers
from onrecord.runtime.calling import Blocked, Caller, Exhausted, Unfinished, target_of
from onrecord.runtime.concurrency import work_through
from onrecord.runtime.executor import Adapter, PromptAdapter, WorkflowAdapter, result_of, start_of
from onrecord.runtime.journal import Journal, Result, Summary
from onrecord.runtime.workflows.director import Director, tape_of
from onrecord.runtime.workflows.host import CannotLoad, Hosts
from onrecord.store.assets import dataset_rows, roles_of
from onrecord.store.group_commit import GroupCommit
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES

_executions = TABLES[WorkflowExecution]
_REJECTIONS = ("bad_request", "unknown_model")
_LOOK_AT_RUNS_EVERY_S = 0.5


@dataclass(eq=False)
class Lane:
    """One run's share of the pass."""

    candidate: ExperimentCandidate
    run: EvaluationRun
    setup: Setup
    adapter: Adapter
    models: list[Model]
    dataset: Asset
    matching: Matching
    done: bytearray  # by case and repeat
    begun: dict[int, str]  # executions that an earlier pass left unfinished
    succeeded: int
    left: int
    rejected: int = 0
    stopped: bool = False
    # Until a request is accepted they go one at a time, so that a bad set-up costs a few calls.
    proven: bool = False
    first: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(frozen=True, slots=True)
class Unit:
    lane: Lane
    case: int
    repeat: int
    row: Content
    judged_by: ContentRef | None


class Pass:
    def __init__(
        self,
        store: Store,
        experiment: Experiment,
        caller: Caller,
        commits: GroupCommit,
        hosts: Hosts,
        listener: Listener,
    ) -> None:
        self.store, self.experiment, self.caller = store, experiment, caller
        self.commits, self.hosts, self.listener = commits, hosts, listener
        self.parts = StoredParts(store)
        self.earlier = EarlierAnswers(store, caller.options.reuse)
        self.unfinished: dict[str, None] = {}  # why work is left, each reason once
        self.done = self.total = self.failed = 0
        self.lanes = [self._lane(candidate, run) for candidate, run in runs_of(store, experiment.id) if not run.sealed]
        datasets = {lane.dataset.id: lane.dataset for lane in self.lanes}
        self._case_ids = {key: list(case_ids(dataset_rows(store, one), roles_of(one))) for key, one in datasets.items()}
        self.exhausted: list[tuple[Lane, Journal, Exhausted]] = []
        self._priced = caller.budget.spent > 0
        self.cases = max((lane.run.cases for lane in self.lanes), default=0)
        self._looked_at_runs = time.monotonic()

    async def execute(self, cases: Iterable[int], width: int, enough: Callable[[], bool] = lambda: False) -> int | None:
        """Asks `enough` before each case, and gives the one that it stopped at."""
        rest = None

        def units() -> Iterator[Unit]:
            nonlocal rest
            case = None
            for unit in self._units(cases):
                if unit.case != case and enough():
                    rest = unit.case
                    return
                case = unit.case
                yield unit

        self._report()
        await work_through(units(), self._take, width)
        return rest

    @property
    def tried(self) -> bool:
        """Whether it is known of every run if its set-up works."""
        return all(lane.proven or lane.stopped or lane.succeeded or not lane.left for lane in self.lanes)

    def notice_failed_runs(self) -> None:
        """Another worker may have failed one."""
        if time.monotonic() > self._looked_at_runs + _LOOK_AT_RUNS_EVERY_S:
            self._looked_at_runs = time.monotonic()
            ended = {run.id for run in self.store.find(EvaluationRun, experiment_id=self.experiment.id, sealed=True)}
            for lane in self.lanes:
                lane.stopped = lane.stopped or lane.run.id in ended

    def _lane(self, candidate: ExperimentCandidate, run: EvaluationRun) -> Lane:
        repeats, design = self.experiment.repeats, self.parts.of_candidate(candidate)
        done, begun = bytearray(run.cases * repeats), {}
        columns = (_executions.c[name] for name in ("id", "case_number", "repeat", "sealed"))
        for row in self.store.stream(select(*columns).where(*self.store.where(_executions, run_id=run.id))):
            if row.sealed:
                done[row.case_number * repeats + row.repeat] = 1
            else:
                begun[row.case_number * repeats + row.repeat] = row.id
        so_far = tally(self.store, run)
        self.total, self.done, self.failed = (
            self.total + len(done),
            self.done + sum(done),
            self.failed + so_far.failed,
        )
        assert design.dataset
        return Lane(
            candidate,
            run,
            self.store.get(Setup, candidate.setup_id),
            design.build(),
            [design.model(key) for key in design.models],
            design.dataset.save(self.store),
            matching_of(self.store, run),
            done,
            begun,
            so_far.succeeded,
            len(done) - sum(done),
        )

    def _units(self, wanted: Iterable[int]) -> Iterator[Unit]:
        repeats, basis = self.experiment.repeats, self.experiment.dataset.id
        for cases in batches(wanted if self.lanes else (), 64):
            todo = [
                (lane, case, repeat)
                for case in cases
                for repeat in range(repeats)
                for lane in self._in_turn(case + repeat)
                if not lane.stopped and case < lane.run.cases and not lane.done[case * repeats + repeat]
            ]
            places = [(lane.dataset.id, lane.matching.rows[case]) for lane, case, _ in todo]
            labels = [(basis, row) for lane, case, _ in todo if (row := lane.matching.basis_rows[case]) is not None]
            pieces = self.store.at([*places, *labels])
            for (lane, case, repeat), place in zip(todo, places, strict=True):
                row, label = lane.matching.basis_rows[case], None
                if row is not None and (basis, row) != place:
                    label = ContentRef(owner=basis, position=row, commitment=pieces[basis, row].commitment.hex())
                yield Unit(lane, case, repeat, pieces[place], label)

    def _in_turn(self, turn: int) -> list[Lane]:
        """Nobody always goes first, since the second to send a passage may find it cached."""
        first = turn % len(self.lanes)
        return self.lanes[first:] + self.lanes[:first]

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
        if lane.stopped:
            return
        journal = self._open(unit)
        attempts_before = len(journal.summary.attempts)
        try:
            result = await self._result(unit, journal)
        except (Unfinished, asyncio.CancelledError) as stop:
            lane.stopped, lane.proven = lane.stopped or isinstance(stop, Blocked), True
            if len(journal.summary.attempts) > attempts_before:
                saved = await self.commits.commit(journal.write("execution.interrupted"))
                if saved and isinstance(stop, Exhausted):
                    journal.execution = cast(WorkflowExecution, saved)
                    self.exhausted.append((lane, journal, stop))
            if isinstance(stop, asyncio.CancelledError):
                raise
            if isinstance(stop, Blocked):
                self.unfinished[str(stop)] = None
            return
        await self._seal(lane, journal, result)
        if result.cause == "not_allowed":
            await self._fail_run(lane, result.error or "")
        elif result.cause not in _REJECTIONS or lane.succeeded:
            lane.proven = True
        elif not lane.proven:
            await self._count_rejection(lane, result)

    def _open(self, unit: Unit) -> Journal:
        lane, position = unit.lane, unit.lane.matching.rows[unit.case]
        if begun := lane.begun.get(unit.case * self.experiment.repeats + unit.repeat):
            return Journal.reopen(self.store, self.store.get(WorkflowExecution, begun))
        code = lane.setup.configuration.code
        place: dict[str, Any] = {
            "origin": self.experiment.origin,
            "workflow": code.name if code else None,
            "experiment_id": self.experiment.id,
            "run_id": lane.run.id,
            "case_number": unit.case,
            "repeat": unit.repeat,
        }
        if self.experiment.origin == "backtest":
            source = self.store.get(WorkflowExecution, unit.row.value["id"])
            return derived_journal(self.store, source, lane.setup, saw=source.saw[:2], **place)
        row = ContentRef(owner=lane.dataset.id, position=position, commitment=unit.row.commitment.hex())
        execution = self.store.new(
            WorkflowExecution,
            setup_id=lane.setup.id,
            saw=[row],
            judged_by=unit.judged_by,
            started_at=timestamp(),
            **place,
        )
        summary = Summary(of_workflow=code is not None)
        if not unit.row.erased:
            subject = roles_of(lane.dataset).get("subject")
            summary.case_id = self._case_ids[lane.dataset.id][position]
            summary.subjects = subjects_in(unit.row.value.get(subject)) if subject else []
        return Journal(execution, lane.setup, summary)

    async def _result(self, unit: Unit, journal: Journal) -> Result:
        adapter, execution = unit.lane.adapter, journal.execution

        async def ask(model: Model, body: bytes) -> Step:
            if earlier := self.earlier.find(target_of(model), body, unit.repeat, unit.lane.candidate.name, unit.case):
                return earlier
            if isinstance(adapter, WorkflowAdapter):
                return await self.caller.ask(model, body, suspect=execution.exhausted_passes > 0)
            return await self.caller.call(model, body, journal.summary.attempts, suspect=execution.exhausted_passes > 0)

        if unit.row.erased:
            return Result(cause="erased", error="The case was erased.")
        if not isinstance(adapter, WorkflowAdapter):
            return await adapter.execute(journal, unit.row.value, ask)
        if execution.source_execution_id:
            source = self.store.get(WorkflowExecution, execution.source_execution_id)
            saw = evidence_of(self.store, source)
            if lacking := lacking_in(source, saw):
                return Result(cause="not_replayable", error=" ".join(lacking))
        elif execution.revision:
            saw = self.store.seen(execution.saw[:2])
        else:
            saw = [unit.row, Content.of("start", start_of())]
            journal.see("start", saw[1].value)
        try:
            return await adapter.run(
                self.hosts, Director(self.store, journal, self.experiment.origin, ask, tape_of(saw)), saw
            )
        except CannotLoad as error:
            raise Blocked(str(error)) from None

    async def _seal(self, lane: Lane, journal: Journal, result: Result) -> None:
        await self.commits.commit(journal.seal(result))
        lane.succeeded, lane.left = lane.succeeded + (not result.cause), lane.left - 1
        self.done, self.failed = self.done + 1, self.failed + bool(result.cause)
        self._priced = self._priced or any(step.price for step in journal.steps)
        self._report()

    async def _count_rejection(self, lane: Lane, result: Result) -> None:
        """A run fails early once it is plain that the set-up is at fault, not a few long cases."""
        lane.rejected += 1
        declared = lane.adapter.model.params if isinstance(lane.adapter, PromptAdapter) else {}
        names_setting = result.cause == "unknown_model" or any(name in (result.error or "") for name in declared)
        enough = 3 if names_setting else min(20, max(3, int(self.experiment.ranking.max_missing * len(lane.done)) + 1))
        if lane.rejected >= enough:
            await self._fail_run(lane, f"Its first {lane.rejected} requests were all refused: {result.error}")

    async def _fail_run(self, lane: Lane, reason: str) -> None:
        if not lane.stopped:
            lane.stopped, self.total = True, self.total - lane.left
            await self.commits.commit(close_run(self.store, lane.run, reason))

    async def judge_exhausted(self) -> None:
        """A case that outlasts the back-off in two passes, while others succeed, is itself at fault."""
        left = []
        for lane, journal, stop in self.exhausted:
            if lane.succeeded and not stop.endpoint.blocked and stop.step.cause != "rate_limit":
                journal.changes["exhausted_passes"] = passes = journal.execution.exhausted_passes + 1
                if passes == 2:
                    await self._seal(lane, journal, result_of(journal.step(stop.step)))
                    continue
                await self.commits.commit(journal.write("execution.exhausted"))
            left.append(stop)
        if left and not self.unfinished:
            self.unfinished[f"{len(left):,} of {self.total:,} executions outlasted the back-off. {left[0]}"] = None

    def _report(self) -> None:
        spent = self.caller.budget.spent if self._priced else None
        self.listener.progress(Progress("Running", self.done, self.total, self.failed, spent))
