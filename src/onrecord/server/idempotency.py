"""The Idempotency-Key header, for every POST of a program."""

import hmac
import re
from contextlib import suppress

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onrecord.access.idempotency import Outcome, answering
from onrecord.domain.errors import StoreUnavailable
from onrecord.domain.values import encode
from onrecord.server.auth import bearer_of, cookie_of, service_of
from onrecord.server.gate import FOR_PROGRAMS
from onrecord.server.problems import EXPECTED, problem_for
from onrecord.server.responses import Json, changed

HEADER = "Idempotency-Key"


class Idempotency:
    """Answers a repeated request with the first status, and the record as it is now.

    A route whose answer names no record, such as a preview, is carried out again.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        applies = scope.get("method") == "POST" and scope["path"].startswith(FOR_PROGRAMS)
        if not applies or HEADER not in (request := Request(scope)).headers:
            return await self.app(scope, receive, send)
        service = service_of(request)
        try:
            key, fingerprint = await run_in_threadpool(_digests, request)
            held = await run_in_threadpool(service.claim, key, fingerprint)
            if isinstance(held, Outcome) and held.record_id:
                return await (await run_in_threadpool(_answer_again, request, held))(scope, receive, send)
        except EXPECTED as error:
            return await problem_for(error)(scope, receive, send)
        if isinstance(held, Outcome):
            return await self.app(scope, receive, send)

        async def settle_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                with suppress(StoreUnavailable):  # what is stored must not be answered as a failure
                    await run_in_threadpool(service.settle, held, _outcome(message))
            await send(message)

        with answering(held):
            return await self.app(scope, receive, settle_and_send)


def _digests(request: Request) -> tuple[str, str]:
    """Digests the key and the request with the sender's secret, since a plain digest would give up the content."""
    key, body = request.headers[HEADER], request.state.body
    if not 1 <= len(key) <= 255:
        raise HTTPException(400, f"An {HEADER} has 1 to 255 characters. A random UUID does well.")
    # A client draws a new boundary each time it sends the same upload.
    if boundary := re.match(r'multipart/.*boundary="?([^";]+)', request.headers.get("content-type", "")):
        body = body.replace(boundary[1].encode("latin-1"), b"")
    secret = encode([bearer_of(request) or cookie_of(request), key])
    target = encode([request.scope["path"], request.scope["query_string"].decode("latin-1")])
    return hmac.digest(secret, b"", "sha256").hex(), hmac.digest(secret, target + body, "sha256").hex()


def _outcome(start: Message) -> Outcome:
    headers = Headers(raw=start.get("headers", []))
    record_id = headers.get("content-location", "").rpartition("/")[2] or None
    return Outcome(start["status"], headers.get("location"), record_id, headers.get("onrecord-job"))


def _answer_again(request: Request, before: Outcome) -> Json:
    principal = request.state.principal
    view = service_of(request).workspace(principal.tenant, principal.actor).show(before.record_id or "")
    response = changed(view | ({"job_id": before.job_id} if before.job_id else {}), before.status, before.location)
    response.headers["Idempotent-Replayed"] = "true"
    return response
