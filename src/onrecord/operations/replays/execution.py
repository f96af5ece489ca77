"""Runs a source's frozen configuration again, as a new execution."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from onrecord.domain.calls import Model
from onrecord.domain.content import Content
from onrecord.domain.executions import Setup, Step, WorkflowExecution
from onrecord.domain.ids import timestamp
from onrecord.domain.replays import Replay
from onrecord.domain.secrets import REDACTED
from onrecord.domain.values import decode, encode
from onrecord.operations.design import StoredParts
from onrecord.operations.replays.traces import call_in, model_of, shaped_like
from onrecord.providers import url_of
from onrecord.runtime.calling import Caller
from onrecord.runtime.executor import WorkflowAdapter, result_of
from onrecord.runtime.journal import Journal, Result, Summary
from onrecord.runtime.routing import may_ask_for, route
from onrecord.runtime.workflows.director import Ask, Director, tape_of
from onrecord.runtime.workflows.host import CannotLoad, Hosts
from onrecord.store.store import Store

ERASED = "Its evidence was erased."


def steps_in(pieces: Sequence[Content]) -> list[Step]:
    return [Step(**piece.value) for piece in pieces if piece.slot == "step" and not piece.erased]


def evidence_of(store: Store, source: WorkflowExecution) -> list[Content]:
    """What it saw, the input first, and then its summaries and steps."""
    return [*store.seen(source.saw), *store.pieces(source.id, "summary", "step")]


def lacking_in(source: WorkflowExecution, evidence: Sequence[Content]) -> list[str]:
    return [ERASED] if any(piece.erased for piece in evidence) else source.lacking


def holds_redactions(evidence: Sequence[Content]) -> bool:
    """Whether the code would be handed "[redacted]" where it once had a secret."""
    handed = [piece.value for piece in evidence if piece.slot in ("input", "state")]
    handed += [step.response for step in steps_in(evidence) if step.kind == "tool"]
    return REDACTED.encode() in encode(handed)


def derived_journal(store: Store, source: WorkflowExecution, setup: Setup, **fields: Any) -> Journal:
    """Of a new execution that sees what the source saw."""
    execution = store.new(
        WorkflowExecution,
        **{"saw": source.saw, "workflow": source.workflow, **fields},
        setup_id=setup.id,
        received=source.received,
        judged_by=source.judged_by,
        source_execution_id=source.id,
        started_at=timestamp(),
    )
    then = Summary.read(store.value(source.id, "summary"))
    return Journal(execution, setup, Summary(then.case_id, then.subjects, of_workflow=then.of_workflow))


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
                model = route(self.parts.store, model_of(recorded), body) if is_trace else design.model("")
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
