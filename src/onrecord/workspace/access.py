"""The Python API for tokens, and for what a server's callers need: pages, uploads and the latest leaderboard."""

import builtins
from collections.abc import Mapping

from onrecord.domain.access import Token
from onrecord.operations import access
from onrecord.operations.listing import Filters, page_of
from onrecord.operations.views import View
from onrecord.workspace.replays import Replays


class Access(Replays):
    def create_token(self, role: str, *, name: str | None = None, expires: str = access.DEFAULT_EXPIRY) -> View:
        """`token` is the secret, which is shown only here. `expires` is 12h, 90d, a date, or never."""
        token, secret = access.create_token(self.store, role, name, expires)
        return access.token_view(token) | {"token": secret}

    def tokens(self) -> builtins.list[View]:
        return [access.token_view(token) for token in self.store.find(Token, newest_first=True)]

    def revoke_token(self, token: str) -> View:
        """Takes the token's id. Its browser sign-ins and open streams end too."""
        return access.token_view(access.revoke_token(self.store, token))

    def sign_in_code(self) -> str:
        """The one-time code in `/sign-in?code=…`, for an admin of this tenant."""
        return access.create_sign_in_code(self.store)

    def page(
        self,
        kind: str,
        *,
        cursor: str | None = None,
        limit: int = 50,
        having: Mapping[str, str | None] | None = None,
        **filters: str | None,
    ) -> View:
        """Like `list`, as {"items", "next"}. `having` narrows assets by `kind` or `name`, and events by `record_id`."""
        columns = {name: value for name, value in (having or {}).items() if value is not None}
        return page_of(self.store, kind, Filters(**filters), cursor, limit, columns)
