"""Records a workflow's executions in the application's own process."""

import asyncio
import atexit
import inspect
import logging
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, cast

from onrecord.assets.design import Part
from onrecord.assets.parts import Parts
from onrecord.domain.assets import Asset, AssetKind
from onrecord.domain.calls import Message, Model, Price, Usage
from onrecord.domain.content import ContentRef
from onrecord.domain.errors import ModelError, OnrecordError
from onrecord.domain.executions import Attempt, Configuration, EvaluationResult, Setup, Site, Step, WorkflowExecution
from onrecord.domain.experiments import RunOptions
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.packages import INVENTORY
from onrecord.domain.python_advice import IN_PYTHON
from onrecord.domain.secrets import secret_values
from onrecord.domain.values import encode
from onrecord.domain.ways_out import WayOut
from onrecord.executions.liveness import mark_of
from onrecord.intake import first_calls
from onrecord.intake.freezing import FrozenWorkflow
from onrecord.providers import Connections, Relayed, build_request
from onrecord.providers.budget import Budget
from onrecord.providers.calling import Caller, Exhausted, Unfinished
from onrecord.readers.yaml_values import Document
from onrecord.scoring.answers import Answer
from onrecord.scoring.preflight import evaluators_of
from onrecord.scoring.scorers import Scorer, Scoring, evaluation_write
from onrecord.store.assets import put_asset, put_setup, registered_asset
from onrecord.store.group_commit import GroupCommit
from onrecord.store.store import Store
from onrecord.work.listener import Listener
from onrecord.work.threads import LoopThread
from onrecord.workflows.adapters import start_of
from onrecord.workflows.declared import Workflow
from onrecord.workflows.director import Director
from onrecord.workflows.journal import Journal, Summary
from onrecord.workflows.obstacles import EarlierTurns, obstacles_in
from onrecord.workflows.off_loop import is_on_event_loop
from onrecord.workflows.packages import inventory, versions_of
from onrecord.workflows.saving import cannot_wait
from onrecord.workflows.scope import Invocation
from onrecord.workflows.snapshots import Snapshot, snapshot
from onrecord.workflows.warning import warn_once
from onrecord.workflows.watching import Watcher

_log = logging.getLogger("onrecord")
_STRAY_FIX = " Move it into a function marked @onrecord.tool."
_OPTIONS = RunOptions(max_attempts=3)  # somebody is waiting for the answer


