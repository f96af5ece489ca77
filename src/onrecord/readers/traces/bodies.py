"""The request and response of a call, where a tracer kept all that an official client was given and gave back."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from onrecord.providers.wire import MALFORMED, Api, api_of, google_objects, wire_of
from onrecord.providers.wire.parts import Json, Receipt, Said
from onrecord.readers.traces.apis import is_on_bedrock, model_for, path_of, provider_of
from onrecord.readers.traces.attributes import first_text, mapping
from onrecord.readers.traces.parameters import CLIENT_OPTIONS
from onrecord.readers.traces.spans import Attributes

_BY_FIELD = {"choices": "chat", "candidates": "gemini", "stopReason": "converse", "stop_reason": "messages"}


@dataclass(frozen=True)
class Sent:
    model: str
    path: str
    body: Json

    @property
    def conversation(self) -> Any:
        return self.body.get("messages") or self.body.get("contents") or self.body.get("input")


@dataclass(frozen=True)
class Returned:
    body: Json
    said: Said
    receipt: Receipt


def sent_in(attributes: Attributes, model: str | None) -> Sent | None:
    """Reads `input.value` as a client's arguments. Gives None for anything else, such as a framework's own objects."""
    given = mapping(attributes.get("input.value"))
    model = first_text(given, "model", "modelId") or model
    if not given or not model:
        return None
    with suppress(*MALFORMED):
        if given.get("contents"):
            model = model_for("gemini", model)
            return Sent(model, path_of("gemini", model), google_objects.request_of(given))
        if "modelId" in given or (is_on_bedrock(attributes) and "anthropic_version" in given):
            return _to_bedrock(model, given)
        if "model" in given and (api := _api_taking(given, attributes)):
            body = {name: value for name, value in given.items() if name not in {*CLIENT_OPTIONS, "extra_body"}}
            return Sent(model, path_of(api, model), body | mapping(given.get("extra_body")))
    return None


def _to_bedrock(model: str, given: Json) -> Sent | None:
    if "modelId" in given and "body" not in given:
        body = {name: value for name, value in given.items() if name != "modelId"}
        return Sent(model, path_of("converse", model), body) if _are_messages(body.get("messages")) else None
    body, path = mapping(given.get("body", given)), path_of("messages", model, invoked=True)
    is_all_in_body = "guardrailIdentifier" not in given  # that one goes in a header
    return Sent(model, path, body) if body and is_all_in_body and api_of(path) else None


def _api_taking(given: Json, attributes: Attributes) -> Api | None:
    if not _are_messages(messages := given.get("messages")):
        return "responses" if given.get("input") and "messages" not in given else None
    has_chat_roles = any(message["role"] in ("system", "tool") for message in given["messages"])
    return "messages" if messages and provider_of(attributes) == "anthropic" and not has_chat_roles else "chat"


def _are_messages(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(one, dict) and "role" in one for one in value)


def returned_in(attributes: Attributes) -> Returned | None:
    """Reads `output.value` as a client's response, whose API shows in its fields."""
    body = mapping(attributes.get("output.value"))
    body = mapping(body["body"]) if "ResponseMetadata" in body and "body" in body else body
    api = "responses" if body.get("object") == "response" else next(map(_BY_FIELD.get, _BY_FIELD.keys() & body), None)
    with suppress(*MALFORMED):
        if api:
            body = google_objects.as_json(body) if api == "gemini" else body
            return Returned(body, wire_of(api).read(body), wire_of(api).receipt(body))
    return None
