"""Credentials that a cloud's own library finds: AWS signatures, and Google's access tokens. Each function may wait."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from onrecord.domain.errors import BadInput
from onrecord.extras import missing_extra

AwsKeys = tuple[str, str, str | None]  # the access key id, the secret key and the session token
_AWS_HOST = re.compile(r"(?:^|\.)bedrock-[a-z-]+\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws)\Z")
_VERTEX_HOST = re.compile(r"(?:[a-z0-9-]+-)?aiplatform\.(?:[a-z]+\.rep\.)?googleapis\.com")
_SCOPE = re.compile(r"AWS4-HMAC-SHA256 Credential=[^/]*/\d+/([\w-]+)/([\w-]+)/aws4_request")
_OF_A_SIGNATURE = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")


def region_in(url: str) -> str | None:
    """Gives the region of one of Bedrock's own addresses."""
    parts = urlsplit(url)
    return found[1] if parts.scheme == "https" and (found := _AWS_HOST.search(parts.hostname or "")) else None


def is_vertex(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" and _VERTEX_HOST.fullmatch(parts.hostname or "") is not None


def bedrock_url() -> str:
    """Gives Bedrock's address in the region that this machine is set up for."""
    if not (region := _own_region()) or not re.fullmatch(r"[a-z0-9-]+", region):
        raise BadInput(
            "Bedrock needs a region. Set AWS_REGION, or give the model a base_url such as "
            "https://bedrock-runtime.eu-central-1.amazonaws.com."
        )
    return f"https://bedrock-runtime.{region}.amazonaws.com"


def is_signed(headers: Mapping[str, str]) -> bool:
    return _scope_in(headers) is not None


def signed(
    url: str, headers: Mapping[str, str], body: bytes, *, required: bool = True, keys: AwsKeys | None = None
) -> tuple[dict[str, str], tuple[str, ...]]:
    """Signs a POST now, with `keys` or else this process's own, and gives its headers and the secrets involved.

    An earlier signature gives the region and service, and is replaced. Without credentials, a request that need not
    be signed is left as it is.
    """
    if not find_spec("botocore"):
        if required or os.environ.get("AWS_ACCESS_KEY_ID"):
            raise missing_extra("bedrock", "Signing a request to AWS")
        return dict(headers), ()
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        at_aws = region_in(url) is not None
        found = Credentials(*keys) if keys else _aws_session(_aws_settings(), at_aws=at_aws).get_credentials()
        credentials = found and found.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise BadInput(f"The AWS credentials cannot be used: {error}") from None
    if not credentials and required:
        raise BadInput("No AWS credentials were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret.")
    if not credentials:
        return dict(headers), ()
    region, service = _scope_in(headers) or (region_in(url) or _own_region() or "us-east-1", "bedrock")
    unsigned = {name: value for name, value in headers.items() if name.lower() not in _OF_A_SIGNATURE}
    request = AWSRequest("POST", url, unsigned, body)
    SigV4Auth(credentials, service, region).add_auth(request)
    return dict(request.headers.items()), tuple(filter(None, [credentials.token, *credentials[:2]]))


def _scope_in(headers: Mapping[str, str]) -> tuple[str, str] | None:
    given = next((value for name, value in headers.items() if name.lower() == "authorization"), "")
    return (found[1], found[2]) if (found := _SCOPE.match(given)) else None


def _own_region() -> str | None:
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        return region
    if not find_spec("botocore"):
        return None
    from botocore.exceptions import BotoCoreError

    try:
        return _aws_session(_aws_settings(), at_aws=True).get_config_variable("region") or None
    except BotoCoreError as error:
        raise BadInput(f"The AWS settings cannot be used: {error}") from None


def _aws_settings() -> tuple[tuple[str, str], ...]:
    return tuple((name, value) for name, value in os.environ.items() if name.startswith("AWS_"))


@lru_cache(maxsize=4)
def _aws_session(settings: object, *, at_aws: bool) -> Any:
    """Gives the session for these settings, which keeps its credentials and renews them."""
    from botocore.session import Session

    session = Session()
    if not at_aws:  # an instance's role is looked up over the network, which nobody asked for here
        session.get_component("credential_provider").remove("iam-role")
    return session


def google_token() -> str:
    """Gives an access token from Google's application default credentials."""
    if not (find_spec("google") and find_spec("google.auth") and find_spec("requests")):
        raise missing_extra("vertex", "Calling Vertex AI without a key")
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request

    try:
        credentials = _google_credentials(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"))
        if not credentials.valid:
            credentials.refresh(Request())
    except GoogleAuthError as error:
        raise BadInput(f"Google's credentials cannot be used: {error}") from None
    return str(credentials.token)


@lru_cache(maxsize=1)
def _google_credentials(file: str | None) -> Any:
    import google.auth

    return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]
