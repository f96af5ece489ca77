"""The model APIs, one module each, for recording, experiments and traces alike.

`Wire` is what such a module provides. Other packages offer theirs through the entry-point group `onrecord.apis`.
"""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol
from urllib.parse import quote, unquote, urlsplit

from onrecord.domain.errors import BadInput
from onrecord.domain.values import decode, encode
from onrecord.providers.wire import chat, converse, embeddings, gemini, invoke, messages, responses
from onrecord.providers.wire.parameters import Places, with_params
from onrecord.providers.wire.parts import Json, Receipt, Said, VendorWork, string
from onrecord.providers.wire.streams import events_in
from onrecord.providers.wire.streams import is_stream as is_stream

Api = str  # a key of `WIRES`, or the name of another package's entry point
# All that reading a body of the wrong shape can raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, BadInput)
# The client that made a request reads the response in the form that these ask for.
_DELIVERY = ("stream", "stream_options", "background")


class Wire(Protocol):
    @property
    def PATHS(self) -> tuple[str, ...]:
        """Regular expressions for how the path of an address ends.

        The group `action` is the operation, and the group `model` is there if the path names the model.
        """

    @property
    def PLACES(self) -> Places:
        """Where the API has the parameters that most APIs share."""

    def asks(self, request: Json) -> bool:
        """Says whether a body is a request of this API, since another service may have the same path."""

    def work_in(self, request: Json) -> VendorWork:
        """Says what a request has the vendor do besides answering."""

    def read(self, body: Json) -> Said:
        """Reads what the model said in a whole response."""

    def receipt(self, body: Json) -> Receipt:
        """Reads which model served a response, and what it counted."""

    def fold(self, events: Iterable[Json]) -> tuple[Json, bool]:
        """Gives the body that a stream would have been unstreamed, and whether the stream reached its end."""


# The first that matches stands, so `invoke` has only those of Bedrock's models that no other API does.
WIRES: dict[Api, Wire] = {
    "chat": chat,
    "responses": responses,
    "messages": messages,
    "gemini": gemini,
    "converse": converse,
    "embeddings": embeddings,
    "invoke": invoke,
}


@dataclass(frozen=True)
class Address:
    """What the address of a model call says."""

    api: Api
    base: str  # the address up to the part that the API adds
    action: str  # such as /chat/completions, :streamGenerateContent or /converse
    model: str | None  # if the path names it


@dataclass(frozen=True)
class ModelCall:
    api: Api
    model: str


def wire_of(api: Api) -> Wire:
    return WIRES.get(api) or _offered()[api]


def address_of(url: str) -> Address | None:
    """Reads a whole address or a path alone. Gives None if no model API has such a path."""
    if (found := _match(url)) is None:
        return None
    api, match = found
    base = urlsplit(url)._replace(path=match.string[: match.start()], query="", fragment="").geturl()
    named = match.groupdict()
    return Address(api, base, named.get("action") or match[0], named.get("model") and unquote(named["model"]))


def api_of(url: str) -> Api | None:
    return found[0] if (found := _match(url)) else None


def model_call(method: str, url: str, body: bytes | str) -> ModelCall | None:
    """Recognises an HTTP request that asks a model, and gives None for any other."""
    if method.upper() != "POST" or (api := api_of(url)) is None:
        return None
    try:
        request = decode(body)
        if not (isinstance(request, dict) and wire_of(api).asks(request)):
            return None
    except MALFORMED:
        return None
    return ModelCall(api, model_in(url, request) or "unknown")


def model_in(url: str, request: Json) -> str | None:
    """Gives the model that a request asks for. Azure's path has a deployment, which counts if the body names none."""
    address, in_body = address_of(url), string(request.get("model"))
    if address is None or address.model is None:
        return in_body
    return in_body or address.model if address.action in _AT_A_DEPLOYMENT else address.model


_AT_A_DEPLOYMENT = ("/chat/completions", "/embeddings")


def with_model(url: str, body: bytes, model: str | None, params: Mapping[str, Any]) -> tuple[str, bytes]:
    """Gives the address and body of the same request to another model of its API, with `params` in place of its own.

    None keeps the model. A parameter that is null is taken out. Whether the response is streamed stays as it was.
    """
    if (found := _match(url)) is None:
        raise BadInput("The request is not one of a known model API, so its model cannot be replaced.")
    api, match = found
    request = decode(body)
    changed = with_params(request, {k: v for k, v in params.items() if k not in _DELIVERY}, wire_of(api).PLACES)
    if model is not None and model != model_in(url, request):
        if in_path := match.groupdict().get("model"):
            start, end = match.span("model")
            path = match.string[:start] + in_a_path(model, match.groupdict().get("action") or "") + match.string[end:]
            url = urlsplit(url)._replace(path=path).geturl()
        changed = _renamed(changed, model) if in_path else changed | {"model": model}
    if model is not None and match.groupdict().get("action") in _AT_A_DEPLOYMENT:
        changed = changed | {"model": model}  # the request may go on to an address that has no deployment
    return url, body if changed == request else encode(changed)


def in_a_path(model: str, action: str) -> str:
    """Spells a model's name as its vendor's package does in a path."""
    return quote(model.removeprefix("models/"), safe="@") if action.startswith(":") else quote(model, safe="")


def _renamed(request: Json, model: str) -> Json:
    """Replaces the model where a body repeats the one in its path."""
    if isinstance(batch := request.get("requests"), list):
        return request | {"requests": [_renamed(one, model) for one in batch]}
    if (name := string(request.get("model"))) is None:
        return request
    return request | {"model": f"models/{model.removeprefix('models/')}" if name.startswith("models/") else model}


def body_of(api: Api, response: str) -> tuple[Json, bool]:
    """Gives a response's body, from JSON or from a stream, and whether it is whole."""
    response = response.removeprefix("\ufeff")
    if is_stream(response):
        return wire_of(api).fold(events_in(response))
    body = decode(response)
    return gemini.fold(body) if api == "gemini" and isinstance(body, list) else (body, True)  # without alt=sse


def work_in(target: str | None, request: str | bytes) -> VendorWork:
    """Says what a request to this address has the vendor do. One that cannot be read is taken to act."""
    try:
        return wire_of(api_of(target or "") or "chat").work_in(decode(request))
    except MALFORMED:
        return VendorWork(["cannot be read, so it may make the vendor act"])


def _match(url: str) -> tuple[Api, re.Match[str]] | None:
    path = urlsplit(url).path.rstrip("/")
    return _match_among(WIRES, path) or _match_among(_offered(), path)


def _match_among(wires: Mapping[Api, Wire], path: str) -> tuple[Api, re.Match[str]] | None:
    for api, wire in wires.items():
        for pattern in wire.PATHS:
            if match := re.search(rf"(?:{pattern})\Z", path):
                return api, match
    return None


@cache
def _offered() -> dict[Api, Wire]:
    """Loads the APIs of other packages. A broken one is left out, or it would fail the application's own requests."""
    from importlib.metadata import entry_points

    offered = {}
    for point in entry_points(group="onrecord.apis"):
        try:
            wire = point.load()
            _match_among({point.name: wire}, "")
        except Exception as error:
            logging.getLogger("onrecord").warning("The model API %r cannot be loaded: %r", point.name, error)
        else:
            offered[point.name] = wire
    return {name: wire for name, wire in offered.items() if name not in WIRES}
