"""What a workflow reads: today's in production, and what it was given then in a replay."""

import inspect
import os
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from onrecord.domain.errors import ModelError
from onrecord.domain.values import decode, encode
from onrecord.temporary_folders import temporary_folder
from onrecord.workflows import off_loop
from onrecord.workflows.scope import Process, Scope, entered, required
from onrecord.workflows.snapshots import outcome_of, replayed

if TYPE_CHECKING:
    from onrecord.domain.prompts import Prompt

T = TypeVar("T")


def _spec(kind: str, name: str) -> dict[str, Any]:
    if scope := required():
        return dict(scope.invocation.ask("asset", kind=kind, name=name))
    from onrecord.sdk.connection import recorder

    return recorder().unrecorded(kind, name)


@lru_cache(maxsize=256)
def _compiled(messages: bytes) -> "Prompt":
    from onrecord.domain.prompts import Prompt

    return Prompt(decode(messages))


def prompt(name: str) -> "Prompt":
    """A registered prompt. Its `render(**variables)` gives the messages."""
    return _compiled(encode(_spec("prompt", name)["messages"]))


def policy(name: str) -> str:
    """A registered policy's text."""
    return str(_spec("policy", name)["text"])


def state(name: str, read: Callable[[], T]) -> T:
    """What `read()` gives, or gave then. If `read` is async, await the result."""
    if (scope := required()) is None:
        return read()
    if inspect.iscoroutinefunction(read):
        return cast(T, _async_state(scope, name, read))
    if found := scope.invocation.ask("recall", kind="state", name=name):
        if found.get("awaited"):
            return cast(T, _awaitable(partial(replayed, scope.invocation, found)))
        return cast(T, replayed(scope.invocation, found))
    try:
        with entered(Scope(scope.invocation, name)):
            value = read()
    except Exception as error:
        scope.invocation.ask("saw_state", name=name, outcome=outcome_of(None, error))
        raise
    if inspect.isawaitable(value):  # from a lambda around an async call
        return cast(T, _async_read(scope, name, lambda: value))
    scope.invocation.ask("saw_state", name=name, outcome=outcome_of(value))
    return value


async def _async_state(scope: Scope, name: str, read: Callable[[], Awaitable[Any]]) -> Any:
    invocation = scope.invocation
    if found := await invocation.in_thread(invocation.ask, "recall", kind="state", name=name):
        return replayed(invocation, found)
    return await _async_read(scope, name, read)


async def _awaitable(give: Callable[[], Any]) -> Any:
    return give()


async def _async_read(scope: Scope, name: str, read: Callable[[], Awaitable[Any]]) -> Any:
    save = partial(scope.invocation.in_thread, scope.invocation.ask, "saw_state", name=name)
    try:
        with entered(Scope(scope.invocation, name)):
            value = await read()
    except Exception as error:
        await save(outcome=outcome_of(None, error) | {"awaited": True})
        raise
    await save(outcome=outcome_of(value) | {"awaited": True})
    return value


def artifact(path: str | os.PathLike[str]) -> Path:
    """A path to the file's bytes as they are, or were then. It lasts until the workflow returns."""
    if (scope := required()) is None or scope.invocation is Process.importing:
        return Path(path)
    invocation, name = scope.invocation, os.fspath(path)
    with entered(Scope(invocation, "onrecord")):
        folder = invocation.cleanup.enter_context(temporary_folder())
    copy = folder / Path(name).name
    invocation.temporary.add(copy.parent.name)
    if not invocation.ask("artifact", name=name, path=str(Path(path).absolute()), copy=str(copy)):
        raise FileNotFoundError(2, "No such file or directory", name)
    return copy


def complete(model: str, messages: str | list[dict[str, Any]], **params: Any) -> str:
    """A registered model's answer. Raises ModelError if there is none."""
    chat = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    if scope := required():
        step = scope.invocation.ask("complete", name=model, messages=chat, params=params, within=scope.within)
    else:
        from onrecord.sdk.connection import recorder

        step = recorder().unrecorded_call(model, chat, params)
    if step.get("cause"):
        raise ModelError(f"{model} gave no answer ({step['cause']}): {step.get('error')}")
    return str(step["text"])


async def acomplete(model: str, messages: str | list[dict[str, Any]], **params: Any) -> str:
    """`complete`, without holding up the event loop."""
    return await off_loop.finished(off_loop.start(complete, model, messages, **params))
