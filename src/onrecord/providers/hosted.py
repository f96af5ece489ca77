"""Models behind HTTP: any OpenAI-compatible endpoint, Anthropic, Gemini and Bedrock."""

import asyncio
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self
from urllib.parse import urlsplit

from onrecord.domain.calls import Message, Model, Reply
from onrecord.domain.errors import BadInput, suggestion
from onrecord.providers import signing
from onrecord.providers.replies import unanswered
from onrecord.providers.transport import Transport
from onrecord.providers.wire import Api, chat, converse, gemini, in_a_path, messages, responses, wire_of
from onrecord.providers.wire.parameters import with_params
from onrecord.providers.wire.parts import Json, camel_case

_FIT_FOR_A_KEY = re.compile(r"[!-~]+")
_FIT_FOR_A_HEADER = re.compile(r"[!-~]+(?: [!-~]+)*")


class Resent(Model):
    """A declared model that is sent a recorded request, at the operation that the request was made for."""

    action: str
    version: str | None = None  # what the address names in place of `model`

    @classmethod
    def of(cls, model: Model, **changes: str) -> Self:
        return cls.model_validate(vars(model) | changes)


class Hosted(ABC):
    api: Api  # unless the model names another of `apis`
    apis: tuple[Api, ...] = ()
    concurrency_limit: int | None = None
    vendor_url: str
    vendor_key_envs: tuple[str, ...]

    @abstractmethod
    def actions(self, model: Model) -> tuple[str, ...]:
        """Gives the operations that the model's endpoint has. The first is the one that `build_request` is for."""

    @abstractmethod
    def build_request(self, model: Model, messages: list[Message], params: Mapping[str, Any]) -> Json: ...

    def path(self, base_path: str, model: Model, action: str) -> str:
        return base_path + action

    def key_headers(self, model: Model, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def url(self, model: Model) -> str:
        base = urlsplit(model.base_url or self.vendor_url)
        action = model.action if isinstance(model, Resent) else self.actions(model)[0]
        if isinstance(model, Resent) and model.version:
            model = model.model_copy(update={"model": model.version})
        query = "&".join(filter(None, [base.query, "alt=sse" * (action == ":streamGenerateContent")]))
        return base._replace(path=self.path(base.path.rstrip("/"), model, action), query=query).geturl()

    def is_at_vendor(self, model: Model) -> bool:
        return _origin(model.base_url or self.vendor_url) == _origin(self.vendor_url)

    def key_env(self, model: Model) -> str | None:
        """Names the variable that holds the key. The vendor's usual one serves only the vendor's own address."""
        if model.api_key_env or not self.is_at_vendor(model) or _has_key_in_headers(model):
            return model.api_key_env
        return next(filter(os.environ.get, self.vendor_key_envs), self.vendor_key_envs[0])

    def freeze(self, model: Model) -> Model:
        if model.revision is not None:
            raise BadInput("`revision` pins a local model. Name a hosted model's version in `model` instead.")
        if model.api not in (None, self.api, *self.apis):
            known = suggestion(model.api or "", [self.api, *self.apis])
            raise BadInput(f"The provider {model.provider} has no `api` named {model.api!r}. {known}")
        return model.model_copy(update={"api": None}) if model.api == self.api else model

    def check_ready(self, model: Model) -> None:
        self.credentials(model, b"")

    def credentials(self, model: Model, body: bytes) -> tuple[dict[str, str], tuple[str, ...]]:
        """Gives the headers of a request, and the secrets in them."""
        name = self.key_env(model)
        key = _variable(name, f"The model {model.model!r} needs a key", _FIT_FOR_A_KEY) if name else None
        headers, secrets = self.key_headers(model, key), [key] if key else []
        for header, value in model.headers.items():
            if not isinstance(value, str):
                value = _variable(value.env, f"The model {model.model!r} needs its header {header}", _FIT_FOR_A_HEADER)
                secrets += value, value.rpartition(" ")[2]
            headers = {other: text for other, text in headers.items() if other.lower() != header.lower()}
            headers[header] = value
        return headers, tuple(secrets)

    def fetches_credentials(self, model: Model) -> bool:
        """Says whether `credentials` may wait for a cloud's own service."""
        return False

    async def send(self, model: Model, body: bytes, timeout_s: float, transport: Transport) -> Reply:
        try:
            if self.fetches_credentials(model):
                headers, secrets = await asyncio.to_thread(self.credentials, model, body)
            else:
                headers, secrets = self.credentials(model, body)
        except BadInput as error:
            return unanswered("bad_key", str(error))
        return await transport.post(model.api or self.api, self.url(model), headers, body, timeout_s, secrets)


def _variable(name: str, need: str, fit: re.Pattern[str]) -> str:
    if not (value := os.environ.get(name)):
        raise BadInput(f"{need}, and {name} is not set. Run: export {name}=…")
    if not fit.fullmatch(value):
        raise BadInput(f"{name} holds a space, a line break or a character outside ASCII. Set it to the key alone.")
    return value


@lru_cache(maxsize=256)
def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(':443')}"


