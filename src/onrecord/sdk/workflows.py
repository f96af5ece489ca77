"""`@onrecord.workflow`: each call is one recorded execution."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import wait
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar, overload

from onrecord.workflows import off_loop
from onrecord.workflows.declared import Names, Workflow, joined, listed
from onrecord.workflows.loading import ScriptRuns
from onrecord.workflows.scope import Process, Scope, entered, required
from onrecord.workflows.snapshots import describe, snapshot

if TYPE_CHECKING:
    from onrecord.intake.freezing import FrozenWorkflow
    from onrecord.intake.recording import Recording

F = TypeVar("F", bound=Callable[..., Any])


@overload
def workflow(function: F, /) -> F: ...
@overload
def workflow(
    *,
    subject: Names = None,
    decision: str | None = None,
    evaluators: Any = (),
    allow: Names = None,
    files: Names = None,
) -> Callable[[F], F]: ...
def workflow(
    function: Any = None,
    /,
    *,
    subject: Names = None,
    decision: str | None = None,
    evaluators: Any = (),
    allow: Names = None,
    files: Names = None,
) -> Any:
    """Records each call with all that it takes to replay it.

    `subject` names the arguments that say whom it is about, and `decision` the output's field that must stay
    the same. `allow` lists the "host:port" and paths that it may touch outside any tool in a replay.
    `files` gives the patterns of the data files that are frozen with its source, such as "prompts/*.md".
    """

    def decorate(function: Any) -> Any:
        scorers = [evaluators] if isinstance(evaluators, str | dict) else list(evaluators)
        declared = Workflow(function, listed(subject), decision, scorers, listed(allow), listed(files))
        frozen = None
        if not Process.hosted:
            from onrecord.intake.freezing import FrozenWorkflow

            # Imported now, since a fork while another thread imports hangs the child.
            from onrecord.sdk.connection import prepare_for_exit

            prepare_for_exit()
            frozen = FrozenWorkflow(declared)  # now, while the files are the ones that were imported
        wrapper = wraps(function)(_wrap(function, lambda args, kwargs: _Call(declared, frozen, args, kwargs)))
        vars(wrapper)["__onrecord__"] = declared
        return wrapper

    return decorate if function is None else decorate(function)


class _Call:
    """One call of a workflow. Inside another workflow it is part of that execution, and adds its subjects to it."""

    def __init__(
        self, declared: Workflow, frozen: "FrozenWorkflow | None", args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.declared, self.scope, self.recording = declared, required(), None
        if self.scope and self.scope.invocation is Process.importing:
            raise ScriptRuns
        if self.scope is None and frozen:
            from onrecord.sdk.connection import recorder, watch_process

            watch_process()
            subjects = declared.subjects(declared.arguments(args, kwargs))
            self.recording = recorder().open(frozen, declared.given(args, kwargs), subjects)
            self.scope = Scope(self.recording.invocation)
        elif self.scope and declared.subject:
            self.scope.invocation.ask("about", subjects=declared.subjects(declared.arguments(args, kwargs)))
        self.started = time.perf_counter()

    def end(self, returned: Any = None, error: BaseException | None = None) -> None:
        try:
            self._seal(returned, error)
        finally:
            if self.recording:
                self.recording.leave()

    def _seal(self, returned: Any, error: BaseException | None) -> None:
        """Seals the execution. Ctrl-C or an exit, with which the process dies, leaves it RUNNING for `retry`."""
        if self.recording and self.scope:
            latency_ms, invocation = (time.perf_counter() - self.started) * 1000, self.scope.invocation
            try:
                wait(invocation.under_way.copy())
                invocation.cleanup.close()
            finally:
                if error is not None:  # a time-out stops no thread, and an exception no other task of `gather`
                    invocation.record_late = partial(_recorded_late, self.recording)
                invocation.ended = True
            if error is None:
                self.recording.close(self.declared.outcome(returned), latency_ms)
            elif isinstance(error, Exception):
                self.recording.close({"error": describe(error)}, latency_ms)
            elif not isinstance(error, KeyboardInterrupt | SystemExit):
                said = {
                    "cancelled": f"It was cancelled ({type(error).__name__}).",
                    "output": snapshot(returned)["value"],
                }
                self.recording.close(said, latency_ms)

    async def end_async(self, returned: Any = None, error: BaseException | None = None) -> None:
        if self.recording:
            await off_loop.finished(off_loop.start(self.end, returned, error))


class _LateCall(_Call):
    def __init__(self, failed: "Recording") -> None:
        self.recording = failed.recorder.open_late(failed)
        self.declared, self.scope = self.recording.workflow, Scope(self.recording.invocation)
        self.started = time.perf_counter()


def _recorded_late(failed: "Recording", tool: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a tool's call an execution of its own."""
    return _wrap(tool, lambda args, kwargs: _LateCall(failed))


async def _begin_async(begin: Callable[[], _Call]) -> _Call:
    opening = off_loop.start(begin)
    try:
        return await off_loop.finished(opening)
    except asyncio.CancelledError as cancelled:
        error = cancelled
        off_loop.start(lambda: opening.result().end(error=error))
        raise


def _wrap(function: Any, begin: Callable[[tuple[Any, ...], dict[str, Any]], _Call]) -> Callable[..., Any]:
    def plain(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
        try:
            with entered(call.scope):
                returned = function(*args, **kwargs)
        except BaseException as error:
            call.end(error=error)
            raise
        if inspect.iscoroutine(returned):  # from a plain decorator around an async function
            return finish(call, lambda: returned)
        call.end(returned)
        return returned

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await finish(await _begin_async(partial(begin, args, kwargs)), lambda: function(*args, **kwargs))

    async def finish(call: _Call, work: Callable[[], Any]) -> Any:
        try:
            with entered(call.scope):
                returned = await work()
        except BaseException as error:
            await call.end_async(error=error)
            raise
        await call.end_async(returned)
        return returned

    # Between two pieces the caller's code runs, and that is no part of the execution.
    def yielding(*args: Any, **kwargs: Any) -> Iterator[Any]:
        call, pieces, generator = begin(args, kwargs), [], function(*args, **kwargs)
        try:
            while True:
                with entered(call.scope):
                    pieces.append(next(generator))
                yield pieces[-1]
        except StopIteration:
            call.end(joined(pieces))
        except BaseException as error:
            try:
                with entered(call.scope):
                    generator.close()
            finally:
                call.end(joined(pieces), error)
            raise

    async def streaming(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        call, pieces, generator = await _begin_async(partial(begin, args, kwargs)), [], function(*args, **kwargs)
        try:
            while True:
                with entered(call.scope):
                    pieces.append(await anext(generator))
                yield pieces[-1]
        except StopAsyncIteration:
            await call.end_async(joined(pieces))
        except BaseException as error:
            try:
                with entered(call.scope):
                    await generator.aclose()
            finally:
                await call.end_async(joined(pieces), error)
            raise

    if inspect.isasyncgenfunction(function):
        return streaming
    if inspect.isgeneratorfunction(function):
        return yielding
    return awaited if inspect.iscoroutinefunction(function) else plain
