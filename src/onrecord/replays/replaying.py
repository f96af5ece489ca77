"""Asks for a replay, and takes one as far as it will go. Calling it again finds what is left."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, cast

from onrecord.assets.design import Part, StoredParts
from onrecord.domain.assets import Asset, Pin
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, Conflict, Forbidden
from onrecord.domain.executions import ELSEWHERE, EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.experiments import RunOptions
from onrecord.domain.ids import new_id, short_id
from onrecord.domain.replays import DECISION, Replay, ReplayMode
from onrecord.domain.ways_out import WayOut
from onrecord.executions.comparing import results_of
from onrecord.executions.departures import Side
from onrecord.executions.recorded import derived_journal, evidence_of, lacking_in, steps_in
from onrecord.executions.recorded_requests import requests_in, why_not_stepwise
from onrecord.providers.calling import Caller, Unfinished
from onrecord.replays.endpoints import endpoint_for
from onrecord.replays.execution import Reenactor
from onrecord.replays.findings import baselines_for, completed, conclude
from onrecord.replays.last_answer import LastAnswer
from onrecord.replays.stepwise import Stepwise
from onrecord.replays.traces import call_in
from onrecord.scoring.confined_scoring import CannotScore
from onrecord.scoring.received_evaluators import received_as_computed_here
from onrecord.scoring.scorers import Scorer, Scoring
from onrecord.store.group_commit import GroupCommit
from onrecord.store.remembering import Remembering
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.work.calls import working
from onrecord.work.history import History
from onrecord.work.listener import Listener
from onrecord.workflows.confinement import code_not_allowed
from onrecord.workflows.host import Hosts
from onrecord.workflows.installer import uv_program
from onrecord.workflows.journal import Journal
from onrecord.workflows.packages import Recorded, Runtime
from onrecord.workflows.rebuilding import Rebuilder


def _usual_evaluators(store: Store, source: WorkflowExecution) -> list[Pin]:
    """Gives the evaluators that the source was run with or scored by since, as this installation computes them."""
    assets = [pin.id for pin in store.get(Setup, source.setup_id).evaluators]
    assets += [result.evaluator_id for result in results_of(store, source.id)]
    latest = {asset.name: asset for asset in (store.get(Asset, key) for key in assets)}
    return [_as_computed_here(store, asset).pin for asset in latest.values()]


def _as_computed_here(store: Store, asset: Asset) -> Asset:
    return received_as_computed_here(store, asset) if asset.received else Part.of(asset).as_computed_here.save(store)


def mode_of(*, playback: bool = False, steps: bool, allow: Sequence[str], rebuild: bool) -> ReplayMode:
    if steps and playback:
        raise BadInput("A playback runs the code and asks no model, and a stepwise replay does the opposite. Pick one.")
    if steps and allow:
        raise BadInput("A stepwise replay runs no code, so there is nothing to allow.")
    if steps and rebuild:
        raise BadInput("A stepwise replay runs no code, so there is nothing to rebuild.")
    if rebuild:
        uv_program()
    return "steps" if steps else "playback" if playback else "live"


def new_replay(
    store: Store,
    source: WorkflowExecution,
    reason: str,
    *,
    mode: ReplayMode = "live",
    evaluators: Sequence[Pin] = (),
    allow: Sequence[str] = (),
    rebuild: bool = False,
    study_id: str | None = None,
    repeat: int | None = None,
) -> Write:
    if not source.sealed:
        name = short_id(source.experiment_id or source.id)
        raise Forbidden(f"{short_id(source.id)} has not ended, so it cannot be replayed.", WayOut("retry", id=name))
    replay = store.new(
        Replay,
        mode=mode,
        source_execution_id=source.id,
        config_hash=source.config_hash,
        evaluators=list(evaluators) or _usual_evaluators(store, source),
        evaluators_chosen=bool(evaluators),
        study_id=study_id,
        repeat=repeat,
        execution_job_id=new_id("job"),
        evaluation_job_id=new_id("job"),
    )
    request = {"reason": reason, "allow": list(allow), "rebuild": rebuild}
    return Write("replay.requested", replay, [Content.of("request", request)])


class Replayer:
    def __init__(
        self, store: Store, caller: Caller, commits: GroupCommit, hosts: Hosts, rebuilder: Rebuilder | None
    ) -> None:
        self.store, self.caller, self.commits, self._rebuilder = store, caller, commits, rebuilder
        self.reenactor = Reenactor(StoredParts(store), caller, hosts)
        self._scorers: dict[str, Scorer] = {}
        self._current: dict[str, Pin] = {}  # each evaluator as this installation computes it, by id

    async def carry_on(self, replay: Replay) -> Replay:
        """Does what is left of a replay. Raises Unfinished, with the replay left for `retry`."""
        source = self.store.get(WorkflowExecution, replay.source_execution_id)
        (store := Remembering(self.store)).remember(source)
        evidence = evidence_of(store, source)
        is_stepwise = replay.mode == "steps"
        if lacking := why_not_stepwise(source, evidence) if is_stepwise else " ".join(lacking_in(source, evidence)):
            return await self._commit(completed(replay, "not_replayable", lacking))
        replay = await self._with_todays_revisions(replay)
        if (source.received or is_stepwise) and (refusal := self._refusal(replay, source, evidence)):
            return await self._commit(completed(replay, "not_replayable", refusal))
        scorers = [self._scorer(pin) for pin in replay.evaluators]
        last = Stepwise(source, Side.of(store, source)).last if is_stepwise else None
        if last and last.lacks_decision:
            scorers = [scorer for scorer in scorers if scorer.type != DECISION]
        setup, rebuilt = self.store.get(Setup, source.setup_id), None
        if self._rebuilder and setup.configuration.code:
            rebuilt = await self._rebuilder.runtime(Recorded.of(self.store, setup))
        if replay.produced_execution_id is None:
            journal = derived_journal(self.store, source, setup, origin="replay")
            linked = replay.model_copy(update={"produced_execution_id": journal.execution.id})
            replay = await self._commit(journal.write("execution.started"), Write("replay.started", linked))
        produced = self.store.get(WorkflowExecution, replay.produced_execution_id or "")
        if not produced.sealed:
            produced = await self._execute(store, replay, source, Journal.reopen(self.store, produced), rebuilt)
        store.remember(produced)
        try:
            if last and last.reading is None:
                await self._score_last_answer(store, replay, source, last, scorers)
            if not produced.cause:
                await self._score(store, produced, scorers)
        except CannotScore as error:
            return await self._commit(completed(replay, "not_replayable", error.for_the_record()))
        if not produced.cause and (judges := [scorer for scorer in scorers if scorer.evaluator.models]):
            found = baselines_for(store, replay, judges, last)
            judges = [scorer for scorer, baseline in found.items() if isinstance(baseline, EvaluationResult)]
            await self._score(store, source, judges, check_for=replay.id)
        return await self._commit(
            *conclude(store, replay, source, produced, scorers, self.reenactor.hosts.allow, rebuilt)
        )

    async def _with_todays_revisions(self, replay: Replay) -> Replay:
        """Brings the evaluators of a replay that an earlier release left unfinished to this one's revisions."""
        for pin in replay.evaluators:
            if pin.id not in self._current:
                self._current[pin.id] = _as_computed_here(self.store, self.store.get(Asset, pin.id)).pin
        if (pins := [self._current[pin.id] for pin in replay.evaluators]) == replay.evaluators:
            return replay
        return await self._commit(Write("replay.revised", replay.model_copy(update={"evaluators": pins})))

    def _refusal(self, replay: Replay, source: WorkflowExecution, evidence: list[Content]) -> str | None:
        """Says what the operator has yet to allow, as far as that shows before anything is run."""
        setup = self.store.get(Setup, source.setup_id)
        if (
            replay.mode != "steps"
            and setup.configuration.code
            and setup.site == ELSEWHERE
            and not self.store.allow_code
        ):
            return BadInput(*code_not_allowed("The workflow", self.store.tenant)).for_the_record()
        try:
            if replay.mode == "steps":
                for call in requests_in(steps_in(evidence)).values():
                    endpoint_for(self.store, source, evidence, call)
            elif setup.configuration.adapter in ("trace", "prompt") and replay.mode == "live":
                endpoint_for(self.store, source, evidence, call_in(steps_in(evidence)))
            for pin in replay.evaluators:
                self._scorer(pin)
        except BadInput as error:
            return error.for_the_record()
        return None

    def _scorer(self, pin: Pin) -> Scorer:
        if pin.id not in self._scorers:
            asset = self.store.get(Asset, pin.id)
            self._scorers[pin.id] = Scorer.of_received(self.store, asset) if asset.received else Scorer.of(asset)
        return self._scorers[pin.id]

    async def _commit(self, *writes: Write) -> Replay:
        """Stores all of the writes or none, and gives the last one's record."""
        if (stored := await self.commits.commit(writes[-1], *writes[:-1])) is None:
            raise Conflict(f"Another process changed {short_id(writes[-1].record.id)} first.")
        return cast(Replay, stored)

    async def _execute(
        self, store: Store, replay: Replay, source: WorkflowExecution, journal: Journal, rebuilt: Runtime | None
    ) -> WorkflowExecution:
        try:
            journal, result = await self.reenactor.execute(
                replay, source, Side.of(store, source), journal, evidence_of(store, source), rebuilt
            )
        except (Unfinished, asyncio.CancelledError):
            await self.commits.commit(journal.write("execution.interrupted"))
            raise
        journal.changes["config_hash"] = replay.config_hash
        sealed = await self.commits.commit(journal.seal(result))
        return cast(WorkflowExecution, sealed or self.store.get(WorkflowExecution, journal.execution.id))

    async def _score_last_answer(
        self, store: Store, replay: Replay, source: WorkflowExecution, last: LastAnswer, scorers: list[Scorer]
    ) -> None:
        """Scores the source's last answer, since its own scores are of an output that code made from that."""
        if text := last.step.text:
            of_output = [scorer for scorer in scorers if scorer.type != DECISION]
            await self._score(store, source, of_output, text, check_for=replay.id, retrospective=True)

    async def _score(
        self, store: Store, execution: WorkflowExecution, scorers: list[Scorer], output: str | None = None, **marks: Any
    ) -> None:
        if scorers:
            scoring = Scoring(store, self.caller, self.commits, **marks)
            await scoring.score([execution], lambda _: scorers, output)
            if scoring.loop.first_stop:
                raise scoring.loop.first_stop


@asynccontextmanager
async def replaying(
    store: Store, options: RunOptions, request: Mapping[str, Any], listener: Listener, *, history: History | None = None
) -> AsyncIterator[Replayer]:
    """`request` is the replay's or study's, and is empty if it was erased."""
    async with (
        working(store, options, history) as (caller, commits),
        Rebuilder(listener.notice) as rebuilder,
        Hosts(options.concurrency, allow=request.get("allow", []), allow_code=store.allow_code) as hosts,
    ):
        yield Replayer(store, caller, commits, hosts, rebuilder if request.get("rebuild") else None)


async def continue_replay(store: Store, replay_id: str, listener: Listener) -> None:
    replay = store.get(Replay, replay_id)
    if replay.sealed:
        return
    request = store.value(replay.id, "request") or {}
    async with replaying(store, RunOptions(concurrency=1), request, listener) as replayer:
        try:
            await replayer.carry_on(replay)
        except Unfinished as stop:
            store.save("replay.interrupted", store.get(Replay, replay.id), [Content.of("interruption", str(stop))])
