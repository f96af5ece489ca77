"""Who is calling, and whether their role allows it. A route names one of the requester types at the end."""

import hmac
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.security import HTTPBearer

from onrecord.access.tokens import SIGN_IN_LASTS, Principal
from onrecord.domain.access import Role
from onrecord.domain.values import encode
from onrecord.workspace.served import ServedWorkspace
from onrecord.workspace.service import Service

CSRF_HEADER, CSRF_FIELD = "X-CSRF-Token", "csrf_token"
NO_CREDENTIAL = "Send `Authorization: Bearer TOKEN` with a token that is neither expired nor revoked."
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")
_BEARER = HTTPBearer(auto_error=False, scheme_name="token", description="From `onrecord token create`.")


@dataclass(frozen=True)
class Requester:
    workspace: ServedWorkspace
    principal: Principal


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _cookie_name(request: Request) -> str:
    # Browsers share cookies between ports, and two workspaces may be served side by side.
    return f"onrecord_{request.url.port or 'session'}"


def cookie_of(request: Request) -> str | None:
    return request.cookies.get(_cookie_name(request))


def set_cookie(request: Request, response: Response, value: str | None) -> None:
    """Gives the browser what `sign_in` returned, or with None takes it away."""
    seconds = int(SIGN_IN_LASTS.total_seconds()) if value else 0
    secure = request.url.scheme == "https"
    response.set_cookie(_cookie_name(request), value or "", seconds, secure=secure, httponly=True, samesite="lax")


def bearer_of(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def identify(request: Request) -> Principal | None:
    """Looks the request's credential up. A route finds the answer in `request.state.principal`."""
    return service_of(request).principal_for(bearer=bearer_of(request), cookie=cookie_of(request))


async def check_csrf(request: Request, principal: Principal) -> None:
    """Refuses a write that has the cookie without the CSRF token, as one that another site caused would."""
    if principal.csrf_token is None or request.method in ("GET", "HEAD"):
        return
    sent: object = request.headers.get(CSRF_HEADER)
    if sent is None and request.headers.get("content-type", "").startswith(_FORMS):
        sent = (await request.form()).get(CSRF_FIELD)
    if not isinstance(sent, str) or not hmac.compare_digest(encode(sent), encode(principal.csrf_token)):
        raise HTTPException(403, "This request lacks the sign-in's CSRF token. Reload the page and try again.")


def _allow(*roles: Role) -> Callable[..., Coroutine[Any, Any, Requester]]:
    async def requester(request: Request, _documented: Annotated[object, Depends(_BEARER)]) -> Requester:
        principal: Principal | None = request.state.principal
        if principal is None:
            raise HTTPException(401, NO_CREDENTIAL)
        if principal.role not in roles:
            needed = " or ".join(filter(None, [", ".join(roles[:-1]), roles[-1]]))
            raise HTTPException(403, f"This needs the role {needed}, and yours is {principal.role}.")
        await check_csrf(request, principal)
        workspace = service_of(request).workspace(principal.tenant, principal.actor, principal.role)
        request.state.remarks = workspace.remarks
        return Requester(workspace, principal)

    return requester


def having_a_role(*roles: Role) -> Any:
    """Returns the type of a requester who has one of these roles, for a route that is made from a declaration."""
    return Annotated[Requester, Depends(_allow(*roles))]


AssetReader = Annotated[Requester, Depends(_allow("viewer", "recorder", "editor", "admin"))]
Viewer = Annotated[Requester, Depends(_allow("viewer", "editor", "admin"))]
Recorder = Annotated[Requester, Depends(_allow("recorder", "editor", "admin"))]
Editor = Annotated[Requester, Depends(_allow("editor", "admin"))]
Admin = Annotated[Requester, Depends(_allow("admin"))]
