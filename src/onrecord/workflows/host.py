"""The parent's end of the subprocesses that run frozen code: one for each version, however many executions."""

import asyncio
import inspect
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from onrecord.domain.errors import BadInput
from onrecord.domain.executions import ELSEWHERE, Site
from onrecord.domain.limits import MIB
from onrecord.domain.secrets import redact, secret_values
from onrecord.domain.values import decode, digest, encode
from onrecord.providers.calling import Blocked
from onrecord.workflows.confinement import bare_environment
from onrecord.workflows.received_types import foreign_module, packages_used_by
from onrecord.workflows.scope import Stop

Message = dict[str, Any]
_QUESTIONS = {"stop", "stray", "read_outside", "asset", "recall", "saw_state", "artifact"}
_QUESTIONS |= {"before_tool", "after_tool", "complete", "relay"}
_CONFINED_QUESTIONS = _QUESTIONS - {"artifact", "saw_state"} | {"artifact_chunk"}  # none of these takes a path


class CannotLoad(BadInput):
    """The frozen code cannot be imported here."""


@dataclass
class _Job:
    director: Any
    done: asyncio.Future[Message]
    fault: BaseException | None = None
    calls: list[tuple[float, float, float]] = field(default_factory=list)  # start, end, and the model's own time


class _Importing:
    """Stands in for a director while the code is imported, when there is no execution to ask about."""

    stopped = None

    def __init__(self) -> None:
        self.files_read: list[str] = []
        self.refusal: str | None = None

    def stop(self, cause: str, text: str) -> None:
        self.refusal = self.refusal or text
        raise Stop(text)

    def stray(self, text: str) -> None:
        pass

    def read_outside(self, text: str) -> None:
        self.files_read.append(text)

    def __getattr__(self, question: str) -> Any:
        return lambda **_: self.stop(
            "not_allowed", "It calls onrecord while it is imported. Move that call into the workflow."
        )


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    total, reach = 0.0, 0.0
    for start, end in sorted(spans):
        total, reach = total + max(0.0, end - max(start, reach)), max(reach, end)
    return total


