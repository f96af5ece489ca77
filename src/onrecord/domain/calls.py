"""A model, and what came of asking it once."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from onrecord.domain.conversations import Message as Message
from onrecord.domain.frozen import Frozen


class Price(Frozen):
    """USD per million tokens. Cached and cache-writing tokens cost `input` unless stated."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class FromEnvironment(Frozen):
    env: str  # the variable's name


class Model(Frozen):
    provider: str
    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    price: Price | None = None
    params: dict[str, Any] = Field(default_factory=dict)
    revision: str | None = None  # of a local model's weights
    api: str | None = None  # if it is not the provider's usual one
    headers: dict[str, str | FromEnvironment] = Field(default_factory=dict)

    @property
    def variables(self) -> list[str]:
        """The environment variables that the model names, whose values are secrets."""
        in_headers = (value.env for value in self.headers.values() if not isinstance(value, str))
        return [*filter(None, [self.api_key_env]), *in_headers]

    @property
    def endpoint(self) -> tuple[str, str | None, str | None]:
        """What a block or a rate limit applies to."""
        return self.provider, self.base_url, " ".join(self.variables) or None

    @model_serializer(mode="wrap")
    def _without_unused(self, write: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """Leaves out `api` and `headers` where they are not used, so that they change no stored model's digest."""
        return {name: value for name, value in write(self).items() if value or name not in ("api", "headers")}


class Usage(Frozen):
    input_tokens: int  # all of them, the cached and cache-writing ones included
    output_tokens: int  # reasoning included
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


Outcome = Literal["answered", "failed", "transient", "blocked"]
Cause = Literal[
    # failed for good
    "bad_request", "unknown_model", "refused", "empty",
    # transient
    "rate_limit", "server_error", "timeout", "unreachable", "bad_response", "cut_stream",
    # blocked
    "bad_key", "quota", "unavailable",
]  # fmt: skip
REJECTIONS = ("bad_request", "unknown_model")  # the provider will never take this request


@dataclass(slots=True)
class Reply:
    """One try at one request. No secret is left in it."""

    outcome: Outcome
    cause: Cause | None = None  # None when answered
    error: str | None = None  # the provider's own words where it gave any
    text: str | None = None
    cut_off: bool = False  # the answer hit the token limit
    status: int | None = None
    response: str | None = None  # the exact body; bytes that are not UTF-8 are kept by surrogateescape
    served_model: str | None = None
    fingerprint: str | None = None
    usage: Usage | None = None
    latency_ms: float | None = None
    retry_after_s: float | None = None
    tariff: dict[str, str] | None = None  # what sets the price as the response states it, such as its service tier
