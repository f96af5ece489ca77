"""Tokens and browser sign-ins, as an admin manages them."""

import secrets

from fastapi import Request, Response

from onrecord.access.idempotency import Outcome
from onrecord.domain.errors import Forbidden, OnrecordError
from onrecord.domain.values import digest, encode
from onrecord.server.auth import Admin, Requester, service_of
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, page, page_router
from onrecord.studio.routes.common import shown

router = page_router()


def _listed(request: Request, requester: Requester, made: object = None) -> Response:
    return page(request, "tokens", tokens=requester.workspace.tokens(), made=made, form_key=secrets.token_hex(16))


@router.get("/tokens")
def tokens_page(request: Request, requester: Admin) -> Response:
    return _listed(request, requester)


@router.post("/tokens")
def new_token(request: Request, requester: Admin, typed: Typed) -> Response:
    """Creates one token for each form. The secret is on the answer to the POST, which a reload sends again."""
    service, wishes = service_of(request), typed.filled("name", "expires")

    def create() -> Response:
        asked = [requester.principal.token_id, typed["form_key"] or secrets.token_hex(16), typed["role"], wishes]
        claim = service.claim(key := digest(encode(asked)), key)
        if isinstance(claim, Outcome):
            raise Forbidden(
                "This form has created its token already, and made no second one. The secret cannot be shown again. "
                "If you did not copy it, revoke that token below and create another."
            )
        try:
            made = requester.workspace.create_token(typed["role"], **wishes)
        except OnrecordError:
            service.settle(claim, Outcome(400, None, None, None))
            raise
        service.settle(claim, Outcome(201, None, made["id"], None))
        return _listed(request, requester, made)

    return attempt(request, create, lambda: _listed(request, requester))


@router.get("/tokens/{id}/revoke")
def revocation_form(request: Request, requester: Admin, id: str) -> Response:
    return page(request, "revoke", token=shown(requester, "tok", id))


@router.post("/tokens/{id}/revoke")
def end_token(request: Request, requester: Admin, id: str) -> Response:
    def revoke() -> str:
        requester.workspace.revoke_token(id)
        return "/tokens"

    return attempt(request, revoke, lambda: _listed(request, requester))
