"""Which execution the running code belongs to. It follows the code into tasks and threads."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NoReturn, TypeVar

from onrecord.domain.errors import BadInput
from onrecord.workflows import off_loop

T = TypeVar("T")
_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")
_LATE_WORK = "A workflow left work running, which is not recorded. Wait for it, or start it in a tool."
_LATE_EFFECT = (
    "{} has a side effect and is called after its workflow ended, so it runs and is not recorded. "
    "Wait for that work, or start it in a tool."
)


class Stop(BaseException):
    """The execution cannot go on. It is no Exception, so that a workflow's own handlers let it through."""


@dataclass(eq=False)
class Invocation:
    """One process's go at one execution. `link` puts a question to its Director, here or in the parent process."""

    link: Callable[[str, dict[str, Any]], Any]
    allow: list[str] = field(default_factory=list)
    guarded: bool = False  # what it does outside any tool is refused, and not only noted
    replaying: bool = False
    importing: bool = False  # it is the import of frozen code, and no execution
    clock_shift_s: float = 0.0
    utc_offset_s: int | None = None
    ended: bool = False
    cleanup: ExitStack = field(default_factory=ExitStack)
    noted: set[str] = field(default_factory=set)
    temporary: set[str] = field(default_factory=set)  # the names of the temporary folders that it made
    files: set[str] = field(default_factory=set)  # the paths that its director knows it to read
    variables: set[str] = field(default_factory=set)  # and the environment variables
    listed_variables: bool = False
    supplied: Mapping[str, str | None] = field(default_factory=dict)  # variables from its source's record
    random_ids: list[str] = field(default_factory=list)
    queued: set[tuple[int, int]] = field(default_factory=set)  # the ids of each queue and item that it handed over
    taken_from: set[int] = field(default_factory=set)  # the ids of the queues that it took an item from
    under_way: set[Future[Any]] = field(default_factory=set)  # what its async code has handed to a thread
    record_late: Callable[..., Any] | None = None  # once it has failed, records a side effect that it left running

    def ask(self, question: str, /, **arguments: Any) -> Any:
        with entered(Scope(self, "onrecord")):
            return self.link(question, arguments)

    async def in_thread(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Runs blocking work off the event loop. The execution does not end before it has, even if it is cancelled."""
        self.under_way.add(work := off_loop.start(function, *args, **kwargs))
        work.add_done_callback(self.under_way.discard)
        return await off_loop.finished(work)

    def note(self, question: str, text: str) -> None:
        if text not in self.noted and len(self.noted) < 50:
            self.noted.add(text)
            self.ask(question, text=text)

    def stop(self, cause: str, text: str) -> NoReturn:
        self.ask("stop", cause=cause, text=text)
        raise Stop(text)


@dataclass(frozen=True)
class Scope:
    invocation: Invocation
    within: str | None = None  # the tool or state that is being run, where the world may be touched


class Process:
    hosted = False  # it runs frozen code for a parent, and records nothing itself
    importing: Invocation | None = None
    main_module = "__main__"  # what the application's script is called here


_scope: ContextVar[Scope | None] = ContextVar("onrecord", default=None)


def current() -> Scope | None:
    scope = _scope.get()
    return scope if scope and not scope.invocation.ended else None


def latest() -> Scope | None:
    """Gives the scope like `current`, but also for work that was left running when its execution ended."""
    return _scope.get()


def required(acting: str | None = None) -> Scope | None:
    """Gives the scope like `current`, but in frozen code refuses a call that belongs to no execution.

    `acting` names the tool that is being called, if it has a side effect.
    """
    if (scope := current()) is None and Process.hosted:
        raise BadInput("onrecord was called from a thread or task that belongs to no execution under way.")
    if scope is None and (ended := latest()):
        late = _LATE_EFFECT.format(acting) if acting else _LATE_WORK
        if late not in ended.invocation.noted:
            ended.invocation.noted.add(late)
            logging.getLogger("onrecord").warning(late)
    return scope


@contextmanager
def entered(scope: Scope | None) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def _call_in(scope: Scope | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with entered(scope):
        return function(*args, **kwargs)


def _per_job(submit: Any) -> Any:
    def submit_in_scope(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        job = partial(_call_in, latest(), args[0] if args else kwargs.pop("func"))
        with entered(None):  # a worker that starts now will serve other executions too
            return submit(pool, job, *args[1:], **kwargs)

    return submit_in_scope


@cache
def follow_threads() -> None:
    """Hands the scope on to threads, as Python does only for tasks."""
    from multiprocessing.pool import ThreadPool

    start = threading.Thread.start

    def start_in_scope(thread: threading.Thread) -> None:
        if scope := latest():
            vars(thread)["run"] = partial(_call_in, scope, thread.run)
        start(thread)

    patches: list[tuple[type, str, Any]] = [
        (threading.Thread, "start", start_in_scope),
        (ThreadPoolExecutor, "submit", _per_job(ThreadPoolExecutor.submit)),
        (ThreadPool, "__init__", _unscoped(ThreadPool.__init__)),
        *((ThreadPool, name, _per_job(getattr(ThreadPool, name))) for name in _POOL_METHODS),
    ]
    for owner, name, replacement in patches:
        setattr(owner, name, replacement)
    # A forked process would write to the parent's execution through the parent's connections.
    os.register_at_fork(after_in_child=lambda: _scope.set(None))


def _unscoped(method: Any) -> Any:
    return lambda *args, **kwargs: _call_in(None, method, *args, **kwargs)
