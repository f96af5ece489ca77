"""The values and helpers that the modules of all model APIs share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from onrecord.domain.calls import Usage
from onrecord.domain.values import decode

Json = dict[str, Any]
Ending = Literal["finished", "limit", "refused", "unusable", "aborted"]
STREAM_END: Json = {}  # the event that `data: [DONE]` stands for

_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(["length", "model_length", "max_tokens", "model_context_window_exceeded"], "limit"),
    **dict.fromkeys(["incomplete", "pause_turn", "server_timeout", "compaction"], "limit"),
    **dict.fromkeys(["continuation", "too_many_tool_calls"], "limit"),
    **dict.fromkeys(["content_filter", "refusal", "schema_enforcement_failed", "sensitive", "error_toxic"], "refused"),
    **dict.fromkeys(["content_filtered", "guardrail_intervened", "model_armor", "escalation"], "refused"),
    **dict.fromkeys(["safety", "recitation", "language", "blocklist", "prohibited_content", "spii"], "refused"),
    **dict.fromkeys(["image_safety", "image_prohibited_content", "image_recitation"], "refused"),
    **dict.fromkeys(["pup_limited_disabled"], "refused"),
    **dict.fromkeys(["malformed_function_call", "unexpected_tool_call", "malformed_response"], "unusable"),
    **dict.fromkeys(["malformed_model_output", "malformed_tool_use", "function_call_filter"], "unusable"),
    **dict.fromkeys(["OTHER", "image_other", "no_image", "missing_thought_signature"], "unusable"),
    **dict.fromkeys(["error", "abort", "insufficient_system_resource", "network_error"], "aborted"),
    **dict.fromkeys(["failed", "cancelled", "queued", "in_progress"], "aborted"),
}


def ending_of(reason: str | None) -> Ending:
    """Reads a provider's finish reason, which a gateway may give in another case, or with a detail after a colon."""
    name = (reason or "").partition(":")[0].strip()
    return _ENDINGS.get(name) or _ENDINGS.get(name.lower(), "finished")


@dataclass(slots=True)
class Said:
    """What a model said in one response."""

    text: str | None
    reason: str | None = None  # why it ended, as the provider put it
    refusal: str | None = None
    calls: list[Json] = field(default_factory=list)
    reasoned: bool = False
    extras: list[Any] = field(default_factory=list)  # all else that code may act on: logprobs, citations, vectors

    @property
    def ending(self) -> Ending:
        return "refused" if self.refusal else ending_of(self.reason)


@dataclass(frozen=True)
class Receipt:
    """What a response says of the work that went into it."""

    served_model: str | None
    usage: Usage | None
    tariff: dict[str, str] = field(default_factory=dict)  # what sets the price, such as the `service_tier`
    fingerprint: str | None = None


def tariff(**conditions: Any) -> dict[str, str]:
    return {name: value for name, value in conditions.items() if string(value)}


@dataclass(frozen=True)
class VendorWork:
    """What a request has the vendor do besides answering."""

    acts: list[str] = field(default_factory=list)  # each completes "The request …", and may change the world
    reads: list[str] = field(default_factory=list)  # the types of its tools that only read, such as a web search


def vendor_work(tools: Iterable[Json], local: tuple[str, ...], reading: tuple[str, ...], *acts: str) -> VendorWork:
    """Sorts tools by how their types begin. One that is not known to be local or read-only is taken to act."""
    types = dict.fromkeys(str(tool.get("type") or "function") for tool in tools)
    hosted = [kind for kind in types if not kind.startswith(local)]
    acting = [f"gives the vendor a tool to run ({kind[:60]})" for kind in hosted if not kind.startswith(reading)]
    return VendorWork([*filter(None, acts), *acting], [kind for kind in hosted if kind.startswith(reading)])


def string(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word.capitalize() for word in others)


def text_of(content: Any, kind: str = "text", key: str = "text") -> str:
    """Gives the text of content that is text or a list of parts. Other parts, such as reasoning, are no answer."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError("content is neither text nor a list")
    return "".join(part[key] for part in content if part["type"] == kind)


def present(parts: Iterable[Mapping[str, Any]], *keys: str) -> list[Any]:
    """Gives the values that the parts have under these keys."""
    return [part[key] for part in parts for key in keys if part.get(key)]


def tool_call(call: Json) -> Json:
    """Gives a tool call's name and arguments. Its id is new each time, and would make equal answers differ."""
    arguments = call.get("input", call.get("action"))
    if "arguments" in call:
        try:
            arguments = decode(call["arguments"])
        except (ValueError, AttributeError):  # cut short, or already an object
            arguments = call["arguments"]
    return {"name": call.get("name") or call["type"], "arguments": arguments}


def stated(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def joined(pieces: list[str]) -> str:
    """Joins streamed text, making one character again of a surrogate pair that was split between two events."""
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def read_usage(reported: Any, into: str, out: str | None, *, cache_apart: bool = False) -> Usage | None:
    """Reads the token counts under these names. Servers that do not count send zeros, which are no count."""
    inputs, outputs = count(reported, into), count(reported, out) if out else 0
    if inputs is None or outputs is None:
        return None
    input_details, output_details = reported.get(f"{into}_details"), reported.get(f"{out}_details")
    cached = (
        count(input_details, "cached_tokens")
        or count(reported, "cache_read_input_tokens")
        or count(reported, "prompt_cache_hit_tokens")
        or 0
    )
    written = count(input_details, "cache_write_tokens") or count(reported, "cache_creation_input_tokens") or 0
    if cache_apart or cached > inputs:  # counted beside the input, not within it
        inputs += cached + written
    if inputs == 0:
        return None
    return Usage(
        input_tokens=inputs,
        # Some compatible servers bill reasoning but show it only in the total.
        output_tokens=max(outputs, (count(reported, "total_tokens") or 0) - inputs),
        cached_input_tokens=cached,
        cache_write_tokens=min(written, inputs - cached),
        reasoning_tokens=count(output_details, "reasoning_tokens") or count(output_details, "thinking_tokens") or 0,
    )


def count(counts: Any, name: str) -> int | None:
    value = counts.get(name) if isinstance(counts, dict) else None
    return value if type(value) is int and 0 <= value < 2**40 else None
