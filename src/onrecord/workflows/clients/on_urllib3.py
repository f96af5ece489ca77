"""Hooks requests and botocore, whose responses are both read from one of urllib3's."""

import io
from collections.abc import Callable, Iterator
from functools import partial, wraps
from importlib import import_module
from types import ModuleType
from typing import Any

from onrecord.workflows.clients import exchange
from onrecord.workflows.clients.sending import Fault, Given, Sending, Tap, raised_in
from onrecord.workflows.patching import wrap_method


class _Tee:
    """Stands for a urllib3 response."""

    def __init__(self, raw: Any, tap: Tap) -> None:
        vars(self).update(_raw=raw, _tap=tap)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._raw, name)
        return partial(self._read, found) if name in ("read", "read1", "readline") else found

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._raw, name, value)

    def _read(self, read: Callable[..., bytes], *args: Any, **kwargs: Any) -> bytes:
        try:
            chunk: bytes = self._tap.saw(read(*args, **kwargs))
        except Exception as error:
            self._tap.end(error)
            raise
        most = args[0] if args else kwargs.get("amt")
        if (not chunk and most != 0) or (most is None and read.__name__ == "read"):
            self._tap.end()
        return chunk

    def _chunks(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        try:
            for chunk in chunks:
                yield self._tap.saw(chunk)
        except Exception as error:
            self._tap.end(error)
            raise
        finally:
            if self._raw.closed:
                self._tap.end()

    def readinto(self, buffer: Any) -> int:
        chunk = self._read(self._raw.read, len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._chunks(self._raw.stream(*args, **kwargs))

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks(iter(self._raw))

    def close(self) -> None:
        self._raw.close()
        self._tap.end()


class _Request(Sending):
    def __init__(self, send: Callable[[], Any], request: Any) -> None:
        self._send, self._request = send, request
        self.method, self.address = request.method, request.url
        self.headers = {_text(name): _text(value) for name, value in request.headers.items()}
        body = request.body or b""
        self.body = _bytes(body) if isinstance(body, str | bytes | bytearray) else None

    def read_body(self) -> None:
        if self.body is None:
            body = self._request.body
            self._request.body = self.body = b"".join(map(_bytes, [body.read()] if hasattr(body, "read") else body))
            self._request.headers.pop("Transfer-Encoding", None)
            self._request.headers["Content-Length"] = str(len(self.body))

    def send(self) -> Any:
        return self._send()

    def watch(self, response: Any, tap: Tap) -> None:
        tap.begin(response.status_code, response.headers)
        response.raw = _Tee(response.raw, tap)


def _text(value: str | bytes) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _bytes(value: str | bytes | bytearray) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


def _raw_response(given: Given) -> Any:
    headers = given.headers | {"content-length": str(len(given.body))}
    return import_module("urllib3").HTTPResponse(io.BytesIO(given.body), headers, given.status, preload_content=False)


class _OfRequests(_Request):
    def response_of(self, given: Given) -> Any:
        return import_module("requests.adapters").HTTPAdapter().build_response(self._request, _raw_response(given))

    def error_of(self, fault: Fault, text: str) -> Exception:
        errors = import_module("requests.exceptions")
        usual = errors.ReadTimeout if fault == "timeout" else errors.ConnectionError
        error: Exception = (raised_in(text, errors, errors.RequestException) or usual)(text, request=self._request)
        return error

    def fault_of(self, error: Exception) -> Fault:
        urllib3 = import_module("urllib3.exceptions")
        causes = [error, *error.args[:1], *(getattr(cause, "reason", None) for cause in error.args[:1])]
        if any(isinstance(cause, urllib3.ConnectTimeoutError | urllib3.ProxyError) for cause in causes):
            return "unreachable"  # a refused connection is one of these too
        return "timeout" if any(isinstance(cause, urllib3.ReadTimeoutError) for cause in causes) else "bad_response"


class _OfBotocore(_Request):
    def watch(self, response: Any, tap: Tap) -> None:
        if self._request.stream_output:
            super().watch(response, tap)
        else:  # botocore has read it already
            tap.begin(response.status_code, response.headers)
            tap.saw(response.content)
            tap.end()

    def response_of(self, given: Given) -> Any:
        raw = _raw_response(given)
        return import_module("botocore.awsrequest").AWSResponse(self.address, given.status, raw.headers, raw)

    def error_of(self, fault: Fault, text: str) -> Exception:
        kinds = {"unreachable": "EndpointConnectionError", "timeout": "ReadTimeoutError"}
        kind = getattr(import_module("botocore.exceptions"), kinds.get(fault, "ConnectionClosedError"))
        error: Exception = kind(endpoint_url=self.address, error=text)
        return error

    def fault_of(self, error: Exception) -> Fault:
        if isinstance(error, import_module("botocore.exceptions").ConnectionError):
            return "unreachable"
        return "timeout" if isinstance(error, import_module("urllib3.exceptions").ReadTimeoutError) else "bad_response"


def _sending(kind: Callable[[Any, Any], Sending], send: Any) -> Any:
    @wraps(send)
    def send_request(sender: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        as_before = partial(send, sender, request, *args, **kwargs)
        return exchange.send(kind(as_before, request)) if exchange.may_concern_a_workflow() else as_before()

    return send_request


def hook_requests(requests: ModuleType) -> None:
    wrap_method(requests.adapters.HTTPAdapter, "send", partial(_sending, _OfRequests))


def hook_botocore(httpsession: ModuleType) -> None:
    wrap_method(httpsession.URLLib3Session, "send", partial(_sending, _OfBotocore))
