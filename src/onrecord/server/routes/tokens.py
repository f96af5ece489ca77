"""Creates and revokes the tenant's tokens, and says whose a token is."""

from pydantic import BaseModel

from onrecord.access.views import NewTokenView, TokenView
from onrecord.domain.access import Role
from onrecord.server import inputs
from onrecord.server.auth import Admin, AssetReader
from onrecord.server.inputs import Id, of_kind
from onrecord.server.responses import Json, api_router, changed, created

router = api_router("Tokens")


class Identity(BaseModel):
    tenant: str
    actor: str
    role: Role


@router.get("/identity")
def show_identity(requester: AssetReader) -> Identity:
    """Says which tenant, actor and role the credential stands for."""
    return Identity.model_validate(requester.principal, from_attributes=True)


@router.post("/tokens", status_code=201, response_model=NewTokenView)
def create_token(requester: Admin, body: inputs.NewToken) -> Json:
    """Creates a token. Only this answer holds its secret."""
    return created(requester.workspace.create_token(**body.given()))


@router.post("/tokens/{id}/revoke", response_model=TokenView)
def revoke_token(requester: Admin, id: Id) -> Json:
    """Ends a token, with its browser sign-ins and open streams."""
    return changed(requester.workspace.revoke_token(of_kind("tok", id)))
