"""The Python API for tokens, and for what a server's callers need: pages, uploads and the latest leaderboard."""

import builtins
from collections.abc import Mapping
from typing import Any

from onrecord.access import tokens as access
from onrecord.assets import uploads
from onrecord.domain.access import Token
from onrecord.domain.assets import Asset
from onrecord.domain.experiments import Experiment
from onrecord.domain.filters import Filters
from onrecord.domain.views import View
from onrecord.evidence.listing import events_after, page_of
from onrecord.evidence.registry import view_of
from onrecord.experiments.actions import accepted_leaderboard
from onrecord.workspace.replays import Replays


class Access(Replays):
    def create_token(self, role: str, *, name: str | None = None, expires: str = access.DEFAULT_EXPIRY) -> View:
        """`token` is the secret, which is shown only here. `expires` is 12h, 90d, a date, or never."""
        token, secret = access.create_token(self.store, role, name, expires)
        return view_of(self.store, token) | {"token": secret}

    def tokens(self) -> builtins.list[View]:
        return [view_of(self.store, token) for token in self.store.find(Token, newest_first=True)]

    def revoke_token(self, token: str) -> View:
        """Takes the token's id. Its browser sign-ins and open streams end too."""
        return view_of(self.store, access.revoke_token(self.store, token))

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
        """Like `list`, as {"items", "next"}. `having` takes an asset's `kind` and `name`, or else a `record_id`."""
        columns = {name: value for name, value in (having or {}).items() if value is not None}
        return page_of(self.store, kind, Filters(**filters), cursor, limit, columns)

    def events_after(self, sequence: int, *, limit: int = 500) -> builtins.list[View]:
        """Oldest first. The first event is number 0."""
        return events_after(self.store, sequence, limit)

    def accepted_leaderboard(self, experiment: str) -> View:
        return view_of(self.store, accepted_leaderboard(self.store, self.store.get(Experiment, experiment)))

    def define(self, kind: str, name: str, value: Any, *, preview: bool = False, columns: Any = None) -> View:
        """Like `register`, from a value: a prompt's text or messages, a policy's text, rows, or settings."""
        return uploads.define(self.store, kind, name, value, preview, columns)

    def upload(
        self, kind: str, name: str, filename: str, data: bytes, *, preview: bool = False, **dataset_options: Any
    ) -> View:
        """Like `register`, from a file's bytes. A preview stores nothing, and has a null id and the first `rows`."""
        return uploads.upload(self.store, kind, name, filename, data, preview, dataset_options)

    def rows(self, dataset: str, *, cursor: str | None = None, limit: int = 50) -> View:
        """A page of a dataset, by its asset id. An erased row is null."""
        return uploads.rows_page(self.store, self.store.get(Asset, dataset), cursor, limit)
