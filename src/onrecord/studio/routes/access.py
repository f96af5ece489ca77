"""Signing in and out, tokens, and the files that every page loads."""

import re
from pathlib import PurePath

from fastapi import HTTPException, Request, Response

from onrecord.server.auth import Admin, AssetReader, cookie_of, service_of, set_cookie
from onrecord.studio.forms import Typed
from onrecord.studio.pages import STATIC, attempt, go, page, page_router, refuse

router = page_router()
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/static/{name}")
async def static_file(name: str) -> Response:
    if name not in STATIC:
        raise HTTPException(404)
    headers = {"Cache-Control": "public, max-age=31536000, immutable"}  # pages ask for it by its digest
    return Response(STATIC[name], headers=headers, media_type=_MEDIA_TYPES.get(PurePath(name).suffix))


@router.get("/sign-in")
def sign_in_page(request: Request, typed: Typed) -> Response:
    """Only offers a button, so that whatever previews the link does not spend its code."""
    return page(request, "sign_in", code=typed["code"])


@router.post("/sign-in")
def start_sign_in(request: Request, typed: Typed) -> Response:
    origin = request.headers.get("origin")
    if origin is not None and origin.partition("://")[2] != request.headers["host"]:
        raise HTTPException(403, "Another site cannot sign you in. Open the sign-in page yourself.")
    cookie = service_of(request).sign_in(typed["code"] or typed["token"])
    if cookie is None:
        spent = (
            "This link was used already, or has expired. Start `onrecord serve` again for a new one, or use a token."
        )
        refuse(request, HTTPException(403, spent if typed["code"] else "That token is unknown, expired or revoked."))
        return page(request, "sign_in", code="")
    response = go(typed["next"] if _OWN_ADDRESS.fullmatch(typed["next"]) else "/")
    set_cookie(request, response, cookie)
    return response


@router.post("/sign-out")
def end_sign_in(request: Request, _requester: AssetReader) -> Response:
    service_of(request).sign_out(cookie_of(request) or "")
    response = go("/sign-in")
    set_cookie(request, response, None)
    return response


@router.get("/tokens")
def tokens_page(request: Request, requester: Admin) -> Response:
    return page(request, "tokens", tokens=requester.workspace.tokens(), made=None)


@router.post("/tokens")
def new_token(request: Request, requester: Admin, typed: Typed) -> Response:
    def create() -> Response:
        made = requester.workspace.create_token(typed["role"], **typed.filled("name", "expires"))
        return page(request, "tokens", tokens=requester.workspace.tokens(), made=made)

    return attempt(request, create, lambda: tokens_page(request, requester))


@router.post("/tokens/{token}/revoke")
def end_token(request: Request, requester: Admin, token: str) -> Response:
    def revoke() -> str:
        requester.workspace.revoke_token(token)
        return "/tokens"

    return attempt(request, revoke, lambda: tokens_page(request, requester))