def _has_key_in_headers(model: Model) -> bool:
    return any(name.lower() in ("authorization", "api-key", "x-api-key", "x-goog-api-key") for name in model.headers)


def _request(api: Api, conversation: Json, params: Mapping[str, Any]) -> Json:
    """Adds the parameters to a request. A null is sent as declared, unless the API has it under another name."""
    for name in conversation.keys() & map(camel_case, params):
        what = "a system message" if name.startswith("system") else f"`{name}`"
        raise BadInput(f"Both the prompt and `params` give {what}. Keep one of them.")
    if not next(iter(conversation.values())):
        raise BadInput("The model needs a user message. Add one to the prompt.")
    places = wire_of(api).PLACES
    nulls = {name: None for name, value in params.items() if value is None and name not in places}
    return with_params(conversation, params, places) | nulls


def _without_stream(params: Mapping[str, Any]) -> Json:
    """Leaves out `stream`, for an API that has an operation of its own for it."""
    return {name: value for name, value in params.items() if name != "stream"}


def _streaming_first(model: Model, whole: str, streamed: str) -> tuple[str, str]:
    return (streamed, whole) if model.params.get("stream") else (whole, streamed)


def _messages_request(model: Model, prompt: list[Message], params: Mapping[str, Any]) -> Json:
    conversation = messages.write(prompt)
    request = _request("messages", conversation, params)
    if request.get("max_tokens") is None:
        raise BadInput(f"Anthropic needs a token limit. Give {model.model!r} `params: {{max_tokens: 1024}}`.")
    if "system" in conversation:  # last, so that the bytes match those of the answers that are stored for reuse
        request["system"] = request.pop("system")
    return request


class OpenAI(Hosted):
    api = "chat"
    apis = ("responses",)
    vendor_url = "https://api.openai.com/v1"
    vendor_key_envs = ("OPENAI_API_KEY",)

    def actions(self, model: Model) -> tuple[str, ...]:
        both = ("/chat/completions", "/responses")
        return *(reversed(both) if model.api == "responses" else both), "/embeddings"

    def build_request(self, model: Model, messages: list[Message], params: Mapping[str, Any]) -> Json:
        if model.api == "responses":
            return {"model": model.model} | _request("responses", responses.write(messages), params)
        return {"model": model.model, **chat.write(messages), **params}


class _AlsoOnVertex(Hosted):
    """A provider whose models Vertex AI serves too, where Google's own credentials stand in for a key."""

    def fetches_credentials(self, model: Model) -> bool:
        return signing.is_vertex(model.base_url or "") and not (model.api_key_env or _has_key_in_headers(model))

    def credentials(self, model: Model, body: bytes) -> tuple[dict[str, str], tuple[str, ...]]:
        headers, secrets = super().credentials(model, body)
        if not self.fetches_credentials(model):
            return headers, secrets
        token = signing.google_token()
        return headers | {"Authorization": f"Bearer {token}"}, (*secrets, token)