class Host:
    def __init__(
        self, process: asyncio.subprocess.Process, questions: set[str], trusted_files: dict[str, str] | None
    ) -> None:
        self._questions, self._trusted_files = questions, trusted_files
        self._process, self._jobs, self._numbers = process, dict[int, _Job](), itertools.count()
        self._answering: set[asyncio.Task[None]] = set()
        self._listening = asyncio.create_task(self._listen())
        self.described: Message = {}
        self.files_read: list[str] = []

    async def load(self, order: Message) -> None:
        importing = _Importing()
        self.described = await self.run(order, importing)
        if problem := importing.refusal or self.described.get("error"):
            code = order["code"]
            problem = redact(problem, secret_values(os.environ))
            raise CannotLoad(f"The workflow {code['module']}:{code['function']} cannot be loaded. {problem}")
        self.files_read = importing.files_read

    async def run(self, message: Message, director: Any) -> Message:
        """The outcome, with `latency_ms` less all waiting and back-off. Raises what the director could not handle."""
        try:
            self._check_types(director, message)
        except Stop:
            return {"latency_ms": 0.0}
        number = next(self._numbers)
        job = self._jobs[number] = _Job(director, asyncio.get_running_loop().create_future())
        try:
            self._send(message | {"job": number})
            ends: list[asyncio.Future[Any]] = [job.done, self._listening]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._jobs[number]
        if job.fault:
            raise job.fault
        if not job.done.done():
            self._listening.result()
            raise Blocked(f"The workflow's process ended with code {await self._process.wait()}.")
        outcome = job.done.result()
        waited = _covered((start, end) for start, end, _ in job.calls)
        answering = _covered((start, start + own) for start, _, own in job.calls)
        return outcome | {"latency_ms": max(0.0, outcome.get("seconds", 0) - waited + answering) * 1000}

    @cached_property
    def _packages(self) -> set[str]:
        return packages_used_by(self._trusted_files or {})

    def _check_types(self, director: Any, message: Any) -> None:
        if self._trusted_files is None or isinstance(director, _Importing) or not director.journal.execution.received:
            return
        if module := foreign_module(message, self._packages):
            director.stop("not_replayable", f"Its record holds a type from {module[:100]}, which this code never uses.")

    def _send(self, message: Message) -> None:
        assert self._process.stdin
        if not self._process.stdin.is_closing():
            self._process.stdin.write(encode(message) + b"\n")

    async def _listen(self) -> None:
        assert self._process.stdout
        async for line in self._process.stdout:
            if not line.endswith(b"\n"):  # it died in the middle of one
                return
            message = decode(line)
            job = self._jobs.get(message["job"])
            if "outcome" not in message:
                task = asyncio.create_task(self._answer(job, message))
                self._answering.add(task)
                task.add_done_callback(self._answering.discard)
            elif job:
                job.done.set_result(message["outcome"])

    async def _answer(self, job: _Job | None, message: Message) -> None:
        reply: Message
        try:
            question = message["question"]
            if (
                job is None
                or question not in self._questions
                or (question != "after_tool" and (job.fault or job.director.stopped))
            ):
                raise Stop("This execution has ended.")
            started, value = time.monotonic(), getattr(job.director, question)(**message["arguments"])
            if inspect.isawaitable(value):
                value = await value
                job.calls.append((started, time.monotonic(), value.get("latency_ms", 0) / 1000))
            self._check_types(job.director, value)
            reply = {"value": value}
        except Stop as stop:
            reply = {"stop": str(stop)}
        except BadInput as error:
            reply = {"error": str(error)}
        except Exception as error:
            assert job
            job.fault, reply = job.fault or error, {"stop": str(error)}
        self._send(reply | {"answer_to": message["number"]})

    async def close(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        for task in (self._listening, *self._answering):
            task.cancel()
        assert self._process.stdin
        self._process.stdin.close()
        await asyncio.gather(self._listening, *self._answering, return_exceptions=True)
        with suppress(TimeoutError):  # a process that a tool forked may keep the pipe open
            await asyncio.wait_for(self._process.communicate(), 5)


class Hosts:
    """With `guarded` off, side effects happen: that is for a retry alone.

    Code whose site is ELSEWHERE runs only with `allow_code`, in an empty folder and a bare environment.
    """

    def __init__(
        self,
        concurrency: int = 1,
        *,
        guarded: bool = True,
        allow: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        allow_code: bool = False,
    ) -> None:
        self._allow_code = allow_code
        self._order = {"concurrency": concurrency, "guarded": guarded, "allow": list(allow)}
        self._environment = os.environ if environment is None else environment
        self._hosts: dict[str, asyncio.Task[Host]] = {}
        self._cleanup = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for starting in self._hosts.values():
            starting.cancel()
        await asyncio.gather(*self._hosts.values(), return_exceptions=True)
        await self._cleanup.aclose()

    async def of(self, code: dict[str, Any], site: Site) -> Host:
        if site == ELSEWHERE and not self._allow_code:
            raise CannotLoad("The workflow is Python that arrived over HTTP, which is not allowed to run here.")
        key = digest(encode([code, site == ELSEWHERE]))
        if key not in self._hosts:
            self._hosts[key] = asyncio.create_task(self._start(code, site))
        return await asyncio.shield(self._hosts[key])

    async def _start(self, code: dict[str, Any], site: Site) -> Host:
        scratch = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="onrecord-"))
        module, questions, environment = "child", _QUESTIONS, {**self._environment, "TMPDIR": scratch}
        if site == ELSEWHERE:
            module, questions, environment = "confined_child", _CONFINED_QUESTIONS, bare_environment(scratch)
            site = Site(root=scratch, folder=scratch)
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", f"{__package__}.{module}"),  # -P keeps today's files off the path
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            cwd=site.folder if Path(site.folder).is_dir() else None,
            env=environment,
            limit=256 * MIB,
            start_new_session=True,  # Ctrl-C is for the parent, which then ends this in order
        )
        host = Host(process, questions, code["files"] if questions is _QUESTIONS else None)
        self._cleanup.push_async_callback(host.close)
        await host.load(self._order | {"code": code, "root": site.root})
        return host