class Recorder:
    def __init__(self, store: Store) -> None:
        self.store, self.connections = store, Connections()
        self._prepared: dict[tuple[FrozenWorkflow, int, str], tuple[Setup, list[Scorer]]] = {}
        self.process: str | None = None  # what an outbox knows this process by
        self.earlier_turns = EarlierTurns()
        self._secrets: tuple[object, list[str]] = None, []
        with first_calls.lock:  # pydantic would build each on first use, under a lock that a fork would copy
            for kind in (WorkflowExecution, EvaluationResult, ContentRef, Model, Relayed, Usage, Price):
                kind.model_rebuild()

    @cached_property
    def background(self) -> LoopThread[Any]:
        """Starts the loop on which calls are made, which lasts as long as the program."""
        background = LoopThread(asyncio.Event().wait(), "onrecord-calls")
        atexit.register(lambda: background.alive and background.run(self.connections.__aexit__()))
        return background

    def caller(self) -> Caller:
        """Gives a new caller each time, so that one outage does not block the endpoint for good."""
        return Caller(self.connections, _OPTIONS, Budget())

    async def ask(self, model: Model, body: bytes) -> Step:
        try:
            return await self.caller().ask(model, body)
        except Exhausted as stop:
            return stop.step
        except Unfinished as stop:
            raise ModelError(str(stop)) from None

    def unrecorded(self, kind: str, name: str) -> dict[str, Any]:
        return registered_asset(self.store, cast(AssetKind, kind), name).spec

    def unrecorded_call(self, name: str, messages: list[Message], params: dict[str, Any]) -> dict[str, Any]:
        model = Model(**self.unrecorded("model", name))
        return self.background.run(
            self.ask(model, encode(build_request(model, messages, model.params | params)))
        ).stored()

    def keep_evaluator(self, part: Part) -> Asset:
        return part.save(self.store)

    def explaining(self) -> AbstractContextManager[None]:
        """Gives the context in which an asset is looked up."""
        return nullcontext()

    def ending(self, execution_id: str, *, slowly: bool) -> AbstractContextManager[None]:
        """Gives the context of sealing and scoring, which is `slowly` if that takes more than one commit."""
        return nullcontext()

    def _prepare(self, frozen: FrozenWorkflow, _edition: int, folder: str) -> tuple[Setup, list[Scorer]]:
        workflow, source = frozen.workflow, frozen.source
        parts = Parts(self.store, Document(workflow.name, None, {}), frozen.folder, Listener())
        with self.explaining():
            evaluators = list(map(self.keep_evaluator, evaluators_of(parts, workflow.evaluators, workflow.decision)))
        configuration, site = Configuration(adapter="workflow"), None
        if source:
            code = put_asset(self.store, "code", workflow.name, frozen.code())
            installed, packages = put_asset(self.store, "packages", INVENTORY, inventory()), versions_of(source.imports)
            configuration = Configuration(adapter="workflow", code=code.pin, packages=packages, installed=installed.pin)
            site = Site(root=str(source.root), folder=folder)
        return put_setup(self.store, configuration, [one.pin for one in evaluators], site), list(
            map(Scorer.of, evaluators)
        )

    def open(self, frozen: FrozenWorkflow, given: Snapshot, subjects: list[str]) -> "Recording":
        """Begins an execution, which is stored before the workflow's first line runs."""
        if (key := (frozen, frozen.refresh(), os.getcwd())) not in self._prepared:  # noqa: PTH109
            with first_calls.lock:
                self._prepared[key] = self._prepare(*key)
        (setup, scorers), workflow = self._prepared[key], frozen.workflow
        journal = self._journal(setup, workflow.name, given, subjects)
        director = Director(self.store, journal, "production", self.ask)
        if given["lost"]:
            director.lost(given["lost"], "An argument")
        if frozen.source is None:
            journal.note("lacking", "Its code could not be frozen, since it is no top-level function of a file.")
        for stray in frozen.strays:
            director.stray(stray)
        recording = Recording(self, director, workflow, given["value"], scorers)
        if frozen.surroundings:
            frozen.surroundings.begin(recording.invocation, frozen.paths)
        return recording.begun()

    def open_late(self, failed: "Recording") -> "Recording":
        """Begins an execution for a side effect that a failed one left running, since that one is sealed."""
        earlier, name = failed.director.journal, f"{failed.workflow.name} (late)"
        given = snapshot({"left_running_by": earlier.execution.id})
        journal = self._journal(earlier.setup, name, given, earlier.summary.subjects)
        journal.secrets = earlier.secrets
        journal.note(
            "lacking", f"It holds only a side effect that a failed call of {failed.workflow.name} left running."
        )
        director = Director(self.store, journal, "production", self.ask)
        return Recording(self, director, Workflow(failed.workflow.function), given["value"], []).begun()

    def _journal(self, setup: Setup, name: str, given: Snapshot, subjects: list[str]) -> Journal:
        if (environment := dict(os.environb)) != self._secrets[0]:
            self._secrets = environment, secret_values(os.environ)
        now, subjects = timestamp(), list(dict.fromkeys(subjects))
        execution = self.store.new(
            WorkflowExecution,
            origin="production",
            setup_id=setup.id,
            workflow=name,
            started_at=now,
            process=self.process,
        )
        journal = Journal(execution, setup, Summary(None, subjects, [Attempt(now, "started")], of_workflow=True))
        journal.secrets = self._secrets[1]
        journal.see("input", given["value"])
        journal.see("start", start_of(given["types"]))
        return journal


