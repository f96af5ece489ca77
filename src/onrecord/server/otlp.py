"""OTLP/HTTP. 200 means that the spans are committed; they are sealed into executions in the background."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from onrecord.domain.errors import BadInput, StoreUnavailable
from onrecord.domain.values import encode, printable
from onrecord.readers.traces import logs_from_json, logs_from_protobuf, spans_from_json, spans_from_protobuf
from onrecord.readers.traces.parcels import Parcel, by_trace
from onrecord.server.auth import Recorder, Requester
from onrecord.server.problems import explain
from onrecord.workspace.service import Service

PATHS = ("/v1/traces", "/v1/logs")
PROTOBUF, JSON = "application/x-protobuf", "application/json"
BUSY_AFTER_S = 4.0  # well within an exporter's 10 s, so that it has time to try again
_LOOK_EVERY_S = 0.5
_CODES = {400: 3, 401: 16, 403: 7, 413: 8, 415: 3, 503: 14}  # of google.rpc.Code
_BODY = {
    "content": {JSON: {"schema": {"type": "object"}}, PROTOBUF: {"schema": {"type": "string", "format": "binary"}}}
}
_DOCUMENTED: dict[str, Any] = {
    "openapi_extra": {"requestBody": _BODY},
    "responses": dict.fromkeys((200, 400, 415, 503), _BODY),
}
_log = logging.getLogger("onrecord.server")


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    service, ending = app.state.service, threading.Event()
    sealer = threading.Thread(target=_keep_sealing, args=(service, ending), name="onrecord-sealer", daemon=True)
    # Of their own, so that a busy store cannot tie up the threads that answer other requests.
    writers = app.state.span_writers = ThreadPoolExecutor(1 if service.has_one_writer else 4, "onrecord-spans")
    sealer.start()
    try:
        yield
    finally:
        ending.set()
        writers.shutdown(wait=False, cancel_futures=True)
        await asyncio.to_thread(sealer.join, 10)


def _keep_sealing(service: Service, ending: threading.Event) -> None:
    pause_s = _LOOK_EVERY_S
    while not ending.wait(pause_s):
        try:
            service.seal_traces(ending.is_set)
            pause_s = _LOOK_EVERY_S
        except Exception:  # the spans stay staged
            _log.exception("Traces could not be sealed. They will be tried again.")
            pause_s = min(2 * pause_s, 10)


router = APIRouter(tags=["OpenTelemetry"], lifespan=_lifespan)


@router.post("/v1/traces", **_DOCUMENTED)
async def export_traces(requester: Recorder, request: Request) -> Response:
    """Takes an ExportTraceServiceRequest. Each trace becomes an execution a few seconds after its root arrives."""
    read = spans_from_protobuf if _media_type(request) == PROTOBUF else spans_from_json
    return await _accept(requester, request, lambda body: by_trace(spans=read(body)))


@router.post("/v1/logs", **_DOCUMENTED)
async def export_logs(requester: Recorder, request: Request) -> Response:
    """Takes an ExportLogsServiceRequest. A record joins the trace that it names, or else is left out."""
    read = logs_from_protobuf if _media_type(request) == PROTOBUF else logs_from_json
    return await _accept(requester, request, lambda body: by_trace(logs=read(body)))


async def _accept(requester: Requester, request: Request, read: Callable[[bytes], dict[str, Parcel]]) -> Response:
    if (media_type := _media_type(request)) not in (PROTOBUF, JSON):
        return refusal(request, HTTPException(415, f"Send OTLP as {PROTOBUF} or {JSON}."))
    try:
        parcels = await run_in_threadpool(read, request.state.body)
    except BadInput as error:
        return refusal(request, HTTPException(400, str(error)))
    try:
        # A write that has begun may still commit after the 503. That is harmless: what comes twice counts once.
        writing = request.app.state.span_writers.submit(requester.workspace.stage_spans, parcels)
        await asyncio.wait_for(asyncio.wrap_future(writing), BUSY_AFTER_S)
    except TimeoutError:
        return refusal(request, HTTPException(503, "The store is busy. Send this again shortly."))
    except StoreUnavailable as error:
        return refusal(request, error)
    return Response(b"" if media_type == PROTOBUF else b"{}", media_type=media_type)


def refusal(request: Request, error: Exception) -> Response:
    """OTLP's errors are a google.rpc.Status, in the encoding of the request."""
    status, message = explain(error)
    code, message = _CODES.get(status, 2), printable(message[:4000])
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    if _media_type(request) != PROTOBUF:
        return Response(encode({"code": code, "message": message}), status, headers, JSON)
    # Its two fields by hand, since the message's class is in a package that nothing else needs.
    text = message.encode()[:0x3FFF].decode(errors="ignore").encode()
    length = [len(text)] if len(text) < 0x80 else [len(text) & 0x7F | 0x80, len(text) >> 7]
    return Response(bytes([0x08, code, 0x12, *length]) + text, status, headers, PROTOBUF)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()
