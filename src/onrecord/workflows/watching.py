"""Makes steps of the model calls that an application's own clients make in production."""

import base64
import sys
import zlib
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from importlib import import_module
from typing import Any

from onrecord.domain.calls import Reply
from onrecord.domain.executions import Step
from onrecord.providers import Relayed, read_reply
from onrecord.providers.calling import step_of
from onrecord.providers.wire import MALFORMED, body_of, model_call, responses
from onrecord.workflows.director import Director

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_REDIRECTS = (307, 308)  # the client sends the same request again, and that is the call
_NOT_FETCHED = "It left a response to be made in the background, and never fetched it."


class Watcher:
    """Answers the questions that only a workflow in production asks."""

    def __init__(self, director: Director) -> None:
        self._director = director
        self._background: dict[str, tuple[Relayed, Step]] = {}  # by its id, each response that is being made
        self._fetched: set[str] = set()

    def before_own_call(self, method: str, address: str, headers: dict[str, str], body: str, **_: Any) -> bool:
        """Says whether a request is a model call, or polls for the response to one."""
        if job := responses.job_polled(method, address):
            return job in self._background or job in self._fetched
        if (call := model_call(method, address, request := base64.b64decode(body))) is None:
            return False
        self._director.hide(Relayed.of(address, headers, call.model))
        self._director.before_model(address, request)
        return True

    def watched(
        self,
        method: str,
        address: str,
        headers: dict[str, str],
        body: str,
        within: str | None,
        started_at: str,
        latency_ms: float,
        response: tuple[int, dict[str, str], bytes] | None,
        fault: tuple[Any, str] | None,
    ) -> None:
        """Records a call once its response has been read, or has failed to come."""
        started, request = datetime.fromisoformat(started_at), base64.b64decode(body)
        if job := responses.job_polled(method, address):
            if response and response[0] == 200 and job in self._background:
                model, asked = self._background[job]
                began = datetime.fromisoformat(asked.started_at)
                reply = _reply_of(model, response, fault)
                reply.latency_ms = (started - began).total_seconds() * 1000 + latency_ms
                step = step_of(model, asked.request.encode(errors="surrogateescape"), reply, began)
                if not fault and not _job_in(step):
                    self._fetched.add(job)
                    self._director.answered(replace(step, within=self._background.pop(job)[1].within))
        elif (call := model_call(method, address, request)) and not (response and response[0] in _REDIRECTS):
            model = self._director.priced(Relayed.of(address, headers, call.model))
            step = step_of(model, request, _reply_of(model, response, fault), started)
            step.latency_ms, step.within = latency_ms, within
            if model.api == "responses" and (job := _job_in(step)):
                self._background[job] = model, step
            else:
                self._director.answered(step)

    def close(self) -> None:
        """Records the calls whose response was still being made."""
        for _, step in self._background.values():
            self._director.journal.note("lacking", _NOT_FETCHED)
            self._director.journal.step(step)


def _job_in(step: Step) -> str | None:
    with suppress(*MALFORMED):
        return responses.job_in(body_of("responses", step.response)[0]) if step.cause != "cut_stream" else None
    return None


def _reply_of(model: Relayed, response: tuple[int, dict[str, str], bytes] | None, fault: Any) -> Reply:
    if response is None:
        return Reply("transient", *fault)
    status, headers, body = response
    reply = read_reply(model.api, status, headers, _decoded(body, headers.get("content-encoding", "")), model.secrets)
    if reply.cause == "bad_response" and fault:  # the client raised, and the code saw none of it
        return Reply("transient", *fault)
    is_partial = "content-length" in headers and headers["content-length"] != str(len(body))
    if reply.cause == "bad_response" and status < 300 and (is_partial or not body or "content-encoding" in headers):
        return replace(reply, cause="cut_stream", error="The response was not read to its end, or cannot be decoded.")
    return reply


def _decoded(body: bytes, encoding: str) -> bytes:
    """Undoes a response's compression, unless the client has done that."""
    with suppress(Exception):  # each library has its own error, and the client would have met it too
        if encoding in ("gzip", "deflate"):
            return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body) or body
        if encoding == "zstd":
            return bytes(import_module(_ZSTD).decompress(body))
    for name in ("brotli", "brotlicffi") if encoding == "br" else ():  # a client asks for it only if it has one
        with suppress(Exception):
            return bytes(import_module(name).Decompressor().process(body)) or body
    return body
