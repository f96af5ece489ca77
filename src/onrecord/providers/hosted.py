"""Models behind HTTP: any OpenAI-compatible endpoint, and Anthropic."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from onrecord.domain.calls import Message, Model, Reply
from onrecord.domain.errors import BadInput
from onrecord.providers.replies import unanswered
from onrecord.providers.transport import Transport
from onrecord.providers.wire import Api

_FIT_FOR_A_HEADER = re.compile(r"[!-~]+")


class Hosted(ABC):
    api: Api
    concurrency_limit: int | None = None
    vendor_origin: str
    vendor_key_env: str

    @abstractmethod
    def path(self, base_path: str) -> str: ...

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def url(self, model: Model) -> str:
        return _address(self, model.base_url)[0]

    def key_env(self, model: Model) -> str | None:
        """The vendor's usual variable serves only the vendor's own address."""
        return model.api_key_env or (self.vendor_key_env if _address(self, model.base_url)[1] else None)

    def freeze(self, model: Model) -> Model:
        if model.revision is not None:
            raise BadInput("`revision` pins a local model. Name a hosted model's version in `model` instead.")
        return model

    def check_ready(self, model: Model) -> None:
        self._key(model)

    async def send(self, model: Model, body: bytes, timeout_s: float, transport: Transport) -> Reply:
        try:
            key = self._key(model)
        except BadInput as error:
            return unanswered("bad_key", str(error))
        secrets = (key,) if key else ()
        return await transport.post(self.api, self.url(model), self.headers(key), body, timeout_s, secrets)

    def _key(self, model: Model) -> str | None:
        if (name := self.key_env(model)) is None:
            return None
        if not (key := os.environ.get(name)):
            raise BadInput(f"The model {model.model!r} needs a key, and {name} is not set. Run: export {name}=…")
        if not _FIT_FOR_A_HEADER.fullmatch(key):
            raise BadInput(f"{name} holds a space, a line break or a character outside ASCII. Set it to the key alone.")
        return key


@lru_cache(maxsize=256)
def _address(provider: Hosted, base_url: str | None) -> tuple[str, bool]:
    """Where requests go, and whether that is the vendor."""
    base = urlsplit(base_url or f"{provider.vendor_origin}/v1")
    origin = f"{base.scheme}://{base.netloc.lower().removesuffix(':443')}"
    return base._replace(path=provider.path(base.path.rstrip("/"))).geturl(), origin == provider.vendor_origin


class OpenAI(Hosted):
    api: Api = "chat"
    vendor_origin = "https://api.openai.com"
    vendor_key_env = "OPENAI_API_KEY"

    def path(self, base_path: str) -> str:
        return f"{base_path}/chat/completions"

    def build_request(self, model: Model, messages: list[Message], params: Mapping[str, Any]) -> dict[str, Any]:
        return {"model": model.model, "messages": messages, **params}


class Anthropic(Hosted):
    api: Api = "messages"
    vendor_origin = "https://api.anthropic.com"
    vendor_key_env = "ANTHROPIC_API_KEY"

    def path(self, base_path: str) -> str:
        return f"{base_path.removesuffix('/v1')}/v1/messages"  # base URLs are published with and without /v1

    def headers(self, key: str | None) -> dict[str, str]:
        return super().headers(key) | {"anthropic-version": "2026-10-21"}

    def build_request(self, model: Model, messages: list[Message], params: Mapping[str, Any]) -> dict[str, Any]:
        if params.get("max_tokens") is None:
            raise BadInput(f"Anthropic needs a token limit. Give {model.model!r} `params: {{max_tokens: 1024}}`.")
        system = [message["content"] for message in messages if message["role"] in ("system", "developer")]
        turns = [message for message in messages if message["role"] not in ("system", "developer")]
        if not turns:
            raise BadInput("Anthropic needs a user message. Add one to the prompt.")
        body = {"model": model.model, "messages": turns, **params}
        if system and "system" in params:
            raise BadInput("Both the prompt and `params` give a system message. Keep one of them.")
        if system:
            body["system"] = system[0] if len(system) == 1 else [b for part in system for b in _blocks(part)]
        return body


def _blocks(content: str | list[Any]) -> list[Any]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
