"""Puts a candidate's model and params in place of those in a call that the application's own client made."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from onrecord.domain.assets import Pin
from onrecord.domain.calls import Model
from onrecord.domain.executions import Configuration
from onrecord.domain.values import decode
from onrecord.providers import Relayed, api_for, resending, url_of
from onrecord.providers.models import HOSTED
from onrecord.providers.wire import MALFORMED
from onrecord.workflows.reenactment import NoVerdict


class Replacements:
    """Those of one execution. An embedding is replaced only by name, since its vectors must fit a stored index."""

    def __init__(self, configuration: Configuration, model_of: Callable[[Pin], Model]) -> None:
        self._configuration, self._model_of = configuration, model_of
        self._replaced_by_any: str | None = None

    def apply(self, call: Relayed, body: bytes) -> tuple[Model, bytes]:
        """Gives the call as the candidate makes it. Raises NoVerdict if its model cannot take the request."""
        if (chosen := self._configuration.replaces) is None:
            return call, body
        is_embedding = call.api == "embeddings"
        params = {} if is_embedding else self._configuration.params
        key = call.model if call.model in chosen else "" if "" in chosen and not is_embedding else None
        if key is None:
            moved, body = call.asking(None, params, body)
            return moved.model_copy(update={"price": call.price}), body
        if key == "":
            self._check_only_model(call.model)
        return _sent_to(self._model_of(self._configuration.models[key]), params, call, body)

    def _check_only_model(self, name: str) -> None:
        self._replaced_by_any = first = self._replaced_by_any or name
        if first != name:
            raise NoVerdict(
                "not_allowed",
                f"The workflow calls several models, {first} and {name}. Say which of them the candidate replaces, "
                f"as in `models: {{{name}: …}}`.",
            )


def _sent_to(declared: Model, params: Mapping[str, Any], call: Relayed, body: bytes) -> tuple[Model, bytes]:
    moved, request = call.asking(declared.model, {**declared.params, **params}, body)
    there = resending(declared, moved.address)
    if there is None or moved.api != call.api:
        raise NoVerdict(
            "not_allowed",
            f"The workflow calls {call.model} through the {call.api} API, and the candidate's {declared.model} takes "
            f"the {api_for(declared)} API. A request is not translated, so choose a model with the same API.",
        )
    if declared.provider not in HOSTED and _is_streamed(body):
        raise NoVerdict(
            "not_allowed",
            f"The workflow reads a stream from {call.model}, and the provider {declared.provider!r} gives none. "
            "Serve the candidate's model over HTTP.",
        )
    address, own = urlsplit(url_of(there) or ""), urlsplit(call.address)
    if declared.api_key_env or declared.headers or address[:2] != urlsplit(call.base_url or "")[:2]:
        # The application's credentials stay with its own host. Only the features that it asked for go along.
        features = {name: value for name, value in call.sent_headers.items() if name.lower().endswith("-beta")}
        return there.model_copy(update={"headers": {**features, **there.headers}}), request
    query = urlencode(dict(parse_qsl(own.query)) | dict(parse_qsl(address.query)))
    at_home = call.moved_to(address._replace(netloc=own.netloc, query=query).geturl(), declared.model)
    return at_home.model_copy(update={"price": declared.price}), request


def _is_streamed(body: bytes) -> bool:
    with suppress(*MALFORMED):
        return bool(decode(body).get("stream"))
    return False
