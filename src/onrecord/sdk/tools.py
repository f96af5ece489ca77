"""`@onrecord.tool`: where a workflow reads or changes the world."""

import asyncio
import inspect
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, overload

from onrecord.domain.errors import BadInput
from onrecord.workflows.declared import NOT_GIVEN, Names, Tool, listed
from onrecord.workflows.scope import Process, Scope, entered, latest, required
from onrecord.workflows.snapshots import Snapshot, outcome_of, replayed, snapshot

F = TypeVar("F", bound=Callable[..., Any])


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *, read_only: bool = False, dry_run: Any = ..., subject: Names = None, ignore: Names = None
) -> Callable[[F], F]: ...
def tool(
    function: Any = None,
    /,
    *,
    read_only: bool = False,
    dry_run: Any = NOT_GIVEN,
    subject: Names = None,
    ignore: Names = None,
) -> Any:
    """Records each call. Unless it is `read_only`, a replay or experiment never runs it, and may return `dry_run`.

    `subject` names the arguments, or fields of the result, that say whom else the execution is about.
    `ignore` names the arguments that are neither stored nor matched, such as a connection.
    """

    def decorate(function: Any) -> Any:
        declared = Tool(function, listed(subject), read_only, dry_run, listed(ignore))
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise BadInput(f"The tool {declared.name} yields, so its result cannot be recorded. Return a list.")
        return wraps(function)(_wrap(declared))

    return decorate if function is None else decorate(function)


class _Use:
    def __init__(self, declared: Tool, scope: Scope, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.declared, self.invocation = declared, scope.invocation
        self.inside = Scope(scope.invocation, declared.name)
        self.arguments = declared.arguments(args, kwargs)
        self.call = declared.call(self.arguments)
        self.answer = self.invocation.ask("before_tool", within=scope.within, **self.call)
        self.started = time.perf_counter()

    def recorded(self) -> Any:
        step = self.answer["step"]
        if "wait_s" in self.answer:
            self.invocation.stop(
                "incomplete", f"The workflow waited for {step['name']}, which never ended in the source."
            )
        return replayed(self.invocation, step | {"value": step.get("response")}, self.arguments)

    def _filled(self) -> dict[str, Snapshot]:
        """Gives the arguments that the tool changed in place."""
        before = self.call["request"] if isinstance(self.call["request"], dict) else {}
        mutable = (name for name in self.arguments if name != "self" and isinstance(before.get(name), dict | list))
        return {name: now for name in mutable if (now := snapshot(self.arguments[name]))["value"] != before[name]}

    def end(self, returned: Any = None, error: Exception | None = None) -> Any:
        latency_ms, outcome = (time.perf_counter() - self.started) * 1000, outcome_of(returned, error)
        subjects, outcome["filled"] = (
            self.declared.subjects(self.arguments, returned, warn=error is None),
            self._filled() or None,
        )
        self.invocation.ask(
            "after_tool", ticket=self.answer["ticket"], outcome=outcome, latency_ms=latency_ms, subjects=subjects
        )
        return returned


def _wrap(declared: Tool) -> Callable[..., Any]:
    function, acting = declared.function, None if declared.read_only else declared.name

    def scope_of_call() -> Scope | None:
        """Gives None where the call is not recorded. An import may read through a tool, as it does in production."""
        scope = required(acting)
        return None if scope and scope.invocation is Process.importing and declared.read_only else scope

    def late_recorder() -> Callable[..., Any] | None:
        """Gives what records a side effect whose execution has failed and is sealed."""
        scope = latest()
        return scope.invocation.record_late if scope and acting and scope.within is None else None

    def plain(*args: Any, **kwargs: Any) -> Any:
        if recorded := late_recorder():
            return recorded(plain)(*args, **kwargs)
        if (scope := scope_of_call()) is None:
            with entered(Scope(Process.importing, declared.name) if Process.importing else None):
                return function(*args, **kwargs)
        use = _Use(declared, scope, args, kwargs)
        if "step" in use.answer:
            time.sleep(use.answer.get("wait_s", 0))
            return use.recorded()
        try:
            with entered(use.inside):
                returned = function(*args, **kwargs)
            if inspect.iscoroutine(returned):
                returned.close()
                raise BadInput(f"{declared.name} hides an async function. Put @onrecord.tool right above `async def`.")
        except Exception as error:
            use.end(error=error)
            raise
        return use.end(returned)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        if recorded := late_recorder():
            return await recorded(awaited)(*args, **kwargs)
        if (scope := required(acting)) is None:
            return await function(*args, **kwargs)
        use = await scope.invocation.in_thread(_Use, declared, scope, args, kwargs)
        if "step" in use.answer:
            await asyncio.sleep(use.answer.get("wait_s", 0))
            return use.recorded()
        try:
            with entered(use.inside):
                returned = await function(*args, **kwargs)
        except Exception as error:
            await scope.invocation.in_thread(use.end, error=error)
            raise
        return await scope.invocation.in_thread(use.end, returned)

    return awaited if inspect.iscoroutinefunction(function) else plain
