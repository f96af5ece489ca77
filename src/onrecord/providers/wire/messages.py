"""Anthropic's Messages API."""

from collections.abc import Iterable

from onrecord.domain.calls import Usage
from onrecord.providers.wire.parts import (
    Json,
    Said,
    VendorWork,
    joined,
    present,
    read_usage,
    string,
    text_of,
    tool_call,
    vendor_work,
)

PATH = "/v1/messages"
_LOCAL = ("function", "custom", "bash_", "text_editor_", "computer_", "browser_", "memory_20", "wait_", "tool_search_")
_READING = ("web_search_", "web_fetch_", "code_execution_", "advisor_")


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


def usage(reported: object) -> Usage | None:
    return read_usage(reported, "input_tokens", "output_tokens", cache_apart=True)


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
