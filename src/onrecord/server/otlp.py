"""OTLP/HTTP. 200 means that the spans are committed; they are sealed into executions in the background."""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from onrecord.domain.errors import BadInput, StoreUnavailable
from onrecord.domain.values import encode, printable
from onrecord.readers.traces import Rejections, logs_from_json, logs_from_protobuf, spans_from_json, spans_from_protobuf
from onrecord.readers.traces.parcels import Parcel, by_trace
from onrecord.server.auth import Recorder, Requester
from onrecord.server.observing import TenantMetrics
from onrecord.server.problems import explain
from onrecord.workspace.service import Service

PATHS = ("/v1/traces", "/v1/logs")
PROTOBUF, JSON = "application/x-protobuf", "application/json"
BUSY_AFTER_S = 4.0  # well within an exporter's 10 s, so that it has time to try again
BACKLOG_FRESH_S = 0.5  # how long one look at a tenant's backlog decides for its requests
_LOOK_EVERY_S = 0.5
_CODES = {400: 3, 401: 16, 403: 7, 413: 8, 415: 3, 503: 14}  # of google.rpc.Code
_BODY = {
    "content": {JSON: {"schema": {"type": "object"}}, PROTOBUF: {"schema": {"type": "string", "format": "binary"}}}
}
_DOCUMENTED: dict[str, Any] = {
    "openapi_extra": {"requestBody": _BODY},
    "responses": dict.fromkeys((200, 400, 415, 503), _BODY),
}
_BUSY = "The store is busy. Send this again shortly."
_BEHIND = "Sealing is behind the spans that were accepted. Send this again shortly."
_log = logging.getLogger("onrecord.server")


class _Admission:
    """Turns a tenant's spans away while too many of its own wait to be sealed, whichever server took them."""

    def __init__(self) -> None:
        self._verdicts: dict[str, tuple[float, bool]] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def is_open_to(self, requester: Requester) -> bool:
        tenant = requester.principal.tenant
        async with self._locks[tenant]:
            if tenant not in self._verdicts or time.monotonic() - self._verdicts[tenant][0] >= BACKLOG_FRESH_S:
                backlog = await run_in_threadpool(requester.workspace.span_backlog)
                self._verdicts[tenant] = time.monotonic(), not backlog.is_too_long
            return self._verdicts[tenant][1]


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    service, ending = app.state.service, threading.Event()
    sealer = threading.Thread(
        target=_keep_sealing, args=(service, app.state.metrics, ending), name="onrecord-sealer", daemon=True
    )
    # Of their own, so that a busy store cannot tie up the threads that answer other requests.
    writers = app.state.span_writers = ThreadPoolExecutor(1 if service.has_one_writer else 4, "onrecord-spans")
    app.state.admission = _Admission()
    sealer.start()
    try:
        yield
    finally:
        ending.set()
        writers.shutdown(wait=False, cancel_futures=True)
        await asyncio.to_thread(sealer.join, 10)


def _keep_sealing(service: Service, metrics: dict[str, TenantMetrics], ending: threading.Event) -> None:
    def note(tenant: str, outcomes: Mapping[Any, int]) -> None:
        metrics[tenant].ignored.inc(outcomes.get("ignored", 0))

    pause_s = _LOOK_EVERY_S
    while not ending.wait(pause_s):
        try:
            began = time.monotonic()
            service.seal_traces(ending.is_set, note)
            pause_s = max(0, began + _LOOK_EVERY_S - time.monotonic())  # after a long pass, more is due already
        except Exception:  # the spans stay staged
            _log.exception("Traces could not be sealed. They will be tried again.")
            pause_s = min(2 * pause_s, 10)


router = APIRouter(tags=["OpenTelemetry"], lifespan=_lifespan)


