"""The subprocess that runs one version of frozen code. It asks its parent for everything, in lines of JSON."""

import asyncio
import inspect
import itertools
import os
import queue
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, get_type_hints

from onrecord.domain.errors import BadInput
from onrecord.domain.values import decode, encode
from onrecord.workflows import clock, guard
from onrecord.workflows.declared import Workflow, joined
from onrecord.workflows.loading import declared_allowances, load
from onrecord.workflows.scope import Process, Scope, Session, Stop, entered, follow_threads
from onrecord.workflows.snapshots import describe, restore, snapshot

Message = dict[str, Any]


class Parent:
    def __init__(self) -> None:
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # what the workflow prints must not get into the conversation
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._writing, self._numbers = threading.Lock(), itertools.count()
        self._waiting: dict[int, Future[Message]] = {}
        self.jobs: queue.Queue[Message] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for message in map(decode, self._in):
            if "answer_to" in message:
                self._waiting.pop(message["answer_to"]).set_result(message)
            else:
                self.jobs.put(message)
        os._exit(0)  # the parent is done, or dead

    def send(self, message: Message) -> None:
        line = encode(message) + b"\n"
        with self._writing:
            self._out.write(line)
            self._out.flush()

    def ask(self, job: int, question: str, arguments: dict[str, Any]) -> Any:
        number = next(self._numbers)
        answer = self._waiting[number] = Future()
        self.send({"job": job, "number": number, "question": question, "arguments": arguments})
        reply = answer.result()
        if "stop" in reply:
            raise Stop(reply["stop"])
        if "error" in reply:
            raise BadInput(reply["error"])
        return reply["value"]


def _from_row(workflow: Workflow, row: dict[str, Any]) -> dict[str, Any]:
    """Each argument from the column of its name, converted to the type that it is annotated with."""
    from pydantic import TypeAdapter, ValidationError

    arguments = {name: row[name] for name in workflow.signature.parameters if name in row}
    try:
        hints = get_type_hints(workflow.function)
    except NameError:
        return arguments
    for name, value in arguments.items():
        if hints.get(name, Any) is str and isinstance(value, int | float):
            arguments[name] = repr(value)
        elif hints.get(name, Any) not in (Any, str):
            adapter = TypeAdapter(hints[name])
            try:
                arguments[name] = adapter.validate_python(value)
            except ValidationError:
                if not isinstance(value, str):
                    raise
                arguments[name] = adapter.validate_json(value or "null")  # a cell that holds JSON, or nothing
    return arguments


class Runner:
    def __init__(self, parent: Parent, workflow: Workflow, guarded: bool, allow: list[str]) -> None:
        self.parent, self.workflow, self.guarded, self.allow = parent, workflow, guarded, allow

    @contextmanager
    def running(self, job: Message, outcome: Message) -> Iterator[Session]:
        shift, offset = job["clock"]["start"] - clock.real_time(), job["clock"]["utc_offset_s"]
        session = Session(partial(self.parent.ask, job["job"]), self.allow, self.guarded, shift, offset)
        started = time.perf_counter()
        try:
            with entered(Scope(session)):
                yield session
        except BaseException as error:
            outcome["error"] = describe(error)
            if isinstance(error, ImportError):
                outcome["lacks"] = f"The frozen code needs something that is not installed here. {describe(error)}"
            elif "created in a thread can only be used in that same thread" in str(error):
                outcome["lacks"] = "The workflow shares a SQLite connection between threads. Use --concurrency 1."
        outcome["seconds"] = time.perf_counter() - started
        session.ended = True
        session.cleanup.close()
        self.parent.send({"job": job["job"], "outcome": outcome})

    def call(self, job: Message, session: Session, outcome: Message) -> Any:
        try:
            arguments = _from_row(self.workflow, job["input"]) if job["is_row"] else restore(job["input"], job["types"])
        except Exception as error:
            if job["is_row"]:
                raise
            session.stop("not_allowed", f"The recorded input cannot be rebuilt: {describe(error)}")
        signature = self.workflow.signature
        bound = signature.bind_partial()
        bound.arguments.update({name: arguments[name] for name in signature.parameters if name in arguments})
        outcome["subjects"] = self.workflow.subjects(snapshot(arguments)["value"])
        return self.workflow.function(*bound.args, **bound.kwargs)

    def run(self, job: Message) -> None:
        outcome: Message = {}
        with self.running(job, outcome) as session:
            returned = self.call(job, session, outcome)
            if inspect.iscoroutine(returned):  # from a plain decorator around an async function
                returned = asyncio.run(returned)
            outcome |= self.workflow.outcome(joined(list(returned)) if inspect.isgenerator(returned) else returned)

    async def run_async(self, job: Message) -> None:
        outcome: Message = {}
        with self.running(job, outcome) as session:
            called = self.call(job, session, outcome)
            returned = joined([piece async for piece in called]) if inspect.isasyncgen(called) else await called
            outcome |= self.workflow.outcome(returned)

    def serve(self) -> None:
        for job in iter(self.parent.jobs.get, None):
            self.run(job)

    async def serve_async(self) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4096))  # each waits on the parent
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
        async with asyncio.TaskGroup() as group:
            while job := await asyncio.to_thread(self.parent.jobs.get):
                group.create_task(self.run_async(job))


def main(parent: Parent) -> None:
    order = parent.jobs.get()
    Process.hosted = True
    threading.excepthook = lambda args: None  # work that was left running is stopped, and that is no news
    follow_threads()
    clock.install()
    guard.install()
    guard.guard_sqlite()
    allow = [*order["allow"], *declared_allowances(order["code"]["files"])]
    Process.importing = Session(partial(parent.ask, order["job"]), allow, order["guarded"])
    try:
        with entered(Scope(Process.importing)):
            workflow = load(order["code"], order["root"])
    except BaseException as error:
        parent.send({"job": order["job"], "outcome": {"error": describe(error)}})
        return
    Process.importing = None
    variadic = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
    named = [one for one in workflow.signature.parameters.values() if one.kind not in variadic]
    described = {
        "required": [one.name for one in named if one.default is one.empty],
        "decision": workflow.decision,
        "evaluators": snapshot(workflow.evaluators)["value"],
    }
    parent.send({"job": order["job"], "outcome": described})
    runner = Runner(parent, workflow, order["guarded"], [*allow, *workflow.allow])
    if inspect.iscoroutinefunction(workflow.function) or inspect.isasyncgenfunction(workflow.function):
        asyncio.run(runner.serve_async())
    for _ in range(order["concurrency"] - 1):
        threading.Thread(target=runner.serve, daemon=True).start()
    runner.serve()


if __name__ == "__main__":
    sys.argv[1:] = []
    main(Parent())
