"""Asks an OpenID Connect provider who a person is, by the authorization code flow with PKCE."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from httpx2 import HTTPError
from joserfc.errors import JoseError

from onrecord.access.single_sign_on import SingleSignOn
from onrecord.domain.errors import BadInput, Forbidden

_log = logging.getLogger("onrecord.server")


class Provider:
    def __init__(self, settings: SingleSignOn) -> None:
        if not (secret := os.environ.get(settings.client_secret_env)):
            raise BadInput(
                f"Single sign-on needs the client's secret in {settings.client_secret_env}, which is not set."
            )
        self.settings = settings
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.scope, "code_challenge_method": "S256", "timeout": 15},
        )

    async def begin(self, callback: str) -> dict[str, str]:
        """Gives the provider's `url`, and the `state`, `nonce` and `code_verifier` that the browser must keep."""
        with _explained():
            await self._issuer()
            return dict(await self._client.create_authorization_url(callback))

    async def claims(self, callback: str, code: str, *, nonce: str, code_verifier: str) -> dict[str, Any]:
        """Trades the code for an ID token, and gives its claims once the signature and addressee are checked."""
        with _explained():
            expected = {"iss": await self._issuer(), "aud": self.settings.client_id}
            options = {claim: {"essential": True, "value": value} for claim, value in expected.items()}
            token = await self._client.fetch_access_token(callback, code=code, code_verifier=code_verifier)
            if (signed := await self._client.parse_id_token(token, nonce, options)) is None:
                raise ValueError("the provider sent no ID token")
            is_whole = "name" in signed and self.settings.groups_in(signed) is not None
            if is_whole or "userinfo_endpoint" not in self._client.server_metadata:
                return dict(signed)
            return {**await self._client.userinfo(token={**token, "userinfo": signed}), **signed}

    async def _issuer(self) -> str:
        issuer = str((await self._client.load_server_metadata()).get("issuer"))
        if issuer.rstrip("/") != self.settings.issuer.rstrip("/"):
            raise ValueError(f"the provider calls itself {issuer}, which is not the configured issuer")
        return issuer


@contextmanager
def _explained() -> Iterator[None]:
    """Tells the person that it failed, and the server's log why."""
    try:
        yield
    except (AuthlibBaseError, JoseError, HTTPError, ValueError) as error:
        _log.warning("single sign-on failed: %s: %s", type(error).__name__, str(error)[:300])
        raise Forbidden(
            "The sign-on provider could not be reached, or its answer could not be trusted. Try again. "
            "If it goes on, whoever runs this server finds the cause in its log."
        ) from None
