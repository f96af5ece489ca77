"""Signing in, by the server's link, a token or single sign-on, and signing out."""

import hmac
import re
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlencode

from fastapi import HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from onrecord.access.single_sign_on import name_in
from onrecord.domain.errors import BadInput, Forbidden, OnrecordError
from onrecord.domain.values import encode
from onrecord.server.auth import AssetReader, cookie_of, service_of, set_cookie
from onrecord.studio.forms import Fields, Typed
from onrecord.studio.pages import attempt, go, page, page_router, refuse

if TYPE_CHECKING:
    from onrecord.studio.openid import Provider

router = page_router()
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")
_FLOW_LASTS_S, _LONGEST_KEPT = 15 * 60, 900  # a cookie holds 4,096 bytes


def _form(request: Request, *, code: str = "", tenants: dict[str, str] | None = None, wanted: str = "") -> Response:
    has_provider = request.app.state.provider is not None
    wanted = wanted or request.state.fields["next"]
    return page(request, "sign_in", code=code, tenants=tenants, wanted=wanted, has_provider=has_provider)


def _enter(request: Request, cookie: str, wanted: str) -> Response:
    response = go(wanted if _OWN_ADDRESS.fullmatch(wanted) else "/")
    set_cookie(request, response, cookie)
    return response


@router.get("/sign-in")
def sign_in_page(request: Request, typed: Typed) -> Response:
    """Only offers a button, so that whatever previews the link does not spend its code."""
    return _form(request, code=typed["code"])


@router.post("/sign-in")
def start_sign_in(request: Request, typed: Typed) -> Response:
    origin = request.headers.get("origin")
    if origin is not None and origin.partition("://")[2] != request.headers["host"]:
        raise HTTPException(403, "Another site cannot sign you in. Open the sign-in page yourself.")

    def sign_in() -> Response:
        if cookie := service_of(request).sign_in(typed["code"] or typed["token"], typed["name"].strip()):
            return _enter(request, cookie, typed["next"])
        spent = "This link was used already, or has expired. The server prints a new one each time that it starts."
        refuse(request, HTTPException(403, spent if typed["code"] else "That token is unknown, expired or revoked."))
        return _form(request)

    return attempt(request, sign_in, lambda: _form(request, code=typed["code"]))


@router.post("/sign-out")
def end_sign_in(request: Request, _requester: AssetReader) -> Response:
    service_of(request).sign_out(cookie_of(request) or "")
    response = go("/sign-in")
    set_cookie(request, response, None)
    return response


def _provider(request: Request) -> "Provider":
    provider: Provider | None = request.app.state.provider
    if provider is None:
        raise HTTPException(404, "This server has no single sign-on.")
    return provider


def _callback(request: Request) -> str:
    return str(request.url_for("return_from_provider"))


def _flow_cookie(request: Request) -> str:
    """Names the cookie that ties a sign-in to its browser. Under TLS, the prefix keeps other hosts from setting it."""
    return f"{'__Host-' if request.url.scheme == 'https' else ''}onrecord_flow_{request.url.port or 'session'}"


def _keep_flow(request: Request, response: Response, flow: dict[str, str]) -> Response:
    seconds, secure = _FLOW_LASTS_S if flow else 0, request.url.scheme == "https"
    response.set_cookie(_flow_cookie(request), urlencode(flow), seconds, secure=secure, httponly=True, samesite="lax")
    return response


@router.get("/sign-in/sso")
async def go_to_provider(request: Request, typed: Typed) -> Response:
    try:
        flow = await _provider(request).begin(_callback(request))
    except OnrecordError as error:
        refuse(request, error)
        return _form(request)
    wishes = {name: value for name, value in typed.filled("next", "tenant").items() if len(value) < _LONGEST_KEPT}
    return _keep_flow(request, go(flow.pop("url")), flow | wishes)


@router.get("/sign-in/callback")
async def return_from_provider(request: Request, typed: Typed) -> Response:
    flow = dict(parse_qsl(request.cookies.get(_flow_cookie(request), "")))
    try:
        response = await _finish(request, typed, flow)
    except OnrecordError as error:
        refuse(request, error)
        response = _form(request, wanted=flow.get("next", ""))
    return _keep_flow(request, response, {})


async def _finish(request: Request, typed: Fields, flow: dict[str, str]) -> Response:
    provider = _provider(request)
    if "error" in typed:
        raise Forbidden("The sign-on provider did not sign you in. Try again, or ask your administrator for access.")
    is_ours = flow.keys() >= {"state", "nonce", "code_verifier"}
    if not is_ours or not hmac.compare_digest(encode(flow["state"]), encode(typed["state"])):
        raise BadInput("This sign-in was not begun in this browser, or took too long. Begin it again.")
    claims = await provider.claims(
        _callback(request), typed["code"], nonce=flow["nonce"], code_verifier=flow["code_verifier"]
    )
    name, roles = name_in(claims), provider.settings.roles_for(claims)
    if not roles:
        has_groups = provider.settings.groups_in(claims) is not None
        cause = "none of your groups has a role here" if has_groups else "it did not say which groups you are in"
        raise Forbidden(f"The provider knows you as {name}, but {cause}. Ask your administrator for access.")
    tenant = flow.get("tenant") or (next(iter(roles)) if len(roles) == 1 else "")
    if tenant not in roles:
        return _form(request, tenants=dict(sorted(roles.items())), wanted=flow.get("next", ""))
    identity = f"{claims['iss']} {claims['sub']}"
    cookie = await run_in_threadpool(service_of(request).admit, tenant, roles[tenant], name, identity)
    return _enter(request, cookie, flow.get("next", ""))
