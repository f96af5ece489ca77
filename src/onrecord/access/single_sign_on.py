"""The operator's settings for single sign-on, and what a provider's claims about a person grant here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field

from onrecord.domain.errors import BadInput
from onrecord.domain.frozen import Frozen
from onrecord.domain.record import MAX_NAME_LENGTH, check_name
from onrecord.readers.experiment_file import parse
from onrecord.readers.yaml_values import read_yaml

PersonsRole = Literal["viewer", "editor", "admin"]
_RISING: tuple[PersonsRole, ...] = ("viewer", "editor", "admin")


class Grant(Frozen):
    group: str
    role: PersonsRole
    tenant: str = "default"


class SingleSignOn(Frozen):
    issuer: str
    client_id: str
    client_secret_env: str = "ONRECORD_SSO_SECRET"
    scope: str = "openid profile email"
    groups_claim: str = "groups"
    grants: list[Grant] = Field(min_length=1)

    def groups_in(self, claims: Mapping[str, Any]) -> list[Any] | None:
        """Reads the claim by its whole name, or else as a dotted path. Gives None if the provider did not send it."""
        value: Any = claims
        for key in [self.groups_claim] if self.groups_claim in claims else self.groups_claim.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        return value if value is None or isinstance(value, list) else [value]

    def roles_for(self, claims: Mapping[str, Any]) -> dict[str, PersonsRole]:
        """Gives the highest role that the person's groups have in each tenant."""
        groups = self.groups_in(claims) or []
        rising = sorted(self.grants, key=lambda grant: _RISING.index(grant.role))
        return {grant.tenant: grant.role for grant in rising if grant.group in groups}


def read_settings(path: Path) -> SingleSignOn:
    document = read_yaml(path)
    settings = parse(SingleSignOn, document.value, document)
    issuer = urlsplit(settings.issuer)
    if issuer.scheme != "https" and (
        issuer.scheme != "http" or issuer.hostname not in ("localhost", "127.0.0.1", "::1")
    ):
        raise BadInput(f"{path}: the issuer must be an https:// address, unless it is on this machine.")
    if "openid" not in settings.scope.split():
        raise BadInput(f"{path}: the scope must include openid.")
    for grant in settings.grants:
        check_name(grant.tenant, "a tenant")
    return settings


def name_in(claims: Mapping[str, Any]) -> str:
    """Names a person as "Ed Lee <ed@example.com>", since two people may share a name, and many can edit theirs."""

    def text(key: str) -> str:
        value = claims.get(key)
        words = value.replace("<", " ").replace(">", " ").split() if isinstance(value, str) else []
        return "".join(filter(str.isprintable, " ".join(words)))[: MAX_NAME_LENGTH // 2 - 2].strip()

    email = text("email") if claims.get("email_verified") not in (False, "false") else ""
    account = email or text("preferred_username") or text("sub")
    return f"{text('name')} <{account}>" if text("name") not in ("", account) else account
