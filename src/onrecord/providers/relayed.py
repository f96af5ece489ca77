"""A request that an application's own client made: sent on with its address and headers, and answered in kind."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field

from onrecord.domain.calls import Model, Reply
from onrecord.domain.errors import BadInput
from onrecord.domain.secrets import is_secret_variable
from onrecord.providers import signing
from onrecord.providers.replies import unanswered
from onrecord.providers.transport import Transport
from onrecord.providers.wire import Api, address_of, api_of, with_model
from onrecord.providers.wire.streams import AWS_STREAM, as_aws_stream, is_from_aws, is_stream

# These describe the client's own connection, not the request.
_NOT_RELAYED = {"host", "content-length", "connection", "accept-encoding", "transfer-encoding", "expect"}
_KEYS_IN_A_QUERY = ("code", "sig")  # of Azure Functions, and of a signed address
_AWS_ERROR = re.compile(r"\w+Exception(?=: )")


def provider_at(url: str) -> str:
    """Names the provider whose endpoints have such an address."""
    if (address := address_of(url)) is None:
        return "openai"
    if address.action.startswith(("/converse", "/invoke")):
        return "bedrock"
    return "anthropic" if address.api == "messages" else "gemini" if address.action.startswith(":") else "openai"


class Relayed(Model):
    """`base_url` is the whole address, less anything that could be a secret."""

    api: Api
    address: str = Field(exclude=True, repr=False)
    sent_headers: dict[str, str] = Field(exclude=True, repr=False)
    aws_keys: signing.AwsKeys | None = Field(default=None, exclude=True, repr=False)  # that the client signed with

    @classmethod
    def of(cls, address: str, headers: Mapping[str, str], name: str, aws_keys: signing.AwsKeys | None = None) -> Self:
        parts = urlsplit(address)
        return cls(
            provider=provider_at(address),
            model=name,
            base_url=f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}",
            api=api_of(address) or "chat",
            address=address,
            sent_headers={key: value for key, value in headers.items() if key.lower() not in _NOT_RELAYED},
            aws_keys=aws_keys and (*aws_keys,),
        )

    @property
    def secrets(self) -> tuple[str, ...]:
        parts = urlsplit(self.address)
        as_written = (pair.partition("=")[::2] for pair in parts.query.split("&"))  # as an error quotes them
        named = [*self.sent_headers.items(), *parse_qsl(parts.query), *as_written, ("password", parts.password or "")]
        return tuple(
            value.rpartition(" ")[2]
            for key, value in named
            if value and (is_secret_variable(key) or key.lower().endswith("-auth") or key in _KEYS_IN_A_QUERY)
        )

    def asking(self, name: str | None, params: Mapping[str, Any], body: bytes) -> tuple[Self, bytes]:
        """Gives the same call to another model of its API, with `params` in place of its own."""
        address, body = with_model(self.address, body, name, params)
        return self.moved_to(address, name or self.model), body

    def moved_to(self, address: str, name: str) -> Self:
        """Gives a call with the same credentials to another address, which must be on the same host."""
        return self.of(address, self.sent_headers, name, self.aws_keys)

    async def send(self, body: bytes, timeout_s: float, transport: Transport) -> Reply:
        """Sends the request. One that was signed is signed anew, since its body, address or clock may have changed."""
        headers, secrets = self.sent_headers, self.secrets
        if signing.is_signed(headers):
            try:
                headers, more = await asyncio.to_thread(signing.signed, self.address, headers, body, keys=self.aws_keys)
            except BadInput as error:
                return unanswered("bad_key", str(error))
            secrets += more
        address = self.address
        if "authorization" in map(str.lower, headers):  # the client has made it from any password in the address
            parts = urlsplit(address)
            address = address.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1)
        return await transport.post(self.api, address, headers, body, timeout_s, secrets)


def as_received(step: Mapping[str, Any]) -> tuple[dict[str, str], bytes]:
    """Gives the headers and body by which a client reads a stored step's response as it read the provider's."""
    response: str = step["response"]
    if is_from_aws(response):
        return {"content-type": AWS_STREAM}, as_aws_stream(response)
    headers = {"content-type": "text/event-stream" if is_stream(response) else "application/json"}
    if step["status"] >= 400 and step.get("cause") in ("bad_request", "unknown_model", "refused"):
        headers["x-should-retry"] = "false"
    if kind := _AWS_ERROR.match(step.get("error") or ""):
        headers["x-amzn-errortype"] = kind[0]
    return headers, response.encode(errors="surrogateescape")
