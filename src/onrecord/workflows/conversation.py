"""The parent's end of a conversation with a process that runs frozen code."""

import asyncio
import inspect
import itertools
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MIB
from onrecord.domain.values import decode, encode
from onrecord.providers.calling import Blocked
from onrecord.workflows.channel import Message
from onrecord.workflows.credential_relay import fetch_credential
from onrecord.workflows.received_types import foreign_module
from onrecord.workflows.scope import Stop

_QUESTIONS = {"stop", "stray", "obstacle", "made_ids", "saw_environment", "read_file", "asset", "recall"}
_QUESTIONS |= {"saw_state", "artifact", "before_tool", "after_tool", "about", "complete", "relay"}
_QUESTIONS |= {"knows_api", "unrecorded", "fetch_credential"}
_CONFINED_QUESTIONS = _QUESTIONS - {"artifact", "saw_state"} | {"artifact_chunk"}  # none of these opens a path


class ProcessEnded(Blocked):
    def __init__(self) -> None:
        super().__init__("The workflow's process ended before the workflow did.")


@dataclass
class _Job:
    director: Any
    done: asyncio.Future[Message]
    fault: BaseException | None = None
    calls: list[tuple[float, float, float]] = field(default_factory=list)  # start, end, and the model's own time


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    total, reach = 0.0, 0.0
    for start, end in sorted(spans):
        total, reach = total + max(0.0, end - max(start, reach)), max(reach, end)
    return total


class Conversation:
    """Sends jobs, and has each job's director answer its questions.

    `packages` are those that the operator's own code uses. It is None for code that arrived over HTTP.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, packages: set[str] | None) -> None:
        self._reader, self._writer, self._packages = reader, writer, packages
        self._questions = _CONFINED_QUESTIONS if packages is None else _QUESTIONS
        self._jobs, self._numbers = dict[int, _Job](), itertools.count()
        self._answering: set[asyncio.Task[None]] = set()
        self._listening: asyncio.Task[None] | None = None

    @classmethod
    async def over(cls, channel: socket.socket, packages: set[str] | None) -> Self:
        return cls(*await asyncio.open_connection(sock=channel, limit=256 * MIB), packages)

    async def exchange(self, message: Message) -> Message:
        """Sends the first message, and gives the reply. Until then, the operator's own code may fetch credentials."""
        self._send(message)
        while line := await self._line():
            if "fetch_credential" not in (reply := dict(decode(line))):
                return reply
            self._send({} if self._packages is None else await fetch_credential(**reply["fetch_credential"]))
        raise ProcessEnded

    async def run(self, message: Message, director: Any) -> Message:
        """Gives a job's outcome, with `latency_ms` less all waiting. Raises what the director could not handle."""
        try:
            self._check_types(director, message)
        except Stop:
            return {"latency_ms": 0.0}
        self._listening = self._listening or asyncio.create_task(self._listen())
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
            raise ProcessEnded
        outcome = job.done.result()
        waited = _covered((start, end) for start, end, _ in job.calls)
        answering = _covered((start, start + own) for start, _, own in job.calls)
        return outcome | {"latency_ms": max(0.0, outcome.get("seconds", 0) - waited + answering) * 1000}

    def _check_types(self, director: Any, message: Any) -> None:
        if self._packages is None or not director.journal.execution.received:
            return
        if module := foreign_module(message, self._packages):
            director.stop("not_replayable", f"Its record holds a type from {module[:100]}, which this code never uses.")

    def _send(self, message: Message) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode(message) + b"\n")

    async def _line(self) -> bytes:
        """Gives the next line, or nothing once the process has ended."""
        try:
            return await self._reader.readuntil()
        except (asyncio.IncompleteReadError, ConnectionError):
            return b""

    async def _listen(self) -> None:
        while line := await self._line():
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
                or (question not in ("after_tool", "made_ids") and (job.fault or job.director.stopped))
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
        """Ends the conversation, at which the process at its other end exits."""
        self._writer.transport.abort()
        tasks = [*filter(None, [self._listening]), *self._answering]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
