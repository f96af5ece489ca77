"""Posts one message, signed as Standard Webhooks specifies."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime

from onrecord.channels.outages import Failure
from onrecord.providers.failures import retry_after
from onrecord.providers.proxies import proxy_for

TIMEOUT_S = 15.0
_OF_THE_RECEIVER = (408, 429, 502, 503, 504)


def post(url: str, secret: str, message_id: str, body: str) -> Failure | None:
    from standardwebhooks import Webhook

    now = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "onrecord",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, now, body),
    }
    return asyncio.run(_post(url, headers, body.encode()))


def refusal(status: int, headers: Mapping[str, str]) -> Failure:
    """Words a reply that is no success. Its body is never read, since it may quote the URL."""
    redirect = " A redirect is not followed, so add the channel with its final URL." if 300 <= status < 400 else ""
    wait_s = retry_after(headers)
    return Failure(
        f"The receiver answered HTTP {status}.{redirect}",
        retry_after_s=wait_s,
        of_the_message=status not in _OF_THE_RECEIVER and not wait_s,
    )


async def _post(url: str, headers: dict[str, str], body: bytes) -> Failure | None:
    import aiohttp
    from yarl import URL

    try:
        as_written = URL(url, encoded=url.isascii() and "%" in url)  # a signature in its query may cover the escapes
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT_S)) as session,
            session.post(as_written, data=body, headers=headers, proxy=proxy_for(url), allow_redirects=False) as reply,
        ):
            return None if 200 <= reply.status < 300 else refusal(reply.status, reply.headers)
    except TimeoutError:
        return Failure(f"The receiver did not answer within {TIMEOUT_S:g} s.")
    except aiohttp.ClientSSLError:
        return Failure("The receiver's TLS certificate or handshake was not accepted.")
    except aiohttp.ClientConnectorDNSError:
        return Failure("The receiver's host name was not found.")
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
        return Failure(f"The receiver cannot be reached ({type(error).__name__}).")  # its text has the URL
