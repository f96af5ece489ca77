"""One POST, to the address that was configured and nowhere else."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from ipaddress import ip_address
from time import perf_counter
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from onrecord.domain.calls import Cause, Reply
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB
from onrecord.domain.secrets import redact
from onrecord.providers.replies import read_reply, unanswered, worth_hiding
from onrecord.providers.wire import Api

if TYPE_CHECKING:
    from aiohttp import ClientSession
    from yarl import URL

_CONNECT_TIMEOUT_S = 30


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
        import aiohttp

        session = self._session or self._open()
        if url not in self._proxies:
            self._proxies[url] = proxy_for(url)
        if (proxy := self._proxies[url]) and (password := urlsplit(proxy).password):
            secrets = (*secrets, password, unquote(password))

        response, received = None, bytearray()
        fault: tuple[Cause, str] | None = None
        started = perf_counter()
        try:
            async with (
                asyncio.timeout(timeout_s),
                session.post(
                    _as_written(url), data=body, headers=headers, proxy=proxy, allow_redirects=False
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


def _as_written(url: str) -> "URL":
    """Keeps the escapes in an address, which aiohttp would undo where it can. A signature covers them."""
    from yarl import URL

    return URL(url, encoded=url.isascii() and "%" in url)


def proxy_for(url: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or _is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
