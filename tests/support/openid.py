"""A real OpenID provider on loopback: oidc-provider-mock."""

from contextlib import contextmanager
from operator import attrgetter

import pytest

from tests.support.needs import starting


@contextmanager
def openid_provider(people):
    """Gives the issuer's address. `people` has each one's claims by their id."""
    starting("a sign-on provider")
    import oidc_provider_mock

    users = [oidc_provider_mock.User(sub=sub, claims=claims) for sub, claims in people.items()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # the provider has no TLS
        _fit_to_authlib(patch)
        with oidc_provider_mock.run_server_in_thread(require_nonce=True, user_claims=users) as server:
            yield f"http://127.0.0.1:{server.server_port}"


def _fit_to_authlib(patch):
    """Connects version 0.3.4 of the provider to Authlib 1.10, which renamed what it uses. No client code changes."""
    from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
    from authlib.oidc.core import OpenIDCode

    def claims(grant, client):
        return {"iss": grant.get_jwt_config(None)["iss"], "aud": [client.get_client_id()]}

    for name in ("redirect_uri", "data"):
        patch.setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    patch.setattr(OpenIDCode, "get_client_claims", claims)
    patch.setattr(OpenIDCode, "get_client_algorithm", lambda grant, _: grant.get_jwt_config(None)["alg"])
    patch.setattr(OpenIDCode, "resolve_client_private_key", lambda grant, _: grant.get_jwt_config(None)["key"])
