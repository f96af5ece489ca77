"""Who may do what on a server."""

from typing import Literal

from onrecord.domain.ids import timestamp
from onrecord.domain.record import Record

Role = Literal["viewer", "recorder", "editor", "admin"]


class Token(Record):
    """A grant of one role under one name. Its secret is no part of the record, not even as a digest."""

    prefix = "tok"

    name: str
    role: Role
    expires_at: str | None
    from_link: bool = False  # made by following the link that `serve` prints, so it has no bearer secret
    identity: str | None = None  # after single sign-on: the provider's issuer, a space, and its id for the person
    revoked_at: str | None = None

    @property
    def is_a_sign_in(self) -> bool:
        return self.from_link or self.identity is not None

    @property
    def sealed(self) -> bool:
        return self.revoked_at is not None

    @property
    def status(self) -> Literal["active", "expired", "revoked"]:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timestamp() else "active"
