"""A token as JSON."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field

from onrecord.domain.access import Role, Token
from onrecord.domain.views import RecordView, copied
from onrecord.store.store import Store


class _TokenFields(RecordView):
    name: str
    role: Role
    expires_at: str | None
    from_link: bool
    identity: str | None
    revoked_at: str | None


class TokenView(_TokenFields):
    status: Literal["active", "expired", "revoked"]


class NewTokenView(TokenView):
    token: NotRequired[Annotated[str, Field(description="The secret. A repeat under an idempotency key lacks it.")]]


def token_view(_: Store, token: Token) -> TokenView:
    return {**copied(token, _TokenFields), "status": token.status}