@router.post("/v1/traces", **_DOCUMENTED)
async def export_traces(requester: Recorder, request: Request) -> Response:
    """Takes an ExportTraceServiceRequest. Each trace becomes an execution a few seconds after its root arrives."""
    try:
        if not await asyncio.wait_for(request.app.state.admission.is_open_to(requester), BUSY_AFTER_S):
            return refusal(request, HTTPException(503, _BEHIND))  # not 429, after which older exporters give up
    except TimeoutError:
        return refusal(request, HTTPException(503, _BUSY))
    except StoreUnavailable as error:
        return refusal(request, error)
    read = spans_from_protobuf if _media_type(request) == PROTOBUF else spans_from_json

    def parcels_in(body: bytes, rejections: Rejections) -> dict[str, Parcel]:
        spans = read(body, rejections)
        return by_trace(spans=spans, incomplete=rejections.trace_ids)

    return await _accept(requester, request, parcels_in, "rejectedSpans")


@router.post("/v1/logs", **_DOCUMENTED)
async def export_logs(requester: Recorder, request: Request) -> Response:
    """Takes an ExportLogsServiceRequest. A record joins the trace that it names, or else is left out."""
    # They are taken while sealing is behind too, or a trace whose spans got in would be sealed without its messages.
    read = logs_from_protobuf if _media_type(request) == PROTOBUF else logs_from_json

    def parcels_in(body: bytes, rejections: Rejections) -> dict[str, Parcel]:
        logs = read(body, rejections)
        return by_trace(logs=logs, incomplete=rejections.trace_ids)

    return await _accept(requester, request, parcels_in, "rejectedLogRecords")


async def _accept(
    requester: Requester, request: Request, read: Callable[[bytes, Rejections], dict[str, Parcel]], counted_as: str
) -> Response:
    if (media_type := _media_type(request)) not in (PROTOBUF, JSON):
        return refusal(request, HTTPException(415, f"Send OTLP as {PROTOBUF} or {JSON}."))
    rejections = Rejections()
    try:
        parcels = await run_in_threadpool(read, request.state.body, rejections)
    except BadInput as error:
        return refusal(request, HTTPException(400, str(error)))
    try:
        # A write that has begun may still commit after the 503. That is harmless: what comes twice counts once.
        writing = request.app.state.span_writers.submit(requester.workspace.stage_spans, parcels)
        await asyncio.wait_for(asyncio.wrap_future(writing), BUSY_AFTER_S)
    except TimeoutError:
        return refusal(request, HTTPException(503, _BUSY))
    except StoreUnavailable as error:
        return refusal(request, error)
    if not rejections.count:
        return Response(b"" if media_type == PROTOBUF else b"{}", media_type=media_type)
    # Exporters seldom show a partial success, so the operator hears of it here.
    request.app.state.metrics[requester.principal.tenant].rejected.inc(rejections.count)
    _log.warning("OTLP items were rejected", extra={"tenant": requester.principal.tenant, "count": rejections.count})
    if not any(parcels.values()):
        return refusal(request, HTTPException(400, rejections.first_reason))
    message = printable(f"{rejections.count} could not be read. The first: {rejections.first_reason}"[:4000])
    if media_type == PROTOBUF:
        return Response(_nested(1, _number_and_text(rejections.count, message)), media_type=PROTOBUF)
    partial = {counted_as: str(rejections.count), "errorMessage": message}
    return Response(encode({"partialSuccess": partial}), media_type=JSON)


def refusal(request: Request, error: Exception) -> Response:
    """Gives an error as OTLP has it: a google.rpc.Status, in the encoding of the request."""
    status, message = explain(error)
    code, message = _CODES.get(status, 2), printable(message[:4000])
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    if _media_type(request) != PROTOBUF:
        return Response(encode({"code": code, "message": message}), status, headers, JSON)
    return Response(_number_and_text(code, message), status, headers, PROTOBUF)


def _number_and_text(number: int, text: str) -> bytes:
    """Writes a Status or a partial success, whose two fields are alike. Status would need another package."""
    return b"\x08" + _varint(number) + _nested(2, text.encode())


def _nested(field: int, data: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()
