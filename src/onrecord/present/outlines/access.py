"""The outlines of tokens, and of a server that has started."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from onrecord.domain.ids import short_id
from onrecord.present.outline import Facts, Outline, Section, Table, Verbatim, View, message, when, wrapping

if TYPE_CHECKING:
    from onrecord.access.views import NewTokenView, TokenView


def serving(view: View) -> Outline:
    how = f"This link signs you in as an admin of {view['tenant']}. It works once, within 15 minutes:"
    return Outline(
        "Serving",
        [Section("", [how, Verbatim(f"  {view['link']}")])],
        [["token", "create", "--role", "editor", "--name", "NAME"]],
        tags=[view["url"], "Ctrl-C stops it."],
    )


def token(view: NewTokenView) -> Outline:
    new = "token" in view
    parts = [
        Section("", [Facts([("Role", view["role"]), ("Tenant", view["tenant"]), ("Expires", _expiry(view))])]),
        Section("Copy the token now. It cannot be shown again.", [Verbatim(f"  {view['token']}") if new else None]),
    ]
    commands = [["token", "list"], ["token", "revoke", short_id(view["id"])] if new else None]
    return Outline(view["name"], parts, commands, record=view, tags=[view["status"]])


def tokens(found: Sequence[TokenView]) -> Outline:
    rows = [[short_id(one["id"]), one["name"], one["role"], one["status"], _expiry(one)] for one in found]
    table = Table(["Id", wrapping("Name"), "Role", "Status", "Expires (UTC)"], rows)
    return message(table or "No tokens found.", next=[["token", "create", "--role", "viewer", "--name", "NAME"]])


def _expiry(view: TokenView) -> str:
    return when(view["expires_at"]) or "never"
