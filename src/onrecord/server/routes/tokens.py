"""The tenant's tokens."""

from onrecord.server import inputs, outputs
from onrecord.server.auth import Admin
from onrecord.server.inputs import Id, of_kind
from onrecord.server.responses import Json, api_router, changed, created

router = api_router("Tokens")


@router.get("/tokens", response_model=outputs.Page[outputs.Token])
def list_tokens(requester: Admin) -> Json:
    """All of them, newest first."""
    return Json({"items": requester.workspace.tokens(), "next": None})


@router.get("/tokens/{id}", response_model=outputs.Token)
def show_token(requester: Admin, id: Id) -> Json:
    return Json(requester.workspace.show(of_kind("tok", id)))


@router.post("/tokens", status_code=201, response_model=outputs.Token)
def create_token(requester: Admin, body: inputs.NewToken) -> Json:
    """Only this answer holds the secret."""
    return created(requester.workspace.create_token(**body.given()))


@router.post("/tokens/{id}/revoke", response_model=outputs.Token)
def revoke_token(requester: Admin, id: Id) -> Json:
    """Its browser sign-ins and open streams end too."""
    return changed(requester.workspace.revoke_token(of_kind("tok", id)))
