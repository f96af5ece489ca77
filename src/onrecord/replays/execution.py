"""Runs a source's frozen configuration again, as a new execution."""

from dataclasses import replace
from functools import partial

from onrecord.assets.design import StoredParts
from onrecord.domain.calls import Model
from onrecord.domain.content import Content
from onrecord.domain.executions import Step
from onrecord.domain.ids import timestamp
from onrecord.domain.replays import Replay
from onrecord.domain.values import decode, encode
from onrecord.executions.recorded import steps_in
from onrecord.providers import url_of
from onrecord.providers.calling import Caller
from onrecord.providers.routing import may_ask_for, route
from onrecord.replays.traces import call_in, model_of, shaped_like
from onrecord.workflows.adapters import WorkflowAdapter, result_of
from onrecord.workflows.director import Ask, Director, tape_of
from onrecord.workflows.host import CannotLoad, Hosts
from onrecord.workflows.journal import Journal, Result


class Reenactor:
    def __init__(self, parts: StoredParts, caller: Caller, hosts: Hosts) -> None:
        self.parts, self.caller, self.hosts = parts, caller, hosts
        self._refused_names: set[tuple[object, str]] = set()

    async def execute(self, replay: Replay, journal: Journal, evidence: list[Content]) -> Result:
        design, steps = self.parts.of_setup(journal.setup), steps_in(evidence)
        is_workflow = design.adapter == "workflow"
        # A study asks for the alias, as production does.
        send: Ask = self.caller.ask if is_workflow else partial(self.caller.call, attempts=journal.summary.attempts)
        ask = send if replay.study_id else self._by_version(send, steps, journal.execution.received)
        if not is_workflow:
            recorded, is_trace = call_in(steps), design.adapter == "trace"
            if replay.mode == "playback":
                cause = recorded.cause or ("exception" if recorded.error else None)
                step = replace(recorded, source="recorded", started_at=timestamp(), cause=cause)
            else:
                # The recorded bytes, so that a later release's rendering cannot change them.
                body = recorded.request.encode(errors="surrogateescape")
                model = (
                    route(self.parts.store, model_of(recorded), body)
                    if journal.execution.received
                    else design.model("")
                )
                step = await ask(model, body)
            result = result_of(journal.step(step))
            if is_trace and not result.cause:
                then = self.parts.store.value(replay.source_execution_id, "summary")["output"]
                return replace(result, output=shaped_like(then, recorded.text, step.text))
            return result
        adapter = design.build()
        assert isinstance(adapter, WorkflowAdapter)
        director = Director(self.parts.store, journal, "replay", ask, tape_of(evidence), replay.mode == "playback")
        try:
            return await adapter.run(self.hosts, director, evidence)
        except CannotLoad as error:
            return Result(cause="not_allowed", error=str(error))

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
                step = await send(model, encode(decode(body) | {"model": version}))
                if step.cause not in ("unknown_model", "bad_request"):
                    return step
                self._refused_names.add((model.endpoint, str(version)))
            return await send(model, body)

        return ask
