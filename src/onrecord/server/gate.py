"""What each request passes before any route: the Host check, authentication, and the body's limit."""

import re
from collections.abc import Collection

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onrecord.domain.limits import MAX_DELIVERY_BYTES
from onrecord.server import otlp
from onrecord.server.auth import NO_CREDENTIAL, identify
from onrecord.server.bodies import MAX_ANONYMOUS_BODY_BYTES, MAX_BODY_BYTES, read_body
from onrecord.server.problems import EXPECTED, problem_for

LOOPBACK = ("localhost", "127.0.0.1", "::1")
FOR_PROGRAMS = ("/api/", "/v1/", "/metrics")  # elsewhere, Studio sends a stranger to its sign-in page
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::([0-9]{1,5}))?")


class Gate:
    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str]) -> None:
        self.app = app
        self.hosts = {*LOOPBACK, *(host.lower().strip("[]") for host in allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/healthz":  # a load balancer asks by address
            return await self.app(scope, receive, send)
        try:
            body = await self._admit(Request(scope, receive))
        except ClientDisconnect:
            return None
        except EXPECTED as error:
            is_otlp = scope["path"] in otlp.PATHS  # that protocol has errors of its own
            response = otlp.refusal(Request(scope), error) if is_otlp else problem_for(error)
            return await response(scope, receive, send)
        replaced = (b"content-encoding", b"content-length", b"transfer-encoding")
        kept = [pair for pair in scope["headers"] if pair[0] not in replaced]
        scope["headers"] = [*kept, (b"content-length", b"%d" % len(body))]
        scope["state"]["body"] = body
        waiting: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self.app(scope, receive_again, send)

    async def _admit(self, request: Request) -> bytes:
        # A page on another site can point its own name at this address, and would then count as the same origin.
        host = _HOST.fullmatch(request.headers.get("host", "").lower())
        if not host or (host[1] or host[2]) not in self.hosts or int(host[3] or 0) > 65535:
            raise HTTPException(421, "This server does not answer to that name. Start it with --allow-host NAME.")
        principal = request.state.principal = await run_in_threadpool(identify, request)
        if principal is None and request.scope["path"].startswith(FOR_PROGRAMS):
            raise HTTPException(401, NO_CREDENTIAL)
        limit = MAX_DELIVERY_BYTES if request.scope["path"] == "/api/v1/recordings" else MAX_BODY_BYTES
        return await read_body(request, limit if principal else MAX_ANONYMOUS_BODY_BYTES)
