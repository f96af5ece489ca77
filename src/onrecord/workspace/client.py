"""Calls a server's REST API, and raises its problems as the errors that a local workspace raises."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode

from onrecord.domain.errors import BadInput, Forbidden, NotFound, OnrecordError, StoreUnavailable
from onrecord.domain.evidence import NotRecomputed, VerificationFailed
from onrecord.domain.limits import MAX_PAGE, MIB
from onrecord.domain.values import decode, encode
from onrecord.domain.views import View
from onrecord.domain.ways_out import WayOut, received
from onrecord.intake.outbox.link import JSON, Link
from onrecord.store.outbox import MAX_SENT_BYTES
from onrecord.work.listener import Listener

_TIMEOUT_S = 900.0  # verifying or exporting a large tenant is one request
_GLANCE_S = 5.0
_PAUSES_S = (0.5, 2.0, 5.0)  # before each further try, so that a server can restart
_IDENTITY = "identity"
_ERRORS: dict[int, type[BadInput]] = {403: Forbidden, 404: NotFound, 409: Forbidden}


class _Unanswered(StoreUnavailable):
    def __init__(self, problem: str, *, untouched: bool) -> None:
        super().__init__(problem)
        self.untouched = untouched  # whether the server is known to have done nothing


class Client:
    """Sends requests for one token. It leaves None out of a query and of the top level of a body."""

    def __init__(self, link: Link, tenant: str | None, listener: Listener) -> None:
        self.link, self._unconfirmed_tenant, self._listener = link, tenant, listener

    def get(self, path: str, **query: Any) -> View:
        with self.open(path, query) as response:
            return self._json(response)

    def glance(self, path: str) -> View:
        """Sends a GET once and waits only briefly, for a caller that has better things to do."""
        with self._try(path, None, JSON, _GLANCE_S) as response:
            return self._json(response)

    def items(self, path: str, page_size: int = MAX_PAGE, **query: Any) -> Iterator[View]:
        """Yields the items of every page. The first page is asked for at once, so that a refusal comes at once."""

        def following(page: View) -> Iterator[View]:
            yield from page["items"]
            while page["next"]:
                page = self.get(path, limit=page_size, cursor=page["next"], **query)
                yield from page["items"]

        return following(self.get(path, limit=page_size, **query))

    def post(self, path: str, body: Mapping[str, Any] | None = None, **query: Any) -> View:
        return self.send(path, encode(given(body or {})), query=query)

    def upload(self, path: str, fields: Mapping[str, Any], filename: str, data: bytes) -> View:
        boundary = os.urandom(16).hex()
        parts = [
            (f'name="{name}"', value.encode(errors="replace") if isinstance(value, str) else encode(value))
            for name, value in given(fields).items()
        ]
        name = "".join(letter if letter.isprintable() and letter not in '"\\' else "_" for letter in filename)
        body = b"".join(
            f"--{boundary}\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode() + content + b"\r\n"
            for names, content in [*parts, (f'name="file"; filename="{name}"', data)]
        )
        return self.send(path, body + f"--{boundary}--\r\n".encode(), f"multipart/form-data; boundary={boundary}")

    def send(
        self,
        path: str,
        body: bytes,
        media_type: str = JSON,
        query: Mapping[str, Any] | None = None,
        *,
        repeatable: bool = False,
    ) -> View:
        with self.open(path, query, body, media_type, repeatable=repeatable) as response:
            return self._json(response)

    @contextmanager
    def open(
        self,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: bytes | None = None,
        media_type: str = JSON,
        *,
        repeatable: bool = False,
    ) -> Iterator[HTTPResponse]:
        """Sends a GET, or with a body a POST. A POST that may have arrived is sent again only if it is `repeatable`."""
        if self._unconfirmed_tenant and path != _IDENTITY:
            self._confirm_tenant()
        if len(body or b"") > MAX_SENT_BYTES:
            raise BadInput(
                f"That is over the {MAX_SENT_BYTES // MIB} MiB that a server takes at once. The operator can register "
                "a larger dataset on the server's machine; then name it as name@version."
            )
        target = f"{path}?{urlencode(given(query or {}), errors='surrogatepass')}".removesuffix("?")
        for pause_s in (*_PAUSES_S, None):
            try:
                response = self._try(target, body, media_type, _TIMEOUT_S)
                break
            except _Unanswered as error:
                if not (error.untouched or repeatable or body is None):
                    raise StoreUnavailable(f"{error} It may have done what was asked.", WayOut("list_any")) from None
                if pause_s is None:
                    raise
                time.sleep(pause_s)
        with response:
            if remarks := response.headers["Onrecord-Remarks"]:
                self._tell(**decode(remarks))
            yield response

    def _tell(self, notices: list[str | View], warnings: list[str | View], more_warnings: int) -> None:
        for tell, remarks in ((self._listener.notice, notices), (self._listener.warning, warnings)):
            for remark in remarks:
                problem, way_out = (remark, None) if isinstance(remark, str) else received(remark)
                tell(way_out.after(problem, self._listener.wording) if way_out else problem)
        if more_warnings:
            self._listener.warning(f"The server had {more_warnings:,} more warnings than fit in its answer.")

    def chunks(self, response: HTTPResponse) -> Iterator[bytes]:
        """Yields a response's body, and raises if it is cut short."""
        try:
            while chunk := response.read(MIB):
                yield chunk
            if not response.length:
                return
        except (OSError, HTTPException):
            pass
        raise StoreUnavailable(f"The answer of {self.link.url} was cut short.", WayOut("list_any"))

    def _json(self, response: HTTPResponse) -> View:
        try:
            if isinstance(value := decode(b"".join(self.chunks(response))), dict):
                return value
        except ValueError:
            pass
        raise StoreUnavailable(f"{self.link.url} did not answer as an onrecord server does. Check ONRECORD_URL.")

    def _try(self, target: str, body: bytes | None, media_type: str, timeout_s: float) -> HTTPResponse:
        try:
            return self.link.open(target, timeout_s, body, media_type)
        except HTTPError as error:
            raise self._error_for(error) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            problem = f"{self.link.url} cannot be reached: {str(cause).rstrip('.')}."
            raise _Unanswered(problem, untouched=hasattr(error, "reason")) from None  # it never took the whole request

    def _error_for(self, error: HTTPError) -> OnrecordError:
        problem, url = self.link.problem_in(error), self.link.url
        if error.code >= 500:
            said = f"{url} answered {error.code}. {problem.get('detail', '')}".strip()
            return _Unanswered(said, untouched=error.code == 503 and bool(problem))
        if not problem:
            return StoreUnavailable(f"{url} answered {error.code}, and not as an onrecord server does. Check the URL.")
        if error.code == 401:
            return Forbidden(f"{url} does not take this token: it is unknown, expired or revoked. Ask for a new one.")
        if "verification" in problem:
            return verification_failure(problem["verification"])
        return _ERRORS.get(error.code, BadInput)(*received(problem))

    def _confirm_tenant(self) -> None:
        """Refuses to act for the token's tenant when the user named another."""
        if (tenant := self.get(_IDENTITY)["tenant"]) != self._unconfirmed_tenant:
            raise Forbidden(
                f"The token is of the tenant {tenant!r}, and {self._unconfirmed_tenant!r} was asked for.",
                WayOut("drop_tenant"),
            )
        self._unconfirmed_tenant = None


def verification_failure(view: View) -> VerificationFailed:
    kind = NotRecomputed if view["intact"] else VerificationFailed
    return kind(view["problem"].removeprefix(f"{view['record_id']}: "), view["record_id"])


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
