"""Starts and ends the subprocesses that run frozen code: one for each version, however many executions."""

import asyncio
import os
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from onrecord.domain.errors import BadInput
from onrecord.domain.executions import ELSEWHERE, Mode, Site
from onrecord.domain.secrets import redact, secret_values
from onrecord.domain.values import digest, encode
from onrecord.temporary_folders import temporary_folder
from onrecord.workflows.channel import Message
from onrecord.workflows.confinement import bare_environment
from onrecord.workflows.conversation import Conversation
from onrecord.workflows.packages import Runtime
from onrecord.workflows.received_types import packages_used_by

_MOST_IDLE = 8
_MOST_IDLE_IN_AN_EXPERIMENT = 32  # its candidates take turns, so each is needed again at once


class CannotLoad(BadInput):
    """The frozen code cannot be imported here."""


@dataclass(eq=False)
class Host:
    """A subprocess that has imported the code."""

    described: Message
    channel: socket.socket
    conversation: Conversation
    packages: set[str] | None
    cleanup: AsyncExitStack

    async def run(self, job: Message, director: Any) -> Message:
        if not self.described["forks"]:
            return await self.conversation.run(job, director)
        ours, theirs = socket.socketpair()
        with theirs, suppress(ConnectionError):  # the conversation then finds that the process has ended
            socket.send_fds(self.channel, [b"."], [theirs.fileno()])
        conversation = await Conversation.over(ours, self.packages)
        try:
            return await conversation.run(job, director)
        finally:
            await conversation.close()


@dataclass(eq=False)
class _Slot:
    starting: asyncio.Task[Host]
    users: int = 0
    used: bool = False


class Hosts:
    """The subprocesses of one piece of work.

    Code whose site is ELSEWHERE runs only with `allow_code`, in an empty folder and a bare environment.
    """

    def __init__(self, concurrency: int = 1, *, allow: Sequence[str] = (), allow_code: bool = False) -> None:
        self._concurrency, self.allow, self._allow_code = concurrency, list(allow), allow_code
        self._slots: dict[str, _Slot] = {}
        self._cleanup = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for slot in self._slots.values():
            slot.starting.cancel()
        await asyncio.gather(*(slot.starting for slot in self._slots.values()), return_exceptions=True)
        await self._cleanup.aclose()

    @asynccontextmanager
    async def of(
        self,
        code: dict[str, Any],
        site: Site,
        mode: Mode,
        variables: Mapping[str, str | None],
        rebuilt: Runtime | None = None,
        *,
        models: object = None,
    ) -> AsyncIterator[Host]:
        """Gives a host whose import saw these variables. In a replay, no other execution has run where this will.

        Candidates with other `models` never share one, where a cache could give one candidate another's answers.
        """
        if site == ELSEWHERE and not self._allow_code:
            raise CannotLoad("The workflow is Python that arrived over HTTP, which is not allowed to run here.")
        order: Message = {
            "code": code,
            "mode": mode,
            "variables": dict(variables),
            "isolated": mode in ("replay", "backtest"),
            "package_folders": rebuilt.folders if rebuilt else [],
        }
        key = digest(encode([order, site.root, site.folder, models]))
        start = partial(self._start, order, site, rebuilt)
        slot = self._slots.pop(key) if key in self._slots else _Slot(asyncio.create_task(start()))
        self._slots[key] = slot  # the most recently used comes last
        slot.users += 1
        most_idle = _MOST_IDLE_IN_AN_EXPERIMENT if mode == "experiment" else _MOST_IDLE
        try:
            host = await asyncio.shield(slot.starting)
            if mode != "replay" or host.described["forks"]:
                yield host
                return
            was_used, slot.used = slot.used, True
            host = await start() if was_used else host
            async with host.cleanup:
                yield host
        finally:
            slot.users -= 1
            await self._close_idle(most_idle)

    async def _close_idle(self, most: int) -> None:
        idle = [key for key, slot in self._slots.items() if not slot.users and slot.starting.done()]
        for starting in [self._slots.pop(key).starting for key in idle[:-most]]:
            if not starting.exception():
                await starting.result().cleanup.aclose()

    async def _start(self, order: Message, site: Site, rebuilt: Runtime | None) -> Host:
        cleanup = await self._cleanup.enter_async_context(AsyncExitStack())
        scratch = str(cleanup.enter_context(temporary_folder()))
        trusted, code = site != ELSEWHERE, order["code"]
        place = site if trusted else Site(root=f"{scratch}/app", folder=f"{scratch}/app")
        python, variables = [sys.executable], _environment(scratch, order) if trusted else bare_environment(scratch)
        if rebuilt:  # -S keeps today's packages off the path
            python, variables = [rebuilt.executable, "-S"], variables | {"PYTHONPATH": rebuilt.own_folder}
            if rebuilt.executable != sys.executable:
                variables.pop("PYTHONHOME", None)
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                # -P keeps today's files off the path.
                *(*python, "-P", "-m", f"{__package__}.child_start"),
                *(str(theirs.fileno()), "trusted" if trusted else "received"),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=2,  # what the workflow prints must not get into a command's output
                pass_fds=[theirs.fileno()],
                env=variables,
                start_new_session=True,  # Ctrl-C is for the parent, which then ends this in order
            )
        cleanup.push_async_callback(_end, process)
        packages = packages_used_by(code["files"]) if trusted else None
        conversation = await Conversation.over(ours, packages)
        cleanup.push_async_callback(conversation.close)
        terms = {"concurrency": self._concurrency, "allow": self.allow, "trusted": trusted, **place.model_dump()}
        described = await conversation.exchange(terms | order)
        if problem := described.get("error"):
            await cleanup.aclose()
            problem = redact(problem, secret_values(os.environ))
            raise CannotLoad(f"The workflow {code['module']}:{code['function']} cannot be loaded. {problem}")
        if described["unforeseen"] and order["mode"] == "replay" and "allow" not in order:
            await cleanup.aclose()  # its `allow=` is computed, and the sandbox was built before that was known
            return await self._start(order | {"allow": [*self.allow, *described["unforeseen"]]}, site, rebuilt)
        return Host(described, ours, conversation, packages, cleanup)


def _environment(scratch: str, order: Message) -> dict[str, str]:
    # tiktoken keeps its vocabularies in the temporary folder, and could not download them again.
    defaults = {"DATA_GYM_CACHE_DIR": str(Path(tempfile.gettempdir(), "data-gym-cache"))}
    if order["mode"] != "retry":
        defaults["OPENAI_AGENTS_DISABLE_TRACING"] = "1"  # it is on by default, and the guard would refuse its uploads
    if order["isolated"]:
        defaults["OPENBLAS_NUM_THREADS"] = "1"  # numpy would start threads at import, which rules out forking
    return defaults | dict(os.environ) | {"TMPDIR": scratch}


async def _end(process: asyncio.subprocess.Process) -> None:
    """Kills a subprocess with its forks and all that they started."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    await process.wait()
