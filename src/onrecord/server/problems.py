"""Errors as RFC 9457 problem details."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from onrecord.domain.errors import BadInput, Conflict, Forbidden, NotFound, OnrecordError, StoreUnavailable
from onrecord.domain.evidence import VerificationFailed
from onrecord.domain.ways_out import Wording
from onrecord.server.advice import OVER_HTTP
from onrecord.server.responses import Json

MEDIA_TYPE = "application/problem+json"
EXPECTED = (OnrecordError, HTTPException, RequestValidationError)
_STATUSES: Sequence[tuple[type[OnrecordError], int]] = (
    (NotFound, 404),
    (Forbidden, 409),
    (Conflict, 409),
    (BadInput, 422),
    (OnrecordError, 422),
)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
_LONGEST_DETAIL = 4000
NO_ROUTE = "No route takes this method at this address. /openapi.json lists the routes."


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **members: object) -> Json:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, **members}
    return Json(
        body | {"detail": detail[:_LONGEST_DETAIL]}, status, {**_HEADERS.get(status, {}), **(headers or {})}, MEDIA_TYPE
    )


def explain(error: Exception, wording: Wording = OVER_HTTP) -> tuple[int, str]:
    """Returns an error's status, and the words that a requester may see."""
    if isinstance(error, HTTPException):
        unrouted = error.status_code in (404, 405) and error.detail == HTTPStatus(error.status_code).phrase
        return error.status_code, NO_ROUTE if unrouted else error.detail
    if isinstance(error, RequestValidationError):
        lines = [f"{'.'.join(map(str, one['loc']))}: {one['msg']}." for one in error.errors()[:5]]
        return 422, "\n".join(lines)
    if isinstance(error, StoreUnavailable):
        logging.getLogger("onrecord.server").error("%s", error)  # it names the server's folder
        return 503, "The store cannot be used just now. Try again shortly."
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return status, error.worded(wording)
    return 500, "The server failed. Its log says where, under the X-Request-Id of this response."


def problem_for(error: Exception) -> Json:
    if isinstance(error, VerificationFailed):
        return problem(*explain(error), None, verification=error.view())
    if isinstance(error, OnrecordError) and error.way_out and not isinstance(error, StoreUnavailable):
        return problem(*explain(error), None, problem=error.problem[:_LONGEST_DETAIL], way_out=error.way_out.view())
    return problem(*explain(error), error.headers if isinstance(error, HTTPException) else None)


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Json:
        return problem_for(error)

    for kind in EXPECTED:
        app.add_exception_handler(kind, handle)
