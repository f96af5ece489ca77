"""Records a workflow's executions in the application's own process."""

import asyncio
import atexit
import base64
import inspect
import logging
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, cast

from onrecord.assets.design import Part
from onrecord.assets.parts import Parts
from onrecord.domain.assets import Asset, AssetKind
from onrecord.domain.calls import Message, Model, Price, Usage
from onrecord.domain.content import ContentRef
from onrecord.domain.errors import BadInput, ModelError, OnrecordError
from onrecord.domain.executions import Attempt, Configuration, EvaluationResult, Setup, Site, Step, WorkflowExecution
from onrecord.domain.experiments import RunOptions
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.secrets import secret_values
from onrecord.domain.values import encode
from onrecord.intake import first_calls
from onrecord.providers import Connections, Relayed, build_request, read_reply
from onrecord.providers.budget import Budget
from onrecord.providers.calling import Caller, Exhausted, Unfinished, step_of
from onrecord.providers.replies import unanswered
from onrecord.readers.code import Source, freeze_code
from onrecord.readers.code_traps import kept_reads
from onrecord.readers.yaml_values import Document
from onrecord.scoring.answers import Answer
from onrecord.scoring.preflight import evaluators_of
from onrecord.scoring.scorers import Scorer, Scoring, evaluation_write
from onrecord.store.assets import put_asset, put_setup, registered_asset
from onrecord.store.group_commit import GroupCommit
from onrecord.store.store import Store
from onrecord.work.listener import Listener
from onrecord.work.threads import LoopThread
from onrecord.workflows import guard
from onrecord.workflows.adapters import start_of
from onrecord.workflows.declared import Workflow
from onrecord.workflows.director import Director
from onrecord.workflows.journal import Journal, Summary
from onrecord.workflows.packages import versions_of
from onrecord.workflows.snapshots import Snapshot

_log = logging.getLogger("onrecord")
_warn_once = lru_cache(maxsize=1024)(_log.warning)
_OPTIONS = RunOptions(max_attempts=3)  # somebody is waiting for the answer


@dataclass(frozen=True, eq=False)
class FrozenWorkflow:
    workflow: Workflow
    source: Source | None
    folder: Path
    strays: Sequence[str] = ()


def freeze(workflow: Workflow) -> FrozenWorkflow:
    """A function that cannot be frozen, as in a notebook, is still recorded."""
    function = inspect.unwrap(workflow.function)
    file = Path(function.__code__.co_filename).absolute()
    try:
        source = freeze_code(file, function.__qualname__)
    except BadInput as error:
        _log.warning("%s will be recorded without its code, and cannot be replayed: %s", workflow.name, error)
        return FrozenWorkflow(workflow, None, Path.cwd())
    for place in source.secrets:
        _log.warning("%s holds a secret, which is left out of the record. Read it from the environment.", place)
    guard.own_files.update({str(source.root / name): name for name in source.code.files})
    return FrozenWorkflow(workflow, source, file.parent, list(kept_reads(source.code.files)))


