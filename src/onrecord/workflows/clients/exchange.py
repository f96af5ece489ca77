"""Decides what becomes of a request that is made inside a workflow.

In production a model call is watched as it goes by. In frozen code the parent process makes it. Any other request is
sent as it is, where the guard sees it.
"""

import asyncio
import base64
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.ids import timestamp
from onrecord.workflows.clients import credentials, queues
from onrecord.workflows.clients.sending import Given, Sending, no_response
from onrecord.workflows.scope import Invocation, Process, Scope, Stop, current, entered, latest, required

_MOST_ADDRESSES = 1024
_UNSEEN = "A model was called through an httpx transport that answers by other means, so the call is not recorded."
_THROUGH_A_QUEUE = (
    "A worker that it reached through a queue called a model, which cannot be recorded. "
    "Call the model from the workflow, or make that hand-over a tool."
)

_of_models: dict[tuple[str, str], bool] = {}  # for each method and address, whether it is a model API's
_seen: ContextVar[list[str] | None] = ContextVar("onrecord_seen", default=None)


def may_concern_a_workflow() -> bool:
    scope = latest()
    return scope.within != "onrecord" if scope else Process.hosted or bool(queues.served())


def _is_model_address(invocation: Invocation, request: Sending) -> bool:
    """Asks the director, which has the model APIs, so that frozen code need not import them."""
    method, place = request.method, request.address.partition("?")[0]
    if (known := _of_models.get((method, place))) is None:
        if len(_of_models) >= _MOST_ADDRESSES:
            _of_models.clear()
        known = _of_models[method, place] = bool(invocation.ask("knows_api", method=method, address=place))
    return known


def _report_unrecorded(invocation: Invocation, request: Sending, text: str) -> None:
    """Marks an execution as lacking a call, if the request is a model's. Frozen code is stopped."""
    if request.method == "POST" and _is_model_address(invocation, request):
        body = None if request.body is None else base64.b64encode(request.body).decode()
        invocation.ask("unrecorded", address=request.address, body=body, text=text)


def _scope_of_model_call(request: Sending) -> Scope | None:
    """Gives the scope in which this may be a model call. One that cannot be recorded is reported."""
    scope, left_from = current(), latest()
    for served in queues.served() - {scope.invocation if scope else None}:
        try:
            _report_unrecorded(served, request, _THROUGH_A_QUEUE)
        except Stop as stop:  # as an ordinary error, which the worker will hand to the code that waits for it
            raise BadInput(str(stop)) from None
    if scope:
        return scope if not scope.invocation.importing and _is_model_address(scope.invocation, request) else None
    if left_from is None or (not Process.hosted and _is_model_address(left_from.invocation, request)):
        required()  # frozen code is refused, and work that was left running gets a warning
    return None


@contextmanager
def expecting(request: Sending) -> Iterator[None]:
    """Reports a model call that the enclosed code has answered without any hook seeing it."""
    token = _seen.set(seen := list[str]())
    try:
        yield
    finally:
        _seen.reset(token)
    if (outer := _seen.get()) is not None:
        outer += seen
    if not seen and (scope := current()) and not scope.invocation.importing:
        _report_unrecorded(scope.invocation, request, _UNSEEN)


