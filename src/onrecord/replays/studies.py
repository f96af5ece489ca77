"""A drift study: a cohort replayed several times each, and judged against its own noise."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

from sqlalchemy import Select, func, select

from onrecord.analysis.drift import ANALYSIS_REVISION, judge_study
from onrecord.assets.design import StoredParts
from onrecord.domain.calls import Model
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, Conflict, NotFound
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.experiments import RunOptions
from onrecord.domain.filters import Filters
from onrecord.domain.ids import timestamp
from onrecord.domain.limits import MAX_COHORT, MAX_REPEATS
from onrecord.domain.replays import DriftStudy, Replay, ReplayMode, Selection
from onrecord.domain.ways_out import WayOut
from onrecord.executions.filtering import execution_conditions
from onrecord.providers.calling import Exhausted
from onrecord.replays.cancelling import end_abandoned
from onrecord.replays.findings import completed
from onrecord.replays.observing import observe
from onrecord.replays.replaying import Replayer, mode_of, new_replay, replaying
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES
from onrecord.work.history import History, history_of
from onrecord.work.listener import Listener, Progress
from onrecord.work.loop import Leftover, Loop, Task
from onrecord.workflows.journal import Journal, Result

_executions, _evaluations, _replays = (TABLES[kind] for kind in (WorkflowExecution, EvaluationResult, Replay))
_LOOK_FOR_CANCEL_EVERY_S = 0.25


def _matching(store: Store, named: Sequence[str], filters: Filters) -> Select[Any]:
    picked = [store.get(WorkflowExecution, one).id for one in named]
    conditions = execution_conditions(store, filters) if filters.given or not named else []
    query = select(_executions.c.id).where(*store.where(_executions), *conditions)
    return query.where(_executions.c.id.in_(picked)) if named else query


def count_matching(store: Store, filters: Filters, named: Sequence[str] = ()) -> int:
    """Counts the executions that have ended, which is what a cohort without a limit would hold."""
    query = _matching(store, named, filters).where(_executions.c.status != "RUNNING")  # no index has `sealed`
    return int(store.rows(query.with_only_columns(func.count(_executions.c.id)))[0][0])


def studied(store: Store, filters: Filters, named: Sequence[str] = ()) -> tuple[Filters, int]:
    """Gives the filters that a study uses, and how many executions those match.

    Unless an origin is asked for, they keep to real decisions if any match. Experiments' answers would dilute those,
    or crowd them out of a limit.
    """
    if not (named or filters.origin or filters.experiment or filters.candidate):
        real = replace(filters, origin="production")
        if count := count_matching(store, real):
            return real, count
    return filters, count_matching(store, filters, named)


def cohort_of(store: Store, named: Sequence[str], filters: Filters, limit: int | None, listener: Listener) -> list[str]:
    """Returns the ids of the executions that have ended, oldest first."""
    if limit is not None and limit < 1:
        raise BadInput("The limit must be at least 1.")
    query = _matching(store, named, filters).add_columns(_executions.c.sealed)
    ended: list[str] = []
    running = 0
    for row in store.stream(query.order_by(_executions.c.id.desc())):
        if row.sealed:
            ended.append(row.id)
        else:
            running += 1  # it is left out, so it takes no place within the limit
        if len(ended) > MAX_COHORT:
            raise BadInput(f"More than {MAX_COHORT:,} executions match, which is the limit.", WayOut("give_limit"))
        if len(ended) == limit:
            break
    if running:
        listener.advise(
            "warning", f"{running:,} of the executions have not ended, and are left out.", WayOut("retry_one")
        )
    if not ended:
        raise NotFound("No execution that has ended matches.", WayOut("list", plural="executions"))
    return ended[::-1]


def request_study(
    store: Store,
    cohort: list[str],
    named: bool,
    filters: Filters,
    request: dict[str, Any],
    repeats: int,
    budget_usd: float | None,
    *,
    steps: bool,
    matched: int = 0,
) -> DriftStudy:
    """Stores a study. `matched` is how many executions a limit picked the cohort from."""
    if not 1 <= repeats <= MAX_REPEATS:
        raise BadInput(f"The repeats must be from 1 to {MAX_REPEATS}.")
    selection: Selection = "hand" if named or filters.subject else "cohort"
    selection = "outcome" if filters.decision or filters.status or filters.score or filters.label else selection
    stepwise = mode_of(steps=steps, allow=request["allow"], rebuild=request["rebuild"]) == "steps"
    study = store.new(
        DriftStudy,
        size=len(cohort),
        matched=matched if matched > len(cohort) else None,
        repeats=repeats,
        selection=selection,
        stepwise=stepwise,
        budget_usd=budget_usd,
    )
    about = [("subject", filters.subject.strip())] if filters.subject else []
    pieces = [Content.of("request", request | {"filters": filters.given}, about), Content.of("cohort", cohort)]
    return store.save("study.requested", study, pieces)


def _history_of(store: Store, study: DriftStudy) -> History:
    own = store.where(_replays, study_id=study.id)
    produced, replays = select(_replays.c.produced_execution_id).where(*own), select(_replays.c.id).where(*own)
    judged = _evaluations.c.execution_id.in_(produced) | _evaluations.c.check_for.in_(replays)
    executed = _executions.c.id.in_(produced)
    return history_of(store, [study.id], (_executions.c.setup_id, [executed]), (_evaluations.c.evaluator_id, [judged]))


def spent_on(store: Store, study: DriftStudy) -> float:
    return _history_of(store, study).spent.usd


async def continue_study(store: Store, study_id: str, concurrency: int, listener: Listener) -> None:
    study = store.get(DriftStudy, study_id)
    if not study.sealed:
        whole = StudyPass(store, study, listener)
        await whole.replay(range(whole.total), concurrency)
        whole.conclude()


class StudyPass:
    """One pass over a study.

    Replays are numbered round by round, so that two of one source do not share a moment's luck.
    """

    def __init__(self, store: Store, study: DriftStudy, listener: Listener) -> None:
        self.store, self.study, self.listener = store, study, listener
        self.request = store.value(study.id, "request") or {"reason": "Erased.", "allow": []}
        self.cohort: list[str] = store.value(study.id, "cohort")
        self.replays = {(one.source_execution_id, one.repeat): one for one in store.find(Replay, study_id=study.id)}
        self.left = Leftover()
        self.done, self.total = sum(one.sealed for one in self.replays.values()), study.size * study.repeats

    @cached_property
    def _setups(self) -> dict[str, str]:
        """Maps each source to its set-up."""
        store, query = self.store, select(_executions.c.id, _executions.c.setup_id)
        pages = (store.rows(query.where(*store.where(_executions, id=page))) for page in batches(self.cohort))
        return {row.id: row.setup_id for page in pages for row in page}

    def models(self) -> list[Model]:
        """Returns the models that the cohort's set-ups name."""
        parts, setups = StoredParts(self.store), (self.store.get(Setup, key) for key in set(self._setups.values()))
        assets = (parts[pin.id].save(self.store) for setup in setups for pin in setup.configuration.models.values())
        return [Model(**asset.spec) for asset in assets if not asset.received]

    async def replay(
        self, numbers: Iterable[int], width: int, enough: Callable[[], bool] = lambda: False
    ) -> int | None:
        """Makes the replays that are left. If `enough` ends that early, returns the number that it stopped at."""
        work, rest = asyncio.create_task(self._replay(numbers, width, enough)), None
        try:
            while not work.done() and not self._is_cancelled():
                await asyncio.wait([work], timeout=_LOOK_FOR_CANCEL_EVERY_S)
        finally:
            work.cancel()
            with suppress(asyncio.CancelledError, *[Conflict] * self._is_cancelled()):
                rest = await work
        if not self._is_cancelled():
            return rest
        end_abandoned(self.store, self.study.id)
        return None

    def _is_cancelled(self) -> bool:
        return self.store.get(DriftStudy, self.study.id).status == "CANCELLED"

    async def _replay(self, numbers: Iterable[int], width: int, enough: Callable[[], bool]) -> int | None:
        options = RunOptions(concurrency=width, budget_usd=self.study.budget_usd)
        history = _history_of(self.store, self.study)
        async with replaying(self.store, options, self.request, self.listener, history=history) as replayer:
            loop = Loop(replayer.caller, history.suspects)
            rest = await loop.work_through(self._tasks(replayer, numbers), width, enough)
        self.left.add(loop.left)
        return rest

    def _tasks(self, replayer: Replayer, numbers: Iterable[int]) -> Iterator[Task]:
        for number in numbers:
            repeat, place = divmod(number, self.study.size)
            key = self.cohort[place], repeat
            if key not in self.replays or not self.replays[key].sealed:
                attempt, give_up = partial(self._replay_once, replayer, key), partial(self._give_up, replayer, key)
                yield Task(f"replay {repeat + 1} of {key[0]}", attempt, give_up, self._setups[key[0]], number)

    async def _replay_once(self, replayer: Replayer, key: tuple[str, int]) -> None:
        store, (source_id, repeat), replay = self.store, key, None
        if key not in self.replays:
            source, reason = store.get(WorkflowExecution, source_id), self.request["reason"]
            mode: ReplayMode = "steps" if self.study.stepwise else "live"
            write = new_replay(
                store,
                source,
                reason,
                mode=mode,
                allow=self.request["allow"],
                rebuild=self.request.get("rebuild", False),
                study_id=self.study.id,
                repeat=repeat,
            )
            self.replays[key] = cast(Replay, write.record)
            replay = cast(Replay | None, await replayer.commits.commit(write))
        self._count(replayer, key, await replayer.carry_on(replay or store.get(Replay, self.replays[key].id)))

    async def _give_up(self, replayer: Replayer, key: tuple[str, int], stop: Exhausted) -> None:
        """Ends the replay as not replayable, since a call that gets no answer says nothing about drift."""
        replay = self.store.get(Replay, self.replays[key].id)
        writes = [completed(replay, "not_replayable", f"In two passes, while other requests were answered, {stop}")]
        produced = self.store.get(WorkflowExecution, replay.produced_execution_id or "")
        if not produced.sealed:
            journal = Journal.reopen(self.store, produced)
            journal.changes["config_hash"] = replay.config_hash
            writes.append(journal.seal(Result(cause=stop.step.cause, error=stop.step.error)))
        await replayer.commits.commit(*writes)
        self._count(replayer, key, self.store.get(Replay, replay.id))

    def _count(self, replayer: Replayer, key: tuple[str, int], ended: Replay) -> None:
        self.replays[key], self.done = ended, self.done + 1
        spent = replayer.caller.budget.spent or None
        self.listener.progress(Progress("Replaying", self.done, self.total, spent_usd=spent))

    def conclude(self) -> None:
        """Stores the findings, or why work is left. After a cancel there is neither."""
        try:
            self._conclude()
        except Conflict:
            if not self._is_cancelled():
                raise

    def _conclude(self) -> None:
        store, study = self.store, self.study
        if self.done < self.total:
            reason = "\n".join(self.left.reasons(f"of {self.total:,} replays")) or "Some replays did not finish."
            store.save("study.interrupted", study, [Content.of("interruption", reason), *self.left.stored()])
            return
        groups = [[self.replays[key, repeat] for repeat in range(study.repeats)] for key in self.cohort]
        observations, metrics = observe(store, groups)
        findings = judge_study(observations, metrics, study.selection, ANALYSIS_REVISION, study.stepwise)
        pieces = [
            Content.of("observations", [one.model_dump() for one in observations]),
            Content.of("metrics", {key: metric.model_dump() for key, metric in metrics.items()}),
            Content.of("conditions", self._conditions()),
        ]
        completed = study.model_copy(update={"status": "COMPLETED", "finished_at": timestamp(), "findings": findings})
        store.save("study.completed", completed, pieces)

    def _conditions(self) -> list[str]:
        """Returns what several replays could not hold.

        One replay's own, such as a claim's file, stays erasable with it.
        """
        sources: dict[str, set[str]] = {}
        for page in batches(self.replays.values()):
            findings = self.store.contents((one.id for one in page), ["findings"])
            for replay in page:
                said = findings[replay.id] and findings[replay.id][-1].value  # an erasure leaves none
                for line in said["changed_conditions"] + said["not_compared"] if said else []:
                    sources.setdefault(line, set()).add(replay.source_execution_id)
        common = Counter({line: len(having) for line, having in sources.items() if len(having) > 1})
        return [f"{line} ({count:,} executions)" for line, count in common.most_common(20)]
