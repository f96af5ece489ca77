"""Lets a workflow fetch a credential, which is not recorded. A replay's subprocess has its parent fetch it.

Where there is none to be had, as in a playback, the code gets a stand-in. No request is ever sent with that.
"""

import base64
import json
import re
from collections.abc import Callable, Mapping
from functools import partial, wraps
from importlib import import_module
from itertools import takewhile
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from wrapt import register_post_import_hook

from onrecord.workflows.clients.sending import Given, Sending
from onrecord.workflows.credential_code import STAND_IN, fetches_credentials
from onrecord.workflows.patching import wrap_method
from onrecord.workflows.places import frames, own_files
from onrecord.workflows.scope import Invocation, Scope, current

_LONGEST_FORM = 65_536
# A refresh token or an authorization code may be used up, so spending one by hand is a side effect.
_GRANT = re.compile(
    rb'(?:^|&|")grant_type(?:=|"\s*:\s*")(?:client_credentials|password|urn[^&"]*(?:jwt-bearer|token-exchange|apikey))\b'
)
_STS_ACTION = re.compile(rb"(?:^|&)Action=(AssumeRole\w*|GetSessionToken|GetFederationToken)(?:&|$)")
_DISCOVERY = "/.well-known/openid-configuration"
_OF_A_TOKEN = re.compile(r"/token/?$|:generateAccessToken$|/service-accounts/[^/]+/?$|/\.well-known/")
_SIGNED = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/")
_NEVER, _NEVER_S = "2099-01-01T00:00:00Z", 4_070_908_800

_aws_keys: dict[str, tuple[str, str, str | None]] = {}  # by access key id, those that frozen code has signed with


def _asks_for_token(request: Sending) -> bool:
    form = request.body if request.method == "POST" and len(request.body or b"") <= _LONGEST_FORM else None
    return bool(form and (_GRANT.search(form) or _STS_ACTION.search(form)))


def scope_of_fetch(request: Sending) -> Scope | None:
    """Gives the scope in which this request fetches a credential outside any tool, if it does."""
    if (scope := current()) is None or scope.within is not None:
        return None
    below_own_code = takewhile(lambda frame: frame.f_code.co_filename not in own_files, frames())
    return scope if _asks_for_token(request) or any(map(fetches_credentials, below_own_code)) else None


def fetched_by_parent(invocation: Invocation, request: Sending) -> Given:
    asked = {"method": request.method, "address": request.address, "headers": request.headers}
    answer = invocation.ask("fetch_credential", **asked, body=base64.b64encode(request.body or b"").decode())
    given = Given(answer["status"], answer["headers"], base64.b64decode(answer["body"])) if answer else None
    if given and given.status < 400:
        return given
    return _stand_in(request) or given or Given(fault="unreachable", error="No credential can be fetched here.")


def _stand_in(request: Sending) -> Given | None:
    """Makes the response of a token service that grants the stand-in."""
    if action := _STS_ACTION.search(request.body or b""):
        keys = "".join(f"<{name}>{STAND_IN}</{name}>" for name in ("AccessKeyId", "SecretAccessKey", "SessionToken"))
        result = f"<Credentials>{keys}<Expiration>{_NEVER}</Expiration></Credentials>"
        body = "<{0}Response><{0}Result>{1}</{0}Result></{0}Response>".format(action[1].decode(), result)
        return Given(200, {"content-type": "text/xml"}, body.encode())
    if not _asks_for_token(request) and not _OF_A_TOKEN.search(urlsplit(request.address).path):
        return None
    issuer = request.address.partition(_DISCOVERY)[0]
    granted = {
        "access_token": STAND_IN,
        "token_type": "Bearer",
        "expires_in": 86_400,
        "expires_on": _NEVER_S,
        "accessToken": STAND_IN,
        "expireTime": _NEVER,
        "email": "default",
        "scopes": [],  # Google's other services
        "issuer": issuer,
        "token_endpoint": f"{issuer}/token",
        "authorization_endpoint": f"{issuer}/authorize",
    }
    return Given(200, {"content-type": "application/json"}, json.dumps(granted).encode())


def keys_that_signed(headers: Mapping[str, str]) -> tuple[str, str, str | None] | None:
    """Gives what it takes to sign this request again, if it has an AWS signature."""
    signed = _SIGNED.match(next((value for name, value in headers.items() if name.lower() == "authorization"), ""))
    return _aws_keys.get(signed[1]) if signed else None


def _keeping_keys(add_auth: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(add_auth)
    def sign_and_keep(signer: Any, request: Any) -> Any:
        signed = add_auth(signer, request)
        keys = signer.credentials
        _aws_keys[keys.access_key] = keys.access_key, keys.secret_key, keys.token
        return signed

    return sign_and_keep


def _or_else(stand_in: Callable[[], Any], find: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(find)
    def find_or_stand_in(*args: Any, **kwargs: Any) -> Any:
        try:
            return find(*args, **kwargs) or stand_in()
        except Exception:
            return stand_in()

    return find_or_stand_in


def _stand_in_for_aws(module: ModuleType) -> None:
    keys = module.Credentials(STAND_IN, STAND_IN)
    wrap_method(module.CredentialResolver, "load_credentials", partial(_or_else, lambda: keys))
    wrap_method(module.RefreshableCredentials, "get_frozen_credentials", partial(_or_else, keys.get_frozen_credentials))


def _stand_in_for_google(module: ModuleType) -> None:
    def default() -> tuple[Any, str]:
        base = import_module("google.oauth2.credentials").Credentials
        return type("StandIn", (base,), {"refresh": lambda *_: None})(STAND_IN), "unknown"

    vars(module)["default"] = _or_else(default, module.default)


def _stand_in_for_azure(module: ModuleType) -> None:
    tokens = import_module("azure.core.credentials")
    for name, kind in (("get_token", "AccessToken"), ("get_token_info", "AccessTokenInfo")):
        if hasattr(module.AzureCliCredential, name):
            stand_in = partial(getattr(tokens, kind), STAND_IN, _NEVER_S)
            wrap_method(module.AzureCliCredential, name, partial(_or_else, stand_in))


def install(*, replaying: bool) -> None:
    """Prepares a process that runs frozen code."""
    register_post_import_hook(lambda module: wrap_method(module.SigV4Auth, "add_auth", _keeping_keys), "botocore.auth")
    if replaying:
        register_post_import_hook(_stand_in_for_aws, "botocore.credentials")
        register_post_import_hook(_stand_in_for_google, "google.auth")
        register_post_import_hook(_stand_in_for_azure, "azure.identity")
