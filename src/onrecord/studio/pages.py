"""Renders a page, a refusal or an error, under a policy that lets a page load nothing from elsewhere."""

from collections.abc import Callable, Iterable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from onrecord.domain.errors import OnrecordError
from onrecord.domain.values import printable
from onrecord.server.auth import service_of
from onrecord.server.problems import explain
from onrecord.studio import formats
from onrecord.studio.advice import ON_A_PAGE
from onrecord.studio.forms import Fields, read_fields

STATIC = {path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("static").iterdir())}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "strict-origin",  # an address may hold a subject or a sign-in code
    "Cross-Origin-Opener-Policy": "same-origin",
}


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("onrecord.studio"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= formats.FILTERS
    environment.tests["record_id"] = formats.is_record_id
    environment.globals |= formats.GLOBALS | {"static_version": sha256(b"".join(STATIC.values())).hexdigest()[:12]}
    return environment


def page_router() -> APIRouter:
    return APIRouter(include_in_schema=False, dependencies=[Depends(read_fields)])


def page(request: Request, template: str, /, **context: Any) -> Response:
    principal = getattr(request.state, "principal", None)
    status, refusal = getattr(request.state, "refusal", (200, None))
    html = (
        templates()
        .get_template(f"{template}.html")
        .render(
            context,
            me=principal,
            can_edit=principal is not None and principal.role in ("editor", "admin"),
            can_rebuild=principal is not None and principal.tenant in service_of(request).allow_code,
            is_admin=principal is not None and principal.role == "admin",
            typed=getattr(request.state, "fields", None) or Fields(request.query_params),
            posted=request.scope["path"] if request.method == "POST" else None,
            refusal=refusal,
            here=lambda **changes: "?" + urlencode({**request.query_params, **changes}),
        )
    )
    return HTMLResponse(printable(html.replace("\r\n", "\n")), status, _HEADERS)


def go(address: str) -> Response:
    return RedirectResponse(address, 303)


def download(chunks: Iterable[bytes], name: str, media_type: str) -> Response:
    headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(chunks, headers=headers, media_type=media_type)


def refuse(request: Request, error: Exception) -> None:
    """Makes the next page show the error, above the form as it was filled in."""
    status, detail = explain(error, ON_A_PAGE)
    request.state.refusal = status, formats.without_file_places(detail)


def attempt(request: Request, action: Callable[[], str | Response], again: Callable[[], Response]) -> Response:
    """Goes to the address that `action` gives, or shows the form `again` with the reason why not."""
    try:
        outcome = action()
    except OnrecordError as error:
        refuse(request, error)
        return again()
    return go(outcome) if isinstance(outcome, str) else outcome
