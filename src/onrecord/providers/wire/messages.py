"""Anthropic's Messages API, at Anthropic and on Bedrock and Vertex AI."""

from collections.abc import Iterable
from typing import Any

from onrecord.domain.calls import Message
from onrecord.providers.wire.parameters import TOKEN_LIMITS
from onrecord.providers.wire.parts import (
    Json,
    Receipt,
    Said,
    VendorWork,
    joined,
    present,
    read_usage,
    string,
    tariff,
    text_of,
    tool_call,
    vendor_work,
)
from onrecord.providers.wire.turns import Call, Media, Part, Result, Text, not_taken, turns_in

PATHS = (
    r"(?P<action>/v1/messages)",
    r"/model/(?P<model>.*anthropic\..+)(?P<action>/invoke|/invoke-with-response-stream)",
    r"(?<=/publishers/anthropic)/models/(?P<model>(?!count-tokens)[^/]+?)(?P<action>:rawPredict|:streamRawPredict)",
)
PLACES = dict.fromkeys(TOKEN_LIMITS, "max_tokens") | {"stop": "stop_sequences"}
# The types of content parts that are another API's. Any other is sent as written.
_FOREIGN = (
    *("image_url", "video_url", "audio_url", "input_audio", "file", "refusal"),
    *("input_text", "output_text", "input_image", "input_file"),
)
_OF_CHAT = ("name", "tool_calls", "tool_call_id", "function_call", "reasoning_content")
_LOCAL = ("function", "custom", "bash_", "text_editor_", "computer_", "browser_", "memory_20", "wait_", "tool_search_")
_READING = ("web_search_", "web_fetch_", "code_execution_", "advisor_")


def asks(request: Json) -> bool:
    return "anthropic_version" in request or ("model" in request and ("messages" in request or "thread" in request))


def write(messages: list[Message]) -> Json:
    """Gives `messages` and `system`. The results of parallel calls go into one turn, as the API requires."""
    system: list[Any] = []
    conversation: list[Json] = []
    after_result = False
    for turn in turns_in(messages):
        is_result = turn.written["role"] != turn.role
        content = turn.written["content"] if turn.is_plain else [_block(part) for part in turn.parts]
        if turn.instructs:
            system.append(content)
        elif is_result and after_result:
            conversation[-1]["content"] += content
        else:
            own = {name: value for name, value in turn.written.items() if name not in _OF_CHAT}
            conversation.append(own | {"role": turn.role, "content": content})
        after_result = is_result
    blocks = [block for one in system for block in ([{"type": "text", "text": one}] if isinstance(one, str) else one)]
    return {"messages": conversation} | ({"system": system[0] if len(system) == 1 else blocks} if system else {})


def _block(part: Part) -> Json:
    match part.meaning:
        case _ if part.written and part.type not in _FOREIGN:
            return part.written
        case Text(text):
            return {"type": "text", "text": text}
        case Media("image" | "file" as kind, url) as media:
            inline = {"type": "base64", "media_type": media.media_type, "data": media.data}
            source = inline if media.data else {"type": "url", "url": url}
            return {"type": "image" if kind == "image" else "document", "source": source}
        case Call() as call:
            return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.fields}
        case Result(call, parts):
            return {"type": "tool_result", "tool_use_id": call.id, "content": [_block(one) for one in parts]}
    raise not_taken("Anthropic", part)


def read(body: Json) -> Said:
    blocks = body["content"]
    reason = string(body.get("stop_reason"))
    return Said(
        text_of(blocks),
        reason,
        string((body.get("stop_details") or {}).get("explanation")) if reason == "refusal" else None,
        [tool_call(block) for block in blocks if block["type"] == "tool_use"],
        reasoned=any(block["type"] in ("thinking", "redacted_thinking") for block in blocks),
        extras=present(blocks, "citations", "content"),
    )


def fold(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    blocks: dict[int, tuple[Json, list[str]]] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                body |= event["message"]
            case "content_block_start":
                blocks[event["index"]] = event["content_block"], []
            case "content_block_delta":
                delta, (block, pieces) = event["delta"], blocks[event["index"]]
                pieces.append(delta.get("text") or delta.get("partial_json") or "")
                block["citations"] = [*(block.get("citations") or []), *present([delta], "citation")]
            case "message_delta":
                # Counts are running totals, so without a final one the usage is unknown.
                final = {name: n for name, n in (event.get("usage") or {}).items() if n is not None}
                body |= event["delta"] | {"usage": final and (body.get("usage") or {}) | final}
            case "error":
                body["error"] = event["error"]
    for block, pieces in blocks.values():
        if block["type"] == "text":
            block["text"] += joined(pieces)
        elif arguments := joined(pieces):
            block["arguments"] = arguments
    return body | {"content": [block for block, _ in blocks.values()]}, bool(body.get("stop_reason"))


def receipt(body: Json) -> Receipt:
    counts = body["usage"] if isinstance(body.get("usage"), dict) else {}
    return Receipt(
        string(body.get("model")),
        read_usage(counts, "input_tokens", "output_tokens", cache_apart=True),
        tariff(**{name: counts.get(name) for name in ("service_tier", "speed", "inference_geo")}),
    )


def work_in(request: Json) -> VendorWork:
    container = request.get("container") or {}
    return vendor_work(
        request.get("tools") or [],
        _LOCAL,
        _READING,
        "gives the vendor MCP servers to call" if request.get("mcp_servers") else "",
        "adds to a live thread" if (request.get("thread") or {}).get("type") == "continue" else "",
        "works in a lasting container" if isinstance(container, str) or container.get("id") else "",
    )
