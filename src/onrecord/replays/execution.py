"""Runs a source's frozen configuration again, as a new execution."""

from dataclasses import replace
from functools import partial
from itertools import islice

from onrecord.assets.design import StoredParts
from onrecord.domain.assets import Asset
from onrecord.domain.calls import REJECTIONS, Model
from onrecord.domain.content import Content
from onrecord.domain.executions import Step, WorkflowExecution
from onrecord.domain.ids import timestamp
from onrecord.domain.replays import DECISION, Replay
from onrecord.executions.departures import Side, departure
from onrecord.providers import asking_for, url_of
from onrecord.providers.calling import Blocked, Caller, target_of
from onrecord.providers.routing import may_ask_for, route
from onrecord.replays.endpoints import asking_for_a_key, endpoint_for, model_of, request_of
from onrecord.replays.stepwise import RAN_NO_CODE, Stepwise
from onrecord.replays.traces import call_in, shaped_like
from onrecord.store.store import Store
from onrecord.workflows.adapters import WorkflowAdapter, result_of
from onrecord.workflows.director import Director
from onrecord.workflows.host import CannotLoad, Hosts
from onrecord.workflows.journal import Journal, Result
from onrecord.workflows.obstacles import tools_hiding_the_model
from onrecord.workflows.packages import Runtime
from onrecord.workflows.reenactment import Ask, NoVerdict, check_accepted, check_harmless
from onrecord.workflows.source import Source, seconds_of

_SLOW_MS = 20  # a tool that took this long may have run into a time-out of the code's


def is_scored(store: Store, replay: Replay) -> bool:
    """Whether an evaluator looks at more than the decision."""
    return any(store.get(Asset, pin.id).spec["type"] != DECISION for pin in replay.evaluators)


