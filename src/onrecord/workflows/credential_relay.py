"""Fetches a credential for a replay's subprocess, which has no network. Nothing of it is stored."""

import base64
from typing import Any

from onrecord.providers.proxies import proxy_for

_CONNECT_S, _TOTAL_S = 3, 30  # a library also tries a cloud's metadata address, where there may be nothing
_OF_THE_CONNECTION = {
    "host",
    "connection",
    "accept-encoding",
    "content-encoding",
    "content-length",
    "transfer-encoding",
}


def _passed_on(headers: Any) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower() not in _OF_THE_CONNECTION}


async def fetch_credential(method: str, address: str, headers: dict[str, str], body: str) -> dict[str, Any]:
    """Gives the response's status, headers and body in base64. It is empty if none came."""
    import aiohttp
    from yarl import URL

    timeout = aiohttp.ClientTimeout(total=_TOTAL_S, sock_connect=_CONNECT_S)
    options = {"headers": _passed_on(headers), "data": base64.b64decode(body) or None, "proxy": proxy_for(address)}
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout) as session,
            session.request(method, URL(address, encoded=True), allow_redirects=False, **options) as response,  # type: ignore[arg-type]
        ):
            content = base64.b64encode(await response.read()).decode()
            return {"status": response.status, "headers": _passed_on(response.headers), "body": content}
    except (aiohttp.ClientError, TimeoutError):
        return {}
