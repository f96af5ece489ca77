"""Declares the token."""

from onrecord.access.views import token_view
from onrecord.domain.access import Token
from onrecord.store.kinds import Kind

TOKEN = Kind(Token, "token", "tokens", token_view, readers=["admin"], exported=False)