class Reenactor:
    def __init__(self, parts: StoredParts, caller: Caller, hosts: Hosts) -> None:
        self.parts, self.store, self.caller, self.hosts = parts, parts.store, caller, hosts
        self._refused_names: set[tuple[object, str]] = set()
        self._rehearsed: dict[str, bool] = {}  # the sources whose playback held, and whether it had to be paced

    async def execute(
        self,
        replay: Replay,
        source: WorkflowExecution,
        then: Side,
        journal: Journal,
        evidence: list[Content],
        rebuilt: Runtime | None,
    ) -> tuple[Journal, Result]:
        """Gives the journal to seal, which is a playback's if that is where the replay ended, and its result."""
        design = self.parts.of_setup(journal.setup)
        is_workflow, is_stepwise = design.adapter == "workflow", replay.mode == "steps"
        send: Ask = (
            self.caller.ask
            if is_workflow or is_stepwise
            else partial(self.caller.call, attempts=journal.summary.attempts)
        )
        # A study asks for the alias, as production does.
        ask = send if replay.study_id else self._by_version(send, then.steps, source.received)
        try:
            if is_stepwise:
                return journal, await self._ask_each(source, journal, evidence, then, ask)
            if not is_workflow:
                return journal, await self._call_again(replay, journal, then, ask)
            adapter = design.build()
            assert isinstance(adapter, WorkflowAdapter)
            return await self._run_again(
                replay, source, journal, evidence, then, replace(adapter, rebuilt=rebuilt), ask
            )
        except CannotLoad as error:
            return journal, Result(cause="not_allowed", error=str(error))
        except NoVerdict as stop:
            return journal, Result(None, *stop.args)

    async def _ask_each(
        self, source: WorkflowExecution, journal: Journal, evidence: list[Content], then: Side, ask: Ask
    ) -> Result:
        """Sends each request as it was recorded, whatever the answers. All other steps are copied from the record."""
        stepwise = Stepwise(source, then)
        journal.note("lacking", RAN_NO_CODE)
        for place, recorded in islice(enumerate(then.steps), len(journal.steps), None):
            if place not in stepwise.requests:
                journal.step(replace(recorded, source="recorded", started_at=timestamp()))
                continue
            try:
                step = await ask(endpoint_for(self.store, source, evidence, recorded), request_of(recorded))
            except Blocked as blocked:
                raise asking_for_a_key(blocked) from None
            check_accepted(journal.step(replace(step, within=recorded.within)), recorded)
        return stepwise.last.result_of(journal.steps[stepwise.last.place])

    async def _call_again(self, replay: Replay, journal: Journal, then: Side, ask: Ask) -> Result:
        design, recorded = self.parts.of_setup(journal.setup), call_in(then.steps)
        is_trace = design.adapter == "trace"
        if replay.mode == "playback":
            cause = recorded.cause or ("exception" if recorded.error else None)
            step = journal.step(replace(recorded, source="recorded", started_at=timestamp(), cause=cause))
        else:
            body = request_of(recorded)
            model = route(self.store, model_of(recorded), body) if journal.execution.received else design.model("")
            check_harmless(target_of(model), body, "not_replayable")
            check_accepted(step := journal.step(await ask(model, body)), recorded)
        result = result_of(step)
        if is_trace and not result.cause:
            return replace(result, output=shaped_like(then.summary.output, recorded.text, step.text))
        return result

    async def _run_again(
        self,
        replay: Replay,
        source: WorkflowExecution,
        journal: Journal,
        evidence: list[Content],
        then: Side,
        adapter: WorkflowAdapter,
        ask: Ask,
    ) -> tuple[Journal, Result]:
        """Plays the source back, and asks the model only if the code then did all as it had done."""

        async def run(journal: Journal, *, playback: bool, paced: bool, allowing: bool) -> tuple[Result, Side]:
            record = Source(evidence, seconds_of(source), paced=paced)
            director = Director(self.store, journal, "replay", ask, record, playback)
            result, conditions = await adapter.run(self.hosts, director, evidence, allowing=allowing)
            journal.add("conditions", conditions)
            return result, Side.unsealed(journal, result, conditions)

        is_live = replay.mode == "live" and bool(then.model_calls) and not tools_hiding_the_model(then.steps)
        for step in then.model_calls if is_live else ():
            check_harmless(step.target, step.request, "not_replayable")
        # A replay that is being continued, or a source that a study meets again, has been played back already.
        if not journal.steps and not (is_live and source.id in self._rehearsed):
            is_slow = any(step.kind == "tool" and (step.latency_ms or 0) > _SLOW_MS for step in then.steps)
            for paced in (False, True):
                played = Journal.reopen(self.store, journal.execution)
                # What `allow=` lets through is to happen once, so a playback before a live pass goes without it.
                result, now = await run(played, playback=True, paced=paced, allowing=not is_live)
                assert now.conditions
                held = now.cause == then.cause and not departure(then, now, is_scored=is_scored(self.store, replay))
                if is_live and (held or (now.conditions["allow"] and result.cause == "not_allowed")):
                    self._rehearsed[source.id] = paced
                    break
                if held or paced or not is_slow or (now.conditions["allow"] and not is_live):
                    return played, result
        paced = self._rehearsed.get(source.id, False)
        return journal, (await run(journal, playback=False, paced=paced, allowing=True))[0]

    def _by_version(self, send: Ask, source_steps: list[Step], received: bool) -> Ask:
        """Asks for the version that an alias stood for, if the provider takes that name."""
        served = {step.name: step.served_model for step in source_steps if step.served_model}
        if received:
            served = {alias: version for alias, version in served.items() if may_ask_for(alias, version)}

        async def ask(model: Model, body: bytes) -> Step:
            version = served.get(model.model)
            if (
                version not in (None, model.model)
                and url_of(model)
                and (model.endpoint, version) not in self._refused_names
            ):
                pinned = asking_for(str(version), model, body)
                # A key may be good for an alias alone, and providers word that as they do a bad key.
                if (step := await self.caller.try_once(*pinned)).cause != "bad_key":
                    step = await send(*pinned) if step.transient else step
                    if step.cause not in REJECTIONS:
                        return step
                self._refused_names.add((model.endpoint, str(version)))
            return await send(model, body)

        return ask
