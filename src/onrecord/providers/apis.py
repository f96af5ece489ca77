"""What a whole response says, in each API's own spelling."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from onrecord.domain.calls import Usage
from onrecord.domain.values import decode

Api = Literal["chat", "responses", "messages", "embeddings"]
Json = dict[str, Any]
Ending = Literal["finished", "limit", "refused", "aborted"]

_PATHS: dict[str, Api] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/v1/messages": "messages",
    "/embeddings": "embeddings",
}
_ENDINGS: dict[str | None, Ending] = {
    **dict.fromkeys(["length", "model_length", "max_tokens", "model_context_window_exceeded"], "limit"),
    **dict.fromkeys(["incomplete", "pause_turn"], "limit"),
    **dict.fromkeys(["content_filter", "refusal", "schema_enforcement_failed"], "refused"),
    **dict.fromkeys(["error", "abort", "insufficient_system_resource"], "aborted"),
    **dict.fromkeys(["failed", "cancelled", "queued", "in_progress"], "aborted"),
}


@dataclass(slots=True)
class Said:
    text: str | None
    reason: str | None = None  # why it ended, as the provider put it
    refusal: str | None = None
    calls: list[Json] = field(default_factory=list)
    reasoned: bool = False

    @property
    def ending(self) -> Ending:
        return "refused" if self.refusal else _ENDINGS.get(self.reason, "finished")


def api_of(url: str) -> Api | None:
    path = urlsplit(url).path.rstrip("/")
    return next((api for suffix, api in _PATHS.items() if path.endswith(suffix)), None)


def string(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def text_of(content: Any, kind: str = "text", key: str = "text") -> str:
    """Content is text or a list of parts. Parts of other kinds, such as reasoning, are no answer."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError("content is neither text nor a list")
    return "".join(part[key] for part in content if part["type"] == kind)


def _chat(body: Json) -> Said:
    choice = body["choices"][0]
    message = choice["message"]
    calls = [call.get("function") or call["custom"] for call in message.get("tool_calls") or []]
    if message.get("function_call"):
        calls.append(message["function_call"])
    return Said(
        text_of(message.get("content")),
        string(choice.get("finish_reason")),
        string(message.get("refusal")),
        [_call(call) for call in calls],
        reasoned=bool(message.get("reasoning_content") or message.get("reasoning")),
    )


def _responses(body: Json) -> Said:
    items = body["output"]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
    return Said(
        text_of(parts, "output_text"),
        "content_filter" if filtered else string(body.get("status")),
        text_of(parts, "refusal", "refusal"),
        [_call(item) for item in items if "call_id" in item],
        reasoned=any(item["type"] == "reasoning" for item in items),
    )


def _messages(body: Json) -> Said:
    blocks = body["content"]
    reason = string(body.get("stop_reason"))
    return Said(
        text_of(blocks),
        reason,
        string((body.get("stop_details") or {}).get("explanation")) if reason == "refusal" else None,
        [_call(block) for block in blocks if block["type"] == "tool_use"],
        reasoned=any(block["type"] in ("thinking", "redacted_thinking") for block in blocks),
    )


def _embeddings(body: Json) -> Said:
    if not body["data"][0]["embedding"]:
        raise ValueError("the vector is empty")
    return Said(None)


READERS: dict[Api, Callable[[Json], Said]] = {
    "chat": _chat,
    "responses": _responses,
    "messages": _messages,
    "embeddings": _embeddings,
}


def _call(call: Json) -> Json:
    """Without its id, which is new each time and would make equal answers differ."""
    arguments = call.get("input", call.get("action"))
    if "arguments" in call:
        try:
            arguments = decode(call["arguments"])
        except (ValueError, AttributeError):  # cut short, or already an object
            arguments = call["arguments"]
    return {"name": call.get("name") or call["type"], "arguments": arguments}


def usage_of(api: Api, reported: Any) -> Usage | None:
    """None unless both counts are there. Servers that do not count send zeros, which are no count."""
    named_for_chat = api in ("chat", "embeddings")
    into, out = ("prompt_tokens", "completion_tokens") if named_for_chat else ("input_tokens", "output_tokens")
    inputs = _count(reported, into)
    outputs = 0 if api == "embeddings" else _count(reported, out)
    if inputs is None or outputs is None:
        return None
    input_details, output_details = reported.get(f"{into}_details"), reported.get(f"{out}_details")
    cached = (
        _count(input_details, "cached_tokens")
        or _count(reported, "cache_read_input_tokens")
        or _count(reported, "prompt_cache_hit_tokens")
        or 0
    )
    written = _count(input_details, "cache_write_tokens") or _count(reported, "cache_creation_input_tokens") or 0
    if api == "messages" or cached > inputs:  # counted beside the input, not within it
        inputs += cached + written
    if inputs == 0:
        return None
    return Usage(
        input_tokens=inputs,
        # Some compatible servers bill reasoning but show it only in the total.
        output_tokens=max(outputs, (_count(reported, "total_tokens") or 0) - inputs),
        cached_input_tokens=cached,
        cache_write_tokens=min(written, inputs - cached),
        reasoning_tokens=_count(output_details, "reasoning_tokens") or _count(output_details, "thinking_tokens") or 0,
    )


def _count(counts: Any, name: str) -> int | None:
    value = counts.get(name) if isinstance(counts, dict) else None
    return value if type(value) is int and 0 <= value < 2**40 else None