@dataclass(frozen=True)
class Recording:
    recorder: Recorder
    director: Director
    workflow: Workflow
    input: Any
    scorers: list[Scorer]

    @cached_property
    def invocation(self) -> Invocation:
        return Invocation(self.answer, self.workflow.allow)

    @cached_property
    def _watcher(self) -> Watcher:
        return Watcher(self.director)

    @cached_property
    def _mark(self) -> str:
        return mark_of(self.director.journal.execution.id, self.director.journal.summary)

    def begun(self) -> "Recording":
        """Stores the execution, and shows other processes that it is running until `leave`."""
        self.recorder.store.database.presence.enter(self._mark)
        try:
            self.director.save("execution.started")
        except BaseException:
            self.leave()
            raise
        return self

    def leave(self) -> None:
        self.recorder.store.database.presence.leave(self._mark)

    def answer(self, question: str, arguments: dict[str, Any]) -> Any:
        # An outbox keeps an artifact only once a stored execution refers to it.
        waiting = cannot_wait.set(is_on_event_loop() and question != "artifact")
        try:
            with self.recorder.explaining():
                answer = getattr(self._watcher if hasattr(Watcher, question) else self.director, question)(**arguments)
                return self.recorder.background.run(answer) if inspect.iscoroutine(answer) else answer
        finally:
            cannot_wait.reset(waiting)

    def close(self, outcome: dict[str, Any], latency_ms: float) -> None:
        """Seals the execution with the scores that come at once. A judge comes after, and cannot fail the call."""
        store, journal = self.recorder.store, self.director.journal
        self._watcher.close()
        result = self.director.conclude(outcome, latency_ms)
        remembered = self.recorder.earlier_turns.obstacles_in(journal.steps, cache(self._given))
        for obstacle in (*obstacles_in(journal.steps), *remembered):
            self.director.obstacle(obstacle)
        sealing = journal.seal(result)
        execution, scorers = cast(WorkflowExecution, sealing.record), [] if result.cause else self.scorers
        if self.workflow.decision and not result.cause and result.decision is None:
            warn_once(
                f"The output of {self.workflow.name} has no {self.workflow.decision!r}, so no decision is recorded."
            )
        problems = (*execution.lacking, *execution.strays, *execution.obstacles)
        for problem in () if result.cause == "cancelled" else problems:
            fix = _STRAY_FIX if problem.endswith("outside any tool.") else ""
            warn_once(f"An execution of {self.workflow.name} is recorded, but cannot be replayed. {problem}{fix}")
        answer = replace(Answer.of_arguments(self.input, journal.summary), steps=journal.steps)
        scored = [
            evaluation_write(store, execution, scorer, scorer.score_now(answer), [], journal.secrets)
            for scorer in scorers
            if scorer.instant and scorer.applies_to(answer)
        ]
        slow = [scorer for scorer in scorers if not scorer.instant]
        with self.recorder.ending(execution.id, slowly=bool(slow)):
            store.commit([sealing, *scored])
            if slow:
                self.recorder.background.run(self._score(execution, slow))

    def _given(self) -> str:
        store, journal = self.recorder.store, self.director.journal
        assets = [store.get(Asset, pin.id).spec for pin in journal.setup.configuration.pins]
        results = [step.response for step in journal.steps if step.kind == "tool"]
        states = [piece.value for piece in store.pieces(journal.execution.id, "state")]
        return encode([self.input, assets, results, states]).decode()

    async def _score(self, execution: WorkflowExecution, scorers: list[Scorer]) -> None:
        try:
            async with GroupCommit(self.recorder.store) as commits:
                scoring = Scoring(self.recorder.store, self.recorder.caller(), commits)
                await scoring.score([execution], lambda _: scorers)
            problems = list(scoring.unfinished)
        except OnrecordError as error:
            problems = [str(error)]
        for problem in problems:
            name = short_id(execution.id)
            unscored = f"{name} is recorded but not scored. {problem}"
            _log.warning(WayOut("evaluate", id=name).after(unscored, IN_PYTHON))
