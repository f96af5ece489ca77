"""HTTP clients for the official OpenAI and Anthropic packages, through which model calls are recorded."""

import asyncio
import base64
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

import httpx2

from onrecord.domain.ids import timestamp
from onrecord.domain.values import decode
from onrecord.providers.wire import api_of, is_stream
from onrecord.workflows import guard
from onrecord.workflows.scope import Process, Scope, entered, required


class _Exchange:
    """One model call. In frozen code the parent process makes it; in production it is watched as it goes by."""

    def __init__(self, scope: Scope, request: httpx2.Request) -> None:
        self.invocation, self.request = scope.invocation, request
        self.inside = Scope(scope.invocation, "onrecord")
        self.call = {
            "address": str(request.url),
            "headers": dict(request.headers.items()),
            "name": _model_in(request.content),
            "body": base64.b64encode(request.content).decode(),
            "within": scope.within,
        }
        self.received: list[bytes] = []
        self._once = threading.Lock()
        self._started_at, self._started = timestamp(), time.perf_counter()

    @classmethod
    def of(cls, request: httpx2.Request) -> "_Exchange | None":
        if (scope := required()) is None:
            return None
        if request.method == "POST" and api_of(str(request.url)) and _asks_a_model(request):
            return cls(scope, request)
        # A connection that is already open would pass the guard unseen.
        port = request.url.port or (443 if request.url.scheme == "https" else 80)
        guard.watch(guard.connects, request.url.host, port)
        return None

    def relayed(self, step: dict[str, Any]) -> httpx2.Response:
        """Gives the response that the parent process got, or raises what the source's client did."""
        if step.get("cause") == "interrupted":
            self.invocation.stop("incomplete", f"The workflow waited for {step['name']}, which the source gave up on.")
        if step.get("status") is None:
            kind = httpx2.ConnectError if step["cause"] == "unreachable" else httpx2.ReadError
            raise (httpx2.ReadTimeout if "Timeout" in step["error"] else kind)(step["error"], request=self.request)
        if (body := step.get("response")) is None:
            self.invocation.stop("not_allowed", "The model's response held a secret, and was not kept.")
        headers = {"content-type": "text/event-stream" if is_stream(body) else "application/json"}
        content = body.encode(errors="surrogateescape")
        return httpx2.Response(step["status"], headers=headers, content=content, request=self.request)

    def ask_parent(self) -> dict[str, Any]:
        return dict(self.invocation.ask("relay", **self.call))

    def announce(self) -> None:
        self.invocation.ask("before_model", address=self.call["address"], body=self.request.content)

    def watch(self, response: httpx2.Response) -> None:
        self.response, response.stream = response, _Tee(self, response.stream)
        self.invocation.cleanup.callback(self.end)  # a stream that the workflow leaves unread

    def end(self, error: BaseException | None = None) -> None:
        if not self._once.acquire(blocking=False):
            return
        seen: dict[str, Any] = {
            "started_at": self._started_at,
            "latency_ms": (time.perf_counter() - self._started) * 1000,
        }
        if error:
            unreachable = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            cause = "unreachable" if unreachable else "bad_response" if isinstance(error, Exception) else "interrupted"
            seen["fault"] = cause, f"No response came ({type(error).__name__})."
        else:
            status, headers, body = self.response.status_code, self.response.headers, b"".join(self.received)
            if "content-encoding" in headers:
                with suppress(httpx2.DecodingError):
                    body = httpx2.Response(status, headers=headers, content=body).content
            seen["response"] = status, headers, body
        self.invocation.ask("watched", **self.call, **seen)


def _asks_a_model(request: httpx2.Request) -> bool:
    """Whether the body is a model's request, since another service's address may also end in /responses."""
    return any(key in request.content for key in (b'"model"', b'"messages"', b'"input"', b'"prompt"'))


def _model_in(body: bytes) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return str(decode(body)["model"])
    return "unknown"


class _Tee(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, exchange: _Exchange, stream: Any) -> None:
        self._exchange, self._stream = exchange, stream

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            self._exchange.received.append(chunk)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._exchange.received.append(chunk)
            yield chunk

    def close(self) -> None:
        self._stream.close()
        self._exchange.end()

    async def aclose(self) -> None:
        await self._stream.aclose()
        await self._exchange.invocation.in_thread(self._exchange.end)


class _Client(httpx2.Client):
    def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        if (exchange := _Exchange.of(request)) is None:
            return super().send(request, stream=stream, **options)
        if Process.hosted:
            time.sleep((step := exchange.ask_parent()).get("wait_s", 0))
            return exchange.relayed(step)
        exchange.announce()
        try:
            with entered(exchange.inside):
                response = super().send(request, stream=True, **options)
        except httpx2.RequestError as error:
            exchange.end(error)
            raise
        exchange.watch(response)
        if not stream:
            response.read()
        return response


class _AsyncClient(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        if (exchange := _Exchange.of(request)) is None:
            return await super().send(request, stream=stream, **options)
        if Process.hosted:
            await asyncio.sleep((step := await exchange.invocation.in_thread(exchange.ask_parent)).get("wait_s", 0))
            return exchange.relayed(step)
        await exchange.invocation.in_thread(exchange.announce)
        try:
            with entered(exchange.inside):
                response = await super().send(request, stream=True, **options)
        except (httpx2.RequestError, asyncio.CancelledError) as error:
            await exchange.invocation.in_thread(exchange.end, error)
            raise
        exchange.watch(response)
        if not stream:
            await response.aread()
        return response


def http_client(**options: Any) -> httpx2.Client:
    """For `OpenAI(http_client=...)` and `Anthropic(http_client=...)`. The options are those of `httpx2.Client`."""
    return _Client(**{"follow_redirects": True, **options})


def async_http_client(**options: Any) -> httpx2.AsyncClient:
    """For `AsyncOpenAI` and `AsyncAnthropic`."""
    return _AsyncClient(**{"follow_redirects": True, **options})
