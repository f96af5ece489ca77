"""Sends requests to the server that the user named, and to nowhere else."""

import gzip
import os
import re
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPResponse
from typing import Any, Self
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from onrecord.domain.errors import BadInput, OnrecordError
from onrecord.domain.secrets import redact
from onrecord.domain.values import decode, printable
from onrecord.domain.ways_out import WayOut
from onrecord.providers.proxies import proxy_for

JSON = "application/json"
_FAULTS_OF_THE_BODY = (400, 409, 413, 422)


class Undelivered(OnrecordError):
    """The server is down, busy, or does not take the token. Nothing is wrong with the evidence."""


class Rejected(OnrecordError):
    """The server will not take this body."""


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


@dataclass(frozen=True)
class Link:
    url: str
    token: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self | None:
        return cls.to(None, None) if _setting("ONRECORD_URL") else None

    @classmethod
    def to(cls, url: str | None, token: str | None) -> Self:
        """Takes what is left out from the environment, but never sends its token to another server than its own."""
        own_url = _setting("ONRECORD_URL").rstrip("/")
        if not (url := own_url if url is None else url.strip().rstrip("/")):
            raise BadInput("There is a token but no server. Set ONRECORD_URL to its address, or unset ONRECORD_TOKEN.")
        if token is None and own_url in ("", url):
            token = _setting("ONRECORD_TOKEN")
        if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url) or not url.isascii():
            raise BadInput("ONRECORD_URL must look like https://onrecord.example.com, with no password or query.")
        if not token or not re.fullmatch(r"[!-~]+", token):
            raise BadInput(
                "ONRECORD_URL or `url` names a server, so ONRECORD_TOKEN must hold a token.", WayOut("create_token")
            )
        return cls(url, token)

    def open(self, path: str, timeout_s: float, body: bytes | None, media_type: str) -> HTTPResponse:
        """Sends a GET, or with a body a POST, to a path under /api/v1/. It raises what urllib raises."""
        headers = {"Authorization": f"Bearer {self.token}", "User-Agent": "onrecord"}
        if body is not None:
            headers["Content-Type"] = media_type
        if body and media_type == JSON:
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        proxy = proxy_for(self.url)
        opener = build_opener(_NoRedirects, ProxyHandler({urlsplit(self.url).scheme: proxy} if proxy else {}))
        response: HTTPResponse = opener.open(Request(f"{self.url}/api/v1/{path}", body, headers), timeout=timeout_s)
        return response

    def call(self, path: str, timeout_s: float, body: bytes | None = None, media_type: str = JSON) -> Any:
        """Calls a route under /recordings. Its errors say whether the body or the server is at fault."""
        try:
            with self.open(f"recordings{path}", timeout_s, body, media_type) as response:
                return decode(response.read())
        except HTTPError as error:
            kind = Rejected if body is not None and error.code in _FAULTS_OF_THE_BODY else Undelivered
            detail = self.problem_in(error).get("detail", "")
            raise kind(f"{self.url} answered {error.code}. {printable(detail)}".strip()) from None
        except (OSError, HTTPException) as error:
            raise Undelivered(f"{self.url} cannot be reached: {getattr(error, 'reason', error)}.") from None
        except ValueError:
            raise Undelivered(f"{self.url} did not answer as an onrecord server does.") from None

    def problem_in(self, error: HTTPError) -> dict[str, Any]:
        """Returns the problem details of an error response without the token in them, or {} if it has none."""
        try:
            with error:
                problem = decode(error.read(1 << 16))
            return {**problem, "detail": redact(str(problem["detail"]), [self.token])}
        except (OSError, HTTPException, ValueError, LookupError, TypeError):
            return {}


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip()