class _Call:
    """One model call. As a tap, it records the call once its response has been read."""

    def __init__(self, scope: Scope, request: Sending) -> None:
        self._invocation, self._request = scope.invocation, request
        self._asked = {
            "method": request.method,
            "address": request.address,
            "headers": request.headers,
            "body": base64.b64encode(request.body or b"").decode(),
            "within": scope.within,
        }
        self._head: tuple[int, dict[str, str]] | None = None
        self._received: list[bytes] = []
        self._ending, self._ended = threading.Lock(), False

    def ask_parent(self) -> tuple[float, Given] | None:
        """Gives how long to wait, and what came of the call. None if the request is no model's after all."""
        answer = self._invocation.ask(
            "relay", **self._asked, aws_keys=credentials.keys_that_signed(self._request.headers)
        )
        if not answer:
            return None
        if answer.get("cause") == "interrupted":
            return answer.get("wait_s", 0), Given(error=answer["name"])
        if answer.get("status") is None:
            is_late = answer["cause"] == "timeout" or "Timeout" in answer["error"]
            fault = "unreachable" if answer["cause"] == "unreachable" else "timeout" if is_late else "bad_response"
            return 0, Given(fault=fault, error=answer["error"])  # type: ignore[arg-type]
        if "body" not in answer:
            self._invocation.stop("not_allowed", "The model's response held a secret, and was not kept.")
        return 0, Given(answer["status"], answer["headers"], base64.b64decode(answer["body"]))

    def handed(self, given: Given) -> Any:
        if not given.status and not given.fault:
            self._invocation.stop("incomplete", f"The workflow waited for {given.error}, which the source gave up on.")
        return self._request.handed(given)

    def announce(self) -> bool:
        """Tells the director before it is sent. False if the request is no model's after all."""
        if not self._invocation.ask("before_own_call", **self._asked):
            return False
        self._started_at, self._started = timestamp(), time.perf_counter()
        self._invocation.cleanup.callback(self.end)  # the workflow may end first, or leave a stream unread
        return True

    def begin(self, status: int, headers: Any) -> None:
        self._head = status, {name.lower(): value for name, value in headers.items()}

    def saw(self, chunk: bytes) -> bytes:
        self._received.append(chunk)
        return chunk

    def end(self, error: BaseException | None = None) -> None:
        with self._ending:  # held throughout, so that the execution is not sealed halfway
            if self._ended:
                return
            self._ended, latency_ms = True, (time.perf_counter() - self._started) * 1000
            cause = self._request.fault_of(error) if isinstance(error, Exception) else "interrupted"
            reason = type(error).__name__ if error else "the workflow ended first"
            self._invocation.ask(
                "watched",
                **self._asked,
                started_at=self._started_at,
                latency_ms=latency_ms,
                response=self._head and (*self._head, b"".join(self._received)),
                fault=(cause, no_response(reason)) if error or not self._head else None,
            )
            self._received = []

    async def end_async(self, error: BaseException | None = None) -> None:
        if not self._ended:
            await self._invocation.in_thread(self.end, error)


def _scopes_of(request: Sending) -> tuple[Scope | None, Scope | None]:
    """Gives the scope in which this fetches a credential, and else the one in which it may call a model."""
    if (seen := _seen.get()) is not None:
        seen.append(request.address)
    if scope := credentials.scope_of_fetch(request):
        return scope, None
    return None, _scope_of_model_call(request)


def _unseen(scope: Scope) -> Any:
    """Gives the context in which a request passes the guard, and any client that this one is built on."""
    return entered(Scope(scope.invocation, "onrecord"))


def send(request: Sending) -> Any:
    fetching, scope = _scopes_of(request)
    if fetching and fetching.invocation.replaying:
        request.read_body()
        return request.handed(credentials.fetched_by_parent(fetching.invocation, request))
    if fetching:
        with _unseen(fetching):
            return request.send()
    if scope is None:
        return request.send()
    request.read_body()
    call = _Call(scope, request)
    if Process.hosted and (answer := call.ask_parent()):
        time.sleep(answer[0])
        return call.handed(answer[1])
    if Process.hosted or not call.announce():
        return request.send()
    try:
        with _unseen(scope):
            response = request.send()
    except Exception as error:
        call.end(error)
        raise
    request.watch(response, call)
    return response


async def send_async(request: Sending) -> Any:
    fetching, scope = _scopes_of(request)
    if fetching and (invocation := fetching.invocation).replaying:
        await request.read_body()
        return request.handed(await invocation.in_thread(credentials.fetched_by_parent, invocation, request))
    if fetching:
        with _unseen(fetching):
            return await request.send()
    if scope is None:
        return await request.send()
    await request.read_body()
    call = _Call(scope, request)
    if Process.hosted and (answer := await scope.invocation.in_thread(call.ask_parent)):
        await asyncio.sleep(answer[0])
        return call.handed(answer[1])
    if Process.hosted or not await scope.invocation.in_thread(call.announce):
        return await request.send()
    try:
        with _unseen(scope):
            response = await request.send()
    except (Exception, asyncio.CancelledError) as error:
        await call.end_async(error)
        raise
    await request.watch(response, call)
    return response