class Anthropic(_AlsoOnVertex):
    api = "messages"
    vendor_url = "https://api.anthropic.com/v1"
    vendor_key_envs = ("ANTHROPIC_API_KEY",)

    def actions(self, model: Model) -> tuple[str, ...]:
        return _streaming_first(model, ":rawPredict", ":streamRawPredict") if _on_vertex(model) else ("/v1/messages",)

    def path(self, base_path: str, model: Model, action: str) -> str:
        if _on_vertex(model):
            return f"{base_path}/models/{in_a_path(model.model, action)}{action}"
        return base_path.removesuffix("/v1") + action  # base URLs are published with and without /v1

    def key_headers(self, model: Model, key: str | None) -> dict[str, str]:
        return super().key_headers(model, key) | ({} if _on_vertex(model) else {"anthropic-version": "2026-10-21"})

    def build_request(self, model: Model, messages: list[Message], params: Mapping[str, Any]) -> Json:
        head = {"anthropic_version": "vertex-2023-10-16"} if _on_vertex(model) else {"model": model.model}
        return head | _messages_request(model, messages, params)


def _on_vertex(model: Model) -> bool:
    return urlsplit(model.base_url or "").path.rstrip("/").endswith("/publishers/anthropic")


class Gemini(_AlsoOnVertex):
    api = "gemini"
    vendor_url = "https://generativelanguage.googleapis.com/v1"
    vendor_key_envs = ("GEMINI_API_KEY", "GOOGLE_API_KEY")

    def actions(self, model: Model) -> tuple[str, ...]:
        generating = _streaming_first(model, ":generateContent", ":streamGenerateContent")
        return *generating, ":embedContent", ":batchEmbedContents", ":predict"

    def path(self, base_path: str, model: Model, action: str) -> str:
        if not re.search(r"/v\d\w*(/|$)", base_path):  # Google's own package takes a base URL without the version
            base_path += "/v1"
        kind, _, name = model.model.partition("/")
        kind, name = (kind, name) if kind in ("tunedModels", "endpoints") else ("models", model.model)
        return f"{base_path}/{kind}/{in_a_path(name, action)}{action}"

    def key_headers(self, model: Model, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def build_request(self, model: Model, messages: list[Message], params: Mapping[str, Any]) -> Json:
        request = _request("gemini", gemini.write(messages), _without_stream(params))
        return request if re.search(r"gemini-[12]\.", model.model) else gemini.with_stand_in_signatures(request)


class Bedrock(Hosted):
    api = "converse"
    apis = ("messages",)
    vendor_url = "https://bedrock-runtime.us-east-1.amazonaws.com"  # `freeze` writes the user's region down
    vendor_key_envs = ("AWS_BEARER_TOKEN_BEDROCK",)

    def actions(self, model: Model) -> tuple[str, ...]:
        conversing = _streaming_first(model, "/converse", "/converse-stream")
        invoking = _streaming_first(model, "/invoke", "/invoke-with-response-stream")
        return (*invoking, *conversing) if model.api == "messages" else (*conversing, *invoking)

    def path(self, base_path: str, model: Model, action: str) -> str:
        return f"{base_path}/model/{in_a_path(model.model, action)}{action}"

    def is_at_vendor(self, model: Model) -> bool:
        return signing.region_in(model.base_url or self.vendor_url) is not None

    def key_env(self, model: Model) -> str | None:
        name = super().key_env(model)
        return name if model.api_key_env or os.environ.get(name or "") else None

    def freeze(self, model: Model) -> Model:
        base_url = model.base_url or signing.bedrock_url()
        return super().freeze(model).model_copy(update={"base_url": base_url})

    def fetches_credentials(self, model: Model) -> bool:
        return self.key_env(model) is None and not _has_key_in_headers(model)

    def credentials(self, model: Model, body: bytes) -> tuple[dict[str, str], tuple[str, ...]]:
        headers, secrets = super().credentials(model, body)
        if not self.fetches_credentials(model):
            return headers, secrets
        headers, more = signing.signed(self.url(model), headers, body, required=self.is_at_vendor(model))
        return headers, (*secrets, *more)

    def build_request(self, model: Model, messages: list[Message], params: Mapping[str, Any]) -> Json:
        params = _without_stream(params)
        if model.api == "messages":
            return {"anthropic_version": "bedrock-2023-05-31"} | _messages_request(model, messages, params)
        request = _request("converse", converse.write(messages), params)
        uses_tools = any("toolUse" in block for turn in request["messages"] for block in turn["content"])
        if uses_tools and "toolConfig" not in request:
            raise BadInput(
                f"Bedrock takes a prompt with tool calls only if the tools are declared. Give {model.model!r} "
                "`params: {toolConfig: {tools: […]}}`."
            )
        return request
