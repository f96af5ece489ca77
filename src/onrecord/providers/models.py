"""A declared model, handed to the provider that it names."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, Self

from onrecord.domain.calls import Message, Model, Reply
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.secrets import redact
from onrecord.providers.hosted import Anthropic, OpenAI
from onrecord.providers.local import Local
from onrecord.providers.provider import Provider
from onrecord.providers.relayed import Relayed
from onrecord.providers.replies import redacted, worth_hiding
from onrecord.providers.settings import check_params, check_settings
from onrecord.providers.transport import Transport
from onrecord.providers.wire import Api

_BUILT_IN: dict[str, Provider] = {"openai": OpenAI(), "anthropic": Anthropic(), "local": Local()}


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
    return _provider(model.provider).api


def url_of(model: Model) -> str | None:
    return model.base_url if isinstance(model, Relayed) else _provider(model.provider).url(model)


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
        secrets = worth_hiding([os.environ.get(model.api_key_env or "", "")])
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
