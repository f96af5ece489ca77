"""Shows an error as a page wherever a person, and not a program, asked."""

import json
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onrecord.domain.ways_out import received
from onrecord.server.auth import bearer_of
from onrecord.server.gate import FOR_PROGRAMS
from onrecord.server.problems import MEDIA_TYPE, NO_ROUTE
from onrecord.studio.advice import ON_A_PAGE
from onrecord.studio.pages import go, page

_WRONG_HOST = 421  # a name that the server does not answer to gets nothing of Studio


class ErrorPages:
    """Turns problems into pages. It is outermost, so it also sees a body that is too large, and a crash."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith((*FOR_PROGRAMS, "/openapi.json", "/healthz")):
            return await self.app(scope, receive, send)
        problem: Headers | None = None

        async def send_as_a_page(message: Message) -> None:
            nonlocal problem
            if message["type"] == "http.response.start" and message["status"] != _WRONG_HOST:
                headers = Headers(raw=message["headers"])
                problem = headers if headers.get("content-type") == MEDIA_TYPE else None
            if problem is None:
                await send(message)
            elif message["type"] == "http.response.body":  # a problem is sent in one piece
                said = json.loads(message["body"])
                response = _error_page(Request(scope), said["status"], _worded(said), problem.get("x-request-id"))
                for name, value in problem.items():
                    if not name.startswith("content-"):
                        response.headers.setdefault(name, value)
                await response(scope, receive, send)

        return await self.app(scope, receive, send_as_a_page)


def _worded(said: dict[str, Any]) -> str:
    problem, way_out = received(said)
    if way_out:
        return way_out.after(problem, ON_A_PAGE)
    return "No page has this address." if problem == NO_ROUTE else problem


def _error_page(request: Request, status: int, detail: str, request_id: str | None) -> Response:
    if status == 401 and bearer_of(request) is None and request.method == "GET":
        wanted = quote(request.scope["path"]) + (f"?{request.url.query}" if request.url.query else "")
        return go("/sign-in" + ("" if wanted == "/" else "?" + urlencode({"next": wanted})))
    request.state.refusal = status, None
    return page(request, "error", code=status, detail=detail, request_id=request_id)
