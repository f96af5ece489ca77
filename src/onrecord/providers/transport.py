"""One request, to the address that was configured and nowhere else."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlsplit

from onrecord.domain.calls import Cause, Reply
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB
from onrecord.domain.secrets import redact
from onrecord.providers.proxies import proxy_for
from onrecord.providers.replies import read_reply, unanswered, worth_hiding
from onrecord.providers.wire import MALFORMED, Api, body_of, responses

if TYPE_CHECKING:
    from aiohttp import ClientSession
    from yarl import URL

_CONNECT_TIMEOUT_S = 30
_FIRST_POLL_S, _LONGEST_POLL_S = 0.1, 2.0
_CANCEL_TIMEOUT_S = 10


class Transport:
    def __init__(self) -> None:
        self._session: ClientSession | None = None
        self._proxies: dict[str, str | None] = {}

    async def post(
        self,
        api: Api,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        timeout_s: float,
        secrets: tuple[str, ...] = (),
    ) -> Reply:
        """Makes one try at a call. A response that the vendor makes in the background is waited for."""
        started = perf_counter()
        reply = await self._exchange(api, url, headers, body, timeout_s, secrets)
        if api == "responses" and (job := _job_in(reply)):
            made = await self._wait_for(job, url, headers, started + timeout_s, secrets)
            reply = made or unanswered("timeout", f"No answer within {timeout_s:g} s.")
            reply.latency_ms = (perf_counter() - started) * 1000
        return reply

    async def _wait_for(
        self, job: str, url: str, headers: Mapping[str, str], deadline: float, secrets: tuple[str, ...]
    ) -> Reply | None:
        """Polls until a background response is made, and else cancels it, so that it is not paid for twice."""
        parts, wait = urlsplit(url), _FIRST_POLL_S
        at = parts._replace(path=f"{parts.path.rstrip('/')}/{quote(job, safe='')}")
        while (left := deadline - perf_counter() - wait) > 0:
            await asyncio.sleep(wait)
            reply = await self._exchange("responses", at.geturl(), headers, None, left, secrets)
            is_read = reply.status == 200 and reply.cause not in ("bad_response", "timeout")
            if (is_read or reply.outcome != "transient") and not _job_in(reply):
                return reply
            wait = reply.retry_after_s or min(wait * 1.3, _LONGEST_POLL_S)
        cancel = at._replace(path=f"{at.path}/cancel").geturl()
        await self._exchange("responses", cancel, headers, b"{}", _CANCEL_TIMEOUT_S, secrets)
        return None

    async def _exchange(
        self,
        api: Api,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        timeout_s: float,
        secrets: tuple[str, ...],
    ) -> Reply:
        """Sends a POST, or a GET if there is no body."""
        import aiohttp

        session, origin = self._session or self._open(), "://".join(urlsplit(url)[:2])
        if origin not in self._proxies:
            self._proxies[origin] = proxy_for(url)
        if (proxy := self._proxies[origin]) and (password := urlsplit(proxy).password):
            secrets = (*secrets, password, unquote(password))
        if proxy and proxy.lower().startswith("socks"):
            way_out = "Set HTTPS_PROXY to an HTTP proxy, or add the host to NO_PROXY."
            return unanswered("unreachable", f"The environment names a SOCKS proxy, which is not supported. {way_out}")

        method = "GET" if body is None else "POST"
        response, received = None, bytearray()
        fault: tuple[Cause, str] | None = None
        started = perf_counter()
        try:
            async with (
                asyncio.timeout(timeout_s),
                session.request(
                    method, _as_written(url), data=body, headers=headers, proxy=proxy, allow_redirects=False
                ) as response,
            ):
                while len(received) <= MAX_VALUE_BYTES and (chunk := await response.content.readany()):
                    received += chunk
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            fault = "unreachable", f"Cannot reach {url}: {error}"
        except aiohttp.ClientHttpProxyError as error:
            fault = "unreachable", f"The proxy refused a connection to {url} with HTTP {error.status}."
        except (ValueError, aiohttp.NonHttpUrlClientError):
            fault = "unreachable", f"Cannot reach {url}: its address, or its proxy's, is not valid."
        except TimeoutError:
            fault = "timeout", f"No answer within {timeout_s:g} s."
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            fault = (
                "bad_response",
                f"The connection broke before the answer was whole ({type(error).__name__}).",
            )
        latency_ms = (perf_counter() - started) * 1000

        if len(received) > MAX_VALUE_BYTES:
            reply = unanswered("bad_response", f"The response is over the limit of {MAX_VALUE_BYTES // MIB} MiB.")
        elif response is None:
            assert fault
            reply = unanswered(fault[0], redact(fault[1], worth_hiding(secrets)))
        else:
            reply = read_reply(api, response.status, response.headers, bytes(received), secrets)
            if fault and reply.cause == "bad_response":  # the fault explains the broken body
                reply = replace(reply, cause=fault[0], error=fault[1])
        reply.latency_ms = latency_ms
        return reply

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _open(self) -> "ClientSession":
        import aiohttp

        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Content-Type": "application/json", "User-Agent": "onrecord"},
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT_S),
            trust_env=False,  # it would also send passwords from .netrc
        )
        return self._session


def _job_in(reply: Reply) -> str | None:
    with suppress(*MALFORMED):
        if reply.cause == "server_error":  # as any unfinished response reads
            return responses.job_in(body_of("responses", reply.response or "")[0])
    return None


def _as_written(url: str) -> "URL":
    """Keeps the escapes in an address, which aiohttp would undo where it can. A signature covers them."""
    from yarl import URL

    return URL(url, encoded=url.isascii() and "%" in url)
