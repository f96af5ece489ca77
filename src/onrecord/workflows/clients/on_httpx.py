"""Hooks httpx or httpx2 at its transports, below any authentication and any transport that wraps another."""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache, partial, wraps
from types import ModuleType
from typing import Any

from onrecord.workflows.clients import exchange
from onrecord.workflows.clients.sending import Fault, Given, Sending, Tap, raised_in
from onrecord.workflows.patching import wrap_method


class _Tee:
    def __init__(self, stream: Any, tap: Tap) -> None:
        self._stream, self._tap = stream, tap

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                yield self._tap.saw(chunk)
        except Exception as error:
            self._tap.end(error)
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                yield self._tap.saw(chunk)
        except GeneratorExit:
            raise
        except BaseException as error:
            await self._tap.end_async(error)
            raise

    def close(self) -> None:
        self._stream.close()
        self._tap.end()

    async def aclose(self) -> None:
        await self._stream.aclose()
        await self._tap.end_async()


@cache
def _tee_of(httpx: ModuleType) -> Any:
    return type("Tee", (_Tee, httpx.SyncByteStream, httpx.AsyncByteStream), {})


class _Request(Sending):
    def __init__(self, httpx: ModuleType, send: Callable[[Any], Any], request: Any) -> None:
        self._httpx, self._send, self._request = httpx, send, request
        self.method, self.address, self.headers = request.method, str(request.url), dict(request.headers.items())
        try:
            self.body = request.content
        except httpx.RequestNotRead:
            self.body = None

    def read_body(self) -> Any:
        self.body = self._request.read()

    def send(self) -> Any:
        return self._send(self._request)

    def watch(self, response: Any, tap: Tap) -> Any:
        if self._tee(response, tap):
            tap.end()

    def _tee(self, response: Any, tap: Tap) -> bool:
        """Says whether the response came already read, as a mock's does."""
        tap.begin(response.status_code, response.headers)
        if response.is_closed:
            tap.saw(response.content)
        else:
            response.stream = _tee_of(self._httpx)(response.stream, tap)
        return bool(response.is_closed)

    def response_of(self, given: Given) -> Any:
        return self._httpx.Response(given.status, headers=given.headers, stream=self._httpx.ByteStream(given.body))

    def error_of(self, fault: Fault, text: str) -> Exception:
        kind = {"unreachable": "ConnectError", "timeout": "ReadTimeout", "bad_response": "ReadError"}[fault]
        raised = raised_in(text, self._httpx, self._httpx.RequestError) or getattr(self._httpx, kind)
        error: Exception = raised(text, request=self._request)
        return error

    def fault_of(self, error: Exception) -> Fault:
        if isinstance(error, self._httpx.ConnectError | self._httpx.ConnectTimeout):
            return "unreachable"
        return "timeout" if isinstance(error, self._httpx.TimeoutException) else "bad_response"


class _AsyncRequest(_Request):
    async def read_body(self) -> None:
        self.body = await self._request.aread()

    async def watch(self, response: Any, tap: Tap) -> None:
        if self._tee(response, tap):
            await tap.end_async()


def _handling(httpx: ModuleType, handle: Any) -> Any:
    @wraps(handle)
    def handle_request(transport: Any, request: Any) -> Any:
        if not exchange.may_concern_a_workflow():
            return handle(transport, request)
        return exchange.send(_Request(httpx, partial(handle, transport), request))

    return handle_request


def _handling_async(httpx: ModuleType, handle: Any) -> Any:
    @wraps(handle)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        if not exchange.may_concern_a_workflow():
            return await handle(transport, request)
        return await exchange.send_async(_AsyncRequest(httpx, partial(handle, transport), request))

    return handle_async_request


def _sending(httpx: ModuleType, send: Any) -> Any:
    @wraps(send)
    def send_expecting(client: Any, request: Any, *args: Any, **options: Any) -> Any:
        if not exchange.may_concern_a_workflow():
            return send(client, request, *args, **options)
        with exchange.expecting(_Request(httpx, send, request)):
            return send(client, request, *args, **options)

    return send_expecting


def _sending_async(httpx: ModuleType, send: Any) -> Any:
    @wraps(send)
    async def send_expecting(client: Any, request: Any, *args: Any, **options: Any) -> Any:
        if not exchange.may_concern_a_workflow():
            return await send(client, request, *args, **options)
        with exchange.expecting(_Request(httpx, send, request)):
            return await send(client, request, *args, **options)

    return send_expecting


def hook(httpx: ModuleType) -> None:
    for transport in (httpx.HTTPTransport, httpx.MockTransport, httpx.WSGITransport):
        wrap_method(transport, "handle_request", partial(_handling, httpx))
    for transport in (httpx.AsyncHTTPTransport, httpx.MockTransport, httpx.ASGITransport):
        wrap_method(transport, "handle_async_request", partial(_handling_async, httpx))
    wrap_method(httpx.Client, "send", partial(_sending, httpx))
    wrap_method(httpx.AsyncClient, "send", partial(_sending_async, httpx))