class Recorder:
    def __init__(self, store: Store) -> None:
        self.store, self.connections = store, Connections()
        self._prepared: dict[tuple[FrozenWorkflow, str], tuple[Setup, list[Scorer]]] = {}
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
        """A new one each time, so that one outage does not block the endpoint for good."""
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
        """Around whatever looks an asset up."""
        return nullcontext()

    def ending(self, execution_id: str, *, slowly: bool) -> AbstractContextManager[None]:
        """Around sealing and scoring, which is `slowly` if that takes more than one commit."""
        return nullcontext()

    def _prepare(self, frozen: FrozenWorkflow, folder: str) -> tuple[Setup, list[Scorer]]:
        workflow, source = frozen.workflow, frozen.source
        parts = Parts(self.store, Document(workflow.name, None, {}), frozen.folder, Listener())
        with self.explaining():
            evaluators = list(map(self.keep_evaluator, evaluators_of(parts, workflow.evaluators, workflow.decision)))
        configuration, site = Configuration(adapter="workflow"), None
        if source:
            code = put_asset(self.store, "code", workflow.name, source.code.model_dump())
            configuration = Configuration(adapter="workflow", code=code.pin, packages=versions_of(source.imports))
            site = Site(root=str(source.root), folder=folder)
        return put_setup(self.store, configuration, [one.pin for one in evaluators], site), list(
            map(Scorer.of, evaluators)
        )

    def open(self, frozen: FrozenWorkflow, given: Snapshot) -> "Recording":
        """The execution is stored before the workflow's first line runs."""
        if (key := (frozen, os.getcwd())) not in self._prepared:  # noqa: PTH109
            with first_calls.lock:
                self._prepared[key] = self._prepare(*key)
        (setup, scorers), workflow, now = self._prepared[key], frozen.workflow, timestamp()
        if (environment := getattr(os.environ, "_data", os.environ)) != self._secrets[0]:
            self._secrets = dict(environment), secret_values(os.environ)
        execution = self.store.new(
            WorkflowExecution, origin="production", setup_id=setup.id, workflow=workflow.name, started_at=now
        )
        subjects = list(dict.fromkeys(workflow.subjects(given["value"])))
        journal = Journal(execution, setup, Summary(None, subjects, [Attempt(now, "started")], of_workflow=True))
        journal.secrets = self._secrets[1]
        journal.see("input", given["value"])
        journal.see("start", start_of(given["types"]))
        director = Director(self.store, journal, "production", self.ask)
        if given["lost"]:
            director.lost(given["lost"], "An argument")
        if frozen.source is None:
            journal.note("lacking", "Its code could not be frozen, since it is no top-level function of a file.")
        for stray in frozen.strays:
            director.stray(stray)
        director.save("execution.started")
        return Recording(self, director, workflow, given["value"], scorers)


@dataclass(frozen=True)
class Recording:
    recorder: Recorder
    director: Director
    workflow: Workflow
    input: Any
    scorers: list[Scorer]

    def answer(self, question: str, arguments: dict[str, Any]) -> Any:
        with self.recorder.explaining():
            answer = (self._watched if question == "watched" else getattr(self.director, question))(**arguments)
            return self.recorder.background.run(answer) if inspect.iscoroutine(answer) else answer

    def _watched(
        self,
        address: str,
        headers: dict[str, str],
        name: str,
        body: str,
        within: str | None,
        started_at: str,
        latency_ms: float,
        response: tuple[int, Any, bytes] | None = None,
        fault: tuple[Any, str] = ("bad_response", ""),
    ) -> None:
        model = self.director.priced(Relayed.of(address, headers, name))
        reply = read_reply(model.api, *response, model.secrets) if response else unanswered(*fault)
        step = step_of(model, base64.b64decode(body), reply, datetime.fromisoformat(started_at))
        step.latency_ms, step.within = latency_ms, within
        self.director.answered(step)

    def close(self, outcome: dict[str, Any], latency_ms: float) -> None:
        """What scores at once is stored with the execution. A judge comes after, and cannot fail the call."""
        store, journal = self.recorder.store, self.director.journal
        result = self.director.conclude(outcome, latency_ms)
        sealing = journal.seal(result)
        execution, scorers = cast(WorkflowExecution, sealing.record), [] if result.cause else self.scorers
        if self.workflow.decision and not result.cause and result.decision is None:
            _warn_once(
                f"The output of {self.workflow.name} has no {self.workflow.decision!r}, so no decision is recorded."
            )
        for problem in (*execution.lacking, *execution.strays):
            _warn_once(f"An execution of {self.workflow.name} is recorded, but cannot be replayed. {problem}")
        answer = Answer.of_arguments(self.input, journal.summary)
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

    async def _score(self, execution: WorkflowExecution, scorers: list[Scorer]) -> None:
        try:
            async with GroupCommit(self.recorder.store) as commits:
                scoring = Scoring(self.recorder.store, self.recorder.caller(), commits)
                await scoring.score([execution], lambda _: scorers)
            problems = list(scoring.unfinished)
        except OnrecordError as error:
            problems = [str(error)]
        for problem in problems:
            _log.warning(
                "%s is recorded but not scored; `onrecord evaluate` scores it. %s", short_id(execution.id), problem
            )
