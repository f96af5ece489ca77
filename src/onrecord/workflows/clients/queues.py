"""Notices a model call that a worker makes for a workflow which reached it through a queue.

Such a call cannot be recorded, since one request may serve several executions. Theirs are marked as lacking it.
"""

import asyncio
import queue
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any

from onrecord.workflows.patching import wrap_method
from onrecord.workflows.scope import Invocation, current

_waiting: dict[tuple[int, int], Invocation] = {}  # by the ids of a queue and its item, until that execution ends
_served: ContextVar[frozenset[Invocation]] = ContextVar("onrecord_served", default=frozenset())


def served() -> frozenset[Invocation]:
    """Gives the executions under way from which the running code has taken an item."""
    return frozenset(invocation for invocation in _served.get() if not invocation.ended)


def _putting(put: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(put)
    def put_and_note(line: Any, item: Any) -> Any:
        scope = current()
        # To put something into a queue that one has taken from is to give it back, as to a pool of connections.
        is_handed_over = scope and item is not None and id(line) not in scope.invocation.taken_from
        if scope and is_handed_over and scope.within is None and not scope.invocation.importing:
            if not scope.invocation.queued:
                scope.invocation.cleanup.callback(_forget, scope.invocation)
            scope.invocation.queued.add(key := (id(line), id(item)))
            _waiting[key] = scope.invocation
        return put(line, item)

    return put_and_note


def _forget(invocation: Invocation) -> None:
    for key in invocation.queued.copy():
        if _waiting.get(key) is invocation:
            _waiting.pop(key, None)


def _getting(get: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(get)
    def get_and_note(line: Any) -> Any:
        item = get(line)
        if scope := current():
            scope.invocation.taken_from.add(id(line))
        if _waiting and (invocation := _waiting.pop((id(line), id(item)), None)):
            _served.set(served() | {invocation})
        return item

    return get_and_note


def install() -> None:
    """Wraps the methods that subclasses override, since a worker may already be waiting inside `get`."""
    for module in (queue, asyncio):
        for kind in (module.Queue, module.PriorityQueue, module.LifoQueue):
            wrap_method(kind, "_put", _putting)
            wrap_method(kind, "_get", _getting)
