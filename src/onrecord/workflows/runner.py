"""Runs a loaded workflow in the subprocess, once for each job that the parent sends."""

import asyncio
import inspect
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, get_type_hints

from onrecord.domain.field_paths import with_inputs
from onrecord.workflows import clock
from onrecord.workflows.channel import Message, Parent
from onrecord.workflows.credential_code import is_credential_failure
from onrecord.workflows.declared import Workflow, joined
from onrecord.workflows.files_read import fingerprint
from onrecord.workflows.scope import Invocation, Scope, entered
from onrecord.workflows.snapshots import describe, restore
from onrecord.workflows.surroundings import Surroundings


def _from_row(workflow: Workflow, row: dict[str, Any]) -> dict[str, Any]:
    """Each argument from the column of its name, converted to the type that it is annotated with."""
    row = with_inputs(row)
    arguments = {name: row[name] for name in workflow.signature.parameters if name in row}
    try:
        hints = get_type_hints(workflow.function)
    except NameError:
        return arguments
    for name, value in arguments.items():
        if hints.get(name, Any) is str and isinstance(value, int | float):
            arguments[name] = repr(value)
        elif hints.get(name, Any) not in (Any, str):
            from pydantic import TypeAdapter, ValidationError

            adapter = TypeAdapter(hints[name])
            try:
                arguments[name] = adapter.validate_python(value)
            except ValidationError:
                if not isinstance(value, str):
                    raise
                arguments[name] = adapter.validate_json(value or "null")  # a cell that holds JSON, or nothing
    return arguments


@dataclass
class Runner:
    parent: Parent
    workflow: Workflow
    importing: Invocation  # whose terms each execution runs on
    surroundings: Surroundings
    frozen: set[str]  # the paths of the data files that were frozen
    own_modules: set[str]  # those that were loaded before the code was

    def _invocation(self, job: Message) -> Invocation:
        told = 0

        def link(question: str, arguments: dict[str, Any]) -> Any:
            nonlocal told
            if new := invocation.random_ids[told:]:
                told += len(new)
                self.parent.ask(job["job"], "made_ids", {"ids": new})
            return self.parent.ask(job["job"], question, arguments)

        invocation = Invocation(
            link,
            allow=self.importing.allow if job["allowing"] else [],
            guarded=self.importing.guarded,
            replaying=self.importing.replaying,
            clock_shift_s=job["clock"]["start"] - clock.real_time(),
            utc_offset_s=job["clock"]["utc_offset_s"],
            supplied=job["variables"],
            random_ids=list(self.importing.random_ids),
        )
        return invocation

    @contextmanager
    def _running(self, job: Message, outcome: Message) -> Iterator[Invocation]:
        invocation, started = self._invocation(job), time.perf_counter()
        try:
            with entered(Scope(invocation)):
                self.surroundings.begin(invocation, self.frozen)
                yield invocation
        except BaseException as error:
            outcome["error"] = describe(error)
            if isinstance(error, ImportError):
                outcome["lacks"] = f"The frozen code needs something that is not installed here. {describe(error)}"
            elif is_credential_failure(error):
                outcome["lacks"] = f"The workflow could not get a credential here. {describe(error)}"
            elif "created in a thread can only be used in that same thread" in str(error):
                outcome["lacks"] = (
                    "The workflow shares a SQLite connection between threads. Run it with a concurrency of 1."
                )
        outcome["seconds"] = time.perf_counter() - started
        invocation.ended = True
        invocation.cleanup.close()
        outcome |= {"ids": invocation.random_ids, "files": {path: fingerprint(path) for path in job["files"]}}
        if invocation.replaying:
            loaded = {name.partition(".")[0] for name in sys.modules.copy().keys() - self.own_modules}
            outcome["modules"] = sorted(loaded - sys.stdlib_module_names)
        self.parent.send({"job": job["job"], "outcome": outcome})

    def _call(self, job: Message, invocation: Invocation, outcome: Message) -> Any:
        try:
            arguments = _from_row(self.workflow, job["input"]) if job["is_row"] else restore(job["input"], job["types"])
        except Exception as error:
            if job["is_row"]:
                raise
            invocation.stop("not_allowed", f"The recorded input cannot be rebuilt: {describe(error)}")
        signature = self.workflow.signature
        bound = signature.bind_partial()
        bound.arguments.update({name: arguments[name] for name in signature.parameters if name in arguments})
        outcome["subjects"] = self.workflow.subjects(arguments)
        return self.workflow.function(*bound.args, **bound.kwargs)

    def _run(self, job: Message) -> None:
        outcome: Message = {}
        with self._running(job, outcome) as invocation:
            returned = self._call(job, invocation, outcome)
            if inspect.iscoroutine(returned):  # from a plain decorator around an async function
                returned = asyncio.run(returned)
            outcome |= self.workflow.outcome(joined(list(returned)) if inspect.isgenerator(returned) else returned)

    async def _run_async(self, job: Message) -> None:
        outcome: Message = {}
        with self._running(job, outcome) as invocation:
            called = self._call(job, invocation, outcome)
            returned = joined([piece async for piece in called]) if inspect.isasyncgen(called) else await called
            outcome |= self.workflow.outcome(returned)

    def _take_jobs(self) -> None:
        for job in iter(self.parent.jobs.get, None):
            self._run(job)

    async def _take_jobs_async(self) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4096))  # each waits on the parent
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
        async with asyncio.TaskGroup() as group:
            while job := await asyncio.to_thread(self.parent.jobs.get):
                group.create_task(self._run_async(job))

    def serve(self, concurrency: int) -> None:
        """Works until the parent closes the conversation, which ends the process."""
        self.parent.listen()
        function = self.workflow.function
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            asyncio.run(self._take_jobs_async())
        for _ in range(concurrency - 1):
            threading.Thread(target=self._take_jobs, daemon=True).start()
        self._take_jobs()
