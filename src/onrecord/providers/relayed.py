"""A request that an application's own client made, sent on with the address and headers that it chose."""

from collections.abc import Mapping
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field

from onrecord.domain.calls import Model, Reply
from onrecord.domain.secrets import is_secret_variable
from onrecord.providers.transport import Transport
from onrecord.providers.wire import Api, api_of

# These describe the client's own connection, not the request.
_NOT_RELAYED = {"host", "content-length", "connection", "accept-encoding", "transfer-encoding"}


class Relayed(Model):
    """`base_url` is the whole address, less anything that could be a secret."""

    address: str = Field(exclude=True, repr=False)
    headers: dict[str, str] = Field(exclude=True, repr=False)

    @classmethod
    def of(cls, address: str, headers: Mapping[str, str], name: str) -> Self:
        parts = urlsplit(address)
        return cls(
            provider="anthropic" if api_of(address) == "messages" else "openai",
            model=name,
            base_url=f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}",
            address=address,
            headers={key: value for key, value in headers.items() if key.lower() not in _NOT_RELAYED},
        )

    @property
    def api(self) -> Api:
        return api_of(self.address) or "chat"

    @property
    def secrets(self) -> tuple[str, ...]:
        parts = urlsplit(self.address)
        named = [*self.headers.items(), *parse_qsl(parts.query), ("password", parts.password or "")]
        return tuple(value.rpartition(" ")[2] for key, value in named if value and is_secret_variable(key))

    async def send(self, body: bytes, timeout_s: float, transport: Transport) -> Reply:
        return await transport.post(self.api, self.address, self.headers, body, timeout_s, self.secrets)
