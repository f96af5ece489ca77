"""JSON in and out with nothing lost: big integers, `12.50`, NUL, half a surrogate pair."""

import json
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from onrecord.domain.errors import BadInput
from onrecord.domain.values import decode, encode
from onrecord.evidence.registry import kind_of
from onrecord.server.advice import OVER_HTTP
from onrecord.workspace.served import Remark, Remarks

API = "/api/v1"
_LONGEST_HEADER = 3000


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return encode(content)


def url_of(record_id: str) -> str:
    return f"{API}/{kind_of(record_id).plural}/{record_id}"


def changed(view: Mapping[str, Any], status: int = 200, location: str | None = None) -> Json:
    """Answers a POST that wrote. These headers are all that an idempotency key keeps of it."""
    job = view.get("job_id")
    headers = {"Content-Location": url_of(view["id"]), "Location": location, "Onrecord-Job": job}
    return Json(view, status, {name: value for name, value in headers.items() if value})


def created(view: Mapping[str, Any]) -> Json:
    return changed(view, 201, url_of(view["id"]))


def accepted(view: Mapping[str, Any]) -> Json:
    return changed(view, 202, url_of(view["id"]))


def _read_json(body: bytes) -> Any:
    try:
        value = decode(body.decode("utf-8-sig"))
        encode(value)  # refuses NaN, and nesting past the limit
    except RecursionError:
        raise HTTPException(400, "The body is nested more than 100 deep, which is the limit.") from None
    except (ValueError, BadInput) as error:
        raise HTTPException(400, f"The body is not JSON in UTF-8: {error}") from None
    return value


class _ExactRequest(Request):
    async def json(self) -> Any:
        return await run_in_threadpool(_read_json, await self.body())


def _sent(remark: Remark) -> object:
    """Gives a remark with a way out the members that a problem document has for one."""
    problem, way_out = remark
    if way_out is None:
        return problem
    return {"detail": way_out.after(problem, OVER_HTTP), "problem": problem, "way_out": way_out.view()}


def _header_of(remarks: Remarks) -> str:
    """Writes what a command would print beside its result, as JSON that is short enough for a proxy's buffer."""
    notices, warnings = ([*map(_sent, some)] for some in (remarks.notices, remarks.warnings))
    for kept in range(len(notices) + len(warnings), -1, -1):
        fitting = {"notices": notices[: max(0, kept - len(warnings))], "warnings": warnings[:kept]}
        header = json.dumps(fitting | {"more_warnings": len(warnings[kept:])})
        if len(header) <= _LONGEST_HEADER:
            break
    return header


class ExactRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_exactly(request: Request) -> Response:
            response = await handle(_ExactRequest(request.scope, request.receive))
            if (remarks := getattr(request.state, "remarks", None)) and (remarks.warnings or remarks.notices):
                response.headers["Onrecord-Remarks"] = _header_of(remarks)
            return response

        return handle_exactly


def api_router(tag: str) -> APIRouter:
    return APIRouter(prefix=API, tags=[tag], route_class=ExactRoute, default_response_class=Json)
