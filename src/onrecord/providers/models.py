"""A declared model, handed to the provider that it names."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, Self

from onrecord.domain.calls import Message, Model, Reply
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.secrets import redact
from onrecord.domain.values import decode, encode
from onrecord.providers.hosted import Anthropic, Bedrock, Gemini, Hosted, OpenAI, Resent
from onrecord.providers.local import Local
from onrecord.providers.provider import Provider
from onrecord.providers.relayed import Relayed, provider_at
from onrecord.providers.replies import redacted, worth_hiding
from onrecord.providers.settings import check_params, check_settings
from onrecord.providers.transport import Transport
from onrecord.providers.wire import Api, address_of, with_model

HOSTED: dict[str, Hosted] = {"openai": OpenAI(), "anthropic": Anthropic(), "gemini": Gemini(), "bedrock": Bedrock()}
_BUILT_IN: dict[str, Provider] = {**HOSTED, "local": Local()}


def freeze_model(model: Model) -> Model:
    """The model as it may be stored: checked, free of secrets, and with local weights pinned."""
    check_settings(model)
    return _provider(model.provider).freeze(model)


def build_request(model: Model, messages: list[Message], params: Mapping[str, Any]) -> dict[str, Any]:
    """The exact JSON body. `params` is all that is sent: `model.params` is not added."""
    check_params(params)
    return _provider(model.provider).build_request(model, messages, params)


def check_ready(model: Model) -> None:
    """Raises BadInput if a call would lack its key, packages or weights. Downloads the weights."""
    _provider(model.provider).check_ready(model)


def concurrency_limit(model: Model) -> int | None:
    return _provider(model.provider).concurrency_limit


def api_for(model: Model) -> Api:
    return model.api or _provider(model.provider).api


def url_of(model: Model) -> str | None:
    return model.base_url if isinstance(model, Relayed) else _provider(model.provider).url(model)


def resending(model: Model, target: str) -> Model | None:
    """Gives a declared model as it is sent a request that was recorded at `target`, or None if it has no such API.

    The host and the key are the model's own. Only the operation, such as a stream or an embedding, is the target's.
    """
    address, hosted = address_of(target), HOSTED.get(model.provider)
    if address is None or hosted is None:
        return model if api_for(model) == (address.api if address else "chat") else None
    if address.action not in hosted.actions(model):
        return None
    if address.action == hosted.actions(model)[0] and address.api in (api_for(model), "invoke"):
        return model
    return Resent.of(model, api=address.api, action=address.action)


def model_at(target: str, name: str) -> Model | None:
    """Gives the model that a call was recorded at, with its vendor's usual credentials if that is the vendor."""
    if (address := address_of(target)) is None or "://" not in address.base:
        return None
    base_url = (
        target.partition("?")[0].removesuffix(address.action) if provider_at(target) == "openai" else address.base
    )
    return resending(Model(provider=provider_at(target), model=name, base_url=base_url), target)


def asking_for(version: str, model: Model, body: bytes) -> tuple[Model, bytes]:
    """Gives the same call for another version of its model, which is named in the body or in the address."""
    address = address_of(url_of(model) or "")
    if address is None or address.model is None or provider_at(url_of(model) or "") == "openai":
        return model, encode(decode(body) | {"model": version})
    if isinstance(model, Relayed):
        moved, body = model.asking(version, {}, body)
        return moved.model_copy(update={"model": model.model, "price": model.price}), body
    body = with_model(url_of(model) or "", body, version, {})[1]
    return Resent.of(model, action=address.action, version=version), body


class Connections:
    """Sends requests, and keeps connections open between them. For use within one event loop."""

    def __init__(self) -> None:
        self._transport = Transport()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.close()

    async def send(self, model: Model, body: bytes, timeout_s: float) -> Reply:
        """One try. Whatever the endpoint does is a Reply, not an exception."""
        if isinstance(model, Relayed):
            return await model.send(body, timeout_s, self._transport)
        reply = await _provider(model.provider).send(model, body, timeout_s, self._transport)
        if model.provider in _BUILT_IN:
            return reply
        # Another package's provider is not relied on to take its key out.
        secrets = worth_hiding(os.environ.get(name, "") for name in model.variables)
        return redacted(replace(reply, response=reply.response and redact(reply.response, secrets)), secrets)


@cache
def _provider(name: str) -> Provider:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    from importlib.metadata import entry_points

    offered = entry_points(group="onrecord.providers")
    if name not in offered.names:
        raise BadInput(
            f"There is no provider {name!r}. {suggestion(name, [*_BUILT_IN, *sorted(offered.names)])} "
            "For an OpenAI-compatible endpoint, use `provider: openai` with its base_url."
        )
    try:
        provider: Provider = offered[name].load()()
    except Exception as error:
        raise BadInput(f"The provider {name!r} cannot be loaded: {error}. Reinstall its package.") from error
    return provider
