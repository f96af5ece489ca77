"""Sends the model calls of what arrived over HTTP through the operator's connections, and nowhere else."""

import json
import os
import re
import shlex
from contextlib import suppress

from onrecord.domain.calls import Model
from onrecord.domain.errors import BadInput
from onrecord.domain.intake import ModelConnection
from onrecord.providers import Api, Relayed, api_for, url_of
from onrecord.providers.hosted import OpenAI
from onrecord.store.store import Store

_BESIDE_CHAT = ("responses", "embeddings")  # an OpenAI-compatible endpoint serves these too


class NoConnection(BadInput):
    """The operator has not let this tenant call that model."""


def connections_of(store: Store) -> list[ModelConnection]:
    """Those that stand, newest first."""
    by_name: dict[str, ModelConnection] = {}
    for connection in store.find(ModelConnection, newest_first=True):
        by_name.setdefault(connection.name, connection)
    return list(by_name.values())


def route(store: Store, wanted: Model, body: bytes | None = None) -> Model:
    """The connection with this API and model name. The sender's address can only choose among several such."""
    api = _api_of(wanted)
    if body is not None and _models_named_in(body) != [wanted.model]:
        raise NoConnection("The request does not name its model, so no connection can be chosen for it.")
    matches = [
        one.model for one in connections_of(store) if one.model.model == wanted.model and _serves(one.model, api)
    ]
    if not matches:
        provider = "anthropic" if api == "messages" else "openai"
        words = ["connection", "add", "NAME", "--provider", provider, "--model", wanted.model[:200]]
        words += ["--tenant", store.tenant] * (store.tenant != "default")
        raise NoConnection(
            f"What came from another machine calls models only through connections, and there is none for "
            f"{wanted.model[:200]}. The operator adds one with: onrecord {shlex.join(words)}"
        )
    at_same_address = (one for one in matches if one.base_url and (wanted.base_url or "").startswith(one.base_url))
    model = next(at_same_address, matches[0])
    return _beside_chat(model, api) if api in _BESIDE_CHAT else model


def may_ask_for(alias: str, version: str) -> bool:
    """A sender's word for what was served may add a date or number to the name, but not pick another model."""
    return re.fullmatch(re.escape(alias.removesuffix("-latest")) + r"[-@:][0-9]{3}[-0-9]*", version) is not None


def _api_of(model: Model) -> Api:
    if isinstance(model, Relayed):
        return model.api
    return "messages" if model.provider == "anthropic" else "chat"


def _serves(model: Model, api: Api) -> bool:
    return model.provider == "openai" if api in _BESIDE_CHAT else api_for(model) == api


def _models_named_in(body: bytes) -> list[object]:
    """A key may stand twice, and the provider might read the other one."""
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        return [value for key, value in json.loads(body, object_pairs_hook=tuple) if key.casefold() == "model"]
    return []


def _beside_chat(model: Model, api: Api) -> Model:
    provider = OpenAI()
    headers = provider.headers(os.environ.get(provider.key_env(model) or ""))
    address = (url_of(model) or "").replace("/chat/completions", f"/{api}")
    return Relayed.of(address, headers, model.model).model_copy(update={"price": model.price})
