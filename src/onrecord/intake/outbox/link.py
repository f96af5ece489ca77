"""Requests to the server that ONRECORD_URL names, and to nowhere else."""

import gzip
import os
import re
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any, Self
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from onrecord.domain.errors import BadInput, OnrecordError
from onrecord.domain.secrets import redact
from onrecord.domain.values import decode, printable
from onrecord.providers.transport import proxy_for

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
        url, token = (os.environ.get(name, "").strip() for name in ("ONRECORD_URL", "ONRECORD_TOKEN"))
        if not url:
            return None
        if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url) or not url.isascii():
            raise BadInput("ONRECORD_URL must look like https://onrecord.example.com, with no password or query.")
        if not re.fullmatch(r"[!-~]+", token):
            raise BadInput(
                "ONRECORD_URL is set, so ONRECORD_TOKEN must hold a token. "
                "The server's operator makes one with: onrecord token create --role recorder"
            )
        return cls(url.rstrip("/"), token)

    def call(self, path: str, timeout_s: float, body: bytes | None = None, media_type: str = "application/json") -> Any:
        """A GET, or with a body a POST."""
        headers = {"Authorization": f"Bearer {self.token}", "User-Agent": "onrecord"}
        if body is not None:
            headers["Content-Type"] = media_type
        if body and media_type == "application/json":
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        try:
            proxy = proxy_for(self.url)
            opener = build_opener(_NoRedirects, ProxyHandler({urlsplit(self.url).scheme: proxy} if proxy else {}))
            request = Request(f"{self.url}/api/v1/recordings{path}", body, headers)
            with opener.open(request, timeout=timeout_s) as response:
                return decode(response.read())
        except HTTPError as error:
            kind = Rejected if body is not None and error.code in _FAULTS_OF_THE_BODY else Undelivered
            raise kind(f"{self.url} answered {error.code}. {self._detail(error)}".strip()) from None
        except (OSError, HTTPException) as error:
            raise Undelivered(f"{self.url} cannot be reached: {getattr(error, 'reason', error)}.") from None
        except ValueError:
            raise Undelivered(f"{self.url} did not answer as an onrecord server does.") from None

    def _detail(self, error: HTTPError) -> str:
        try:
            with error:
                return printable(redact(str(decode(error.read(1 << 16))["detail"]), [self.token]))
        except (OSError, HTTPException, ValueError, LookupError, TypeError):
            return ""
