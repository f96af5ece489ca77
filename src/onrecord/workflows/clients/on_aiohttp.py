"""Hooks aiohttp, as the last middleware of each request that is made inside a workflow."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial, wraps
from http.client import responses
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

from onrecord.workflows.clients import exchange
from onrecord.workflows.clients.sending import Fault, Given, Sending, Tap
from onrecord.workflows.patching import wrap_method

_READS = ("read", "readany", "readline", "readuntil", "readexactly", "readchunk")


class _Tee:
    """Stands for a response's StreamReader."""

    def __init__(self, reader: Any, tap: Tap) -> None:
        self._reader, self._tap = reader, tap

    def __getattr__(self, name: str) -> Any:
        if name.startswith("iter_"):  # these read through the methods of the object that they are given
            return partial(getattr(type(self._reader), name), self)
        found = getattr(self._reader, name)
        return partial(self._read, found) if name in _READS else found

    def __aiter__(self) -> Any:
        return type(self._reader).__aiter__(self)

    def read_nowait(self, most: int = -1) -> bytes:
        return self._tap.saw(self._reader.read_nowait(most))

    async def _read(self, read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            chunk = await read(*args, **kwargs)
        except (Exception, asyncio.CancelledError) as error:
            await self._tap.end_async(error)
            raise
        self._tap.saw(chunk[0] if isinstance(chunk, tuple) else chunk)
        if self._reader.at_eof():
            await self._tap.end_async()
        return chunk


class _Request(Sending):
    def __init__(self, aiohttp: ModuleType, send: Callable[[Any], Any], request: Any) -> None:
        self._aiohttp, self._send, self._request = aiohttp, send, request
        self.method, self.address, self.headers = request.method, str(request.url), dict(request.headers.items())
        self.body = None

    async def read_body(self) -> None:
        """Reads the payload, which keeps what it has read for when it is sent."""
        self.body = await self._request.body.as_bytes() if self._request.body else b""

    def send(self) -> Any:
        return self._send(self._request)

    async def watch(self, response: Any, tap: Tap) -> None:
        def ending(finish: Callable[[], Any]) -> Any:
            finished = finish()
            tap.end()
            return finished

        tap.begin(response.status, response.headers)
        response.content = _Tee(response.content, tap)
        if response.status >= 400:  # `raise_for_status` would leave the error's text unread
            body = await response.read()
            response.content = self._reader_of(body)
        response.close, response.release = partial(ending, response.close), partial(ending, response.release)

    def _reader_of(self, body: bytes) -> Any:
        def nothing(*_: Any, **__: Any) -> None:
            return None

        protocol = SimpleNamespace(pause_reading=nothing, resume_reading=nothing, _reading_paused=False)
        reader = self._aiohttp.StreamReader(protocol, max(2**16, len(body)), loop=asyncio.get_running_loop())
        reader.feed_data(body)
        reader.feed_eof()
        return reader

    def response_of(self, given: Given) -> Any:
        request, multidict = self._request, import_module("multidict")
        parts = {"writer": None, "continue100": None, "timer": None, "traces": [], "session": request.session}
        parts |= {"request_info": request.request_info, "loop": asyncio.get_running_loop()}
        if "stream_writer" in inspect.signature(self._aiohttp.ClientResponse).parameters:
            parts["stream_writer"] = SimpleNamespace(output_size=len(self.body or b""))
        response = request.response_class(request.method, request.original_url, **parts)
        response.version, response.status, response.reason = request.version, given.status, responses.get(given.status)
        response._headers = multidict.CIMultiDictProxy(multidict.CIMultiDict(given.headers))
        response._raw_headers = tuple((name.encode(), value.encode()) for name, value in given.headers.items())
        response.content = self._reader_of(given.body)
        return response

    def error_of(self, fault: Fault, text: str) -> Exception:
        aiohttp = self._aiohttp
        error: Exception = aiohttp.ClientConnectorError(self._request.connection_key, ConnectionError(0, text))
        if fault != "unreachable":
            error = (aiohttp.ServerTimeoutError if fault == "timeout" else aiohttp.ServerDisconnectedError)(text)
        return error

    def fault_of(self, error: Exception) -> Fault:
        if isinstance(error, self._aiohttp.ClientConnectorError | self._aiohttp.ConnectionTimeoutError):
            return "unreachable"
        return "timeout" if isinstance(error, TimeoutError) else "bad_response"


def _requesting(aiohttp: ModuleType, request: Any) -> Any:
    async def middleware(outgoing: Any, send: Callable[[Any], Any]) -> Any:
        sending = _Request(aiohttp, send, outgoing)
        if isinstance(outgoing.body, aiohttp.BytesPayload):
            await sending.read_body()
        return await exchange.send_async(sending)

    @wraps(request)
    async def request_with_middleware(session: Any, *args: Any, **options: Any) -> Any:
        if exchange.may_concern_a_workflow():
            own = session._middlewares if options.get("middlewares") is None else options["middlewares"]
            options["middlewares"] = (*(own or ()), middleware)
        return await request(session, *args, **options)

    return request_with_middleware


def hook(aiohttp: ModuleType) -> None:
    wrap_method(aiohttp.ClientSession, "_request", partial(_requesting, aiohttp))
