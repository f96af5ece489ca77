"""Amazon Bedrock's Converse API."""

from collections.abc import Iterable
from typing import Any

from onrecord.domain.calls import Message, Usage
from onrecord.providers.wire.parameters import TOKEN_LIMITS
from onrecord.providers.wire.parts import (
    Json,
    Receipt,
    Said,
    VendorWork,
    count,
    joined,
    present,
    string,
    tariff,
    tool_call,
    vendor_work,
)
from onrecord.providers.wire.turns import Call, Media, Part, Result, Text, alternating, not_taken, turns_in

PATHS = (r"/model/(?P<model>.+)(?P<action>/converse|/converse-stream)",)
PLACES = {
    **dict.fromkeys([*TOKEN_LIMITS, "maxTokens"], "inferenceConfig.maxTokens"),
    **dict.fromkeys(["top_p", "topP"], "inferenceConfig.topP"),
    **dict.fromkeys(["stop", "stop_sequences", "stopSequences"], "inferenceConfig.stopSequences"),
    "temperature": "inferenceConfig.temperature",
    "top_k": "additionalModelRequestFields.top_k",
    "thinking": "additionalModelRequestFields.thinking",
    "service_tier": "serviceTier.type",
}
_LOCAL = ("function", "custom", "bash_", "text_editor_", "computer_", "memory_20", "tool_search_")
_READING = ("nova_grounding", "nova_code_interpreter")
_IMAGES = {f"image/{form}": form for form in ("png", "jpeg", "gif", "webp")}
_AUDIO = {"audio/mpeg": "mp3"} | {f"audio/{form}": form for form in ("mp3", "wav", "flac", "ogg", "aac")}
_DOCUMENTS = {
    "application/pdf": "pdf",
    "text/csv": "csv",
    "text/html": "html",
    "text/plain": "txt",
    "text/markdown": "md",
}
_FORMATS = {"image": _IMAGES, "audio": _AUDIO, "file": _DOCUMENTS}


def asks(request: Json) -> bool:
    return "messages" in request or "promptVariables" in request or not request


def write(messages: list[Message]) -> Json:
    turns = turns_in(messages)
    conversation = [{"role": role, "content": _blocks(parts)} for role, parts in alternating(turns)]
    for number, document in enumerate(present((b for one in conversation for b in one["content"]), "document"), 1):
        document["name"] = f"document {number}"  # it must be unique, and may not hold a file's dot
    system = _blocks([part for turn in turns if turn.instructs for part in turn.parts])
    return {"messages": conversation} | ({"system": system} if system else {})


def _blocks(parts: list[Part]) -> Any:
    return [_block(part) for part in parts]


def _block(part: Part) -> Json:
    match part.meaning:
        case Text(text):
            return {"text": text}
        case Media(kind, url) as media if form := _FORMATS[kind].get(media.media_type or ""):
            if media.data is None and not url.startswith("s3://"):
                raise not_taken("Bedrock", part, "It fetches nothing from the web, so give a data: or s3:// URL.")
            source = {"s3Location": {"uri": url}} if media.data is None else {"bytes": media.data}
            if kind == "file":
                return {"document": {"format": form, "name": "document", "source": source}}
            return {kind: {"format": form, "source": source}}
        case Media(kind):
            raise not_taken("Bedrock", part, f"Give a data: URL of one of {', '.join(_FORMATS[kind])}.")
        case Call() as call:
            return {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.fields}}
        case Result(call, parts, failed):
            status = {"status": "error"} if failed else {}
            return {"toolResult": {"toolUseId": call.id, "content": _blocks(parts)} | status}
    raise not_taken("Bedrock", part)


def work_in(request: Json) -> VendorWork:
    listed = (request.get("toolConfig") or {}).get("tools") or []
    known = ("toolSpec", "cachePoint", "systemTool")
    tools = [{"type": tool["name"]} for tool in present(listed, "systemTool")]
    tools += ({"type": kind} for tool in listed for kind in tool if kind not in known)
    own = request.get("additionalModelRequestFields") or {}
    return vendor_work(
        [*tools, *(own.get("tools") or [])],
        _LOCAL,
        _READING,
        "gives the vendor MCP servers to call" if own.get("mcp_servers") else "",
    )


def read(body: Json) -> Said:
    blocks = (body["output"].get("message") or {}).get("content") or []
    cited = present(blocks, "citationsContent")
    pieces = (piece for block in blocks for piece in (block.get("citationsContent") or {}).get("content") or [block])
    return Said(
        "".join(piece.get("text") or "" for piece in pieces),
        string(body.get("stopReason")),
        calls=[tool_call(call) for call in present(blocks, "toolUse") if call.get("type") != "server_tool_use"],
        reasoned=bool(present(blocks, "reasoningContent")),
        extras=[*present(cited, "citations"), *present(blocks, "image")],
    )


def receipt(body: Json) -> Receipt:
    router = (body.get("trace") or {}).get("promptRouter") or {}
    return Receipt(
        string(router.get("invokedModelId")),
        _usage(body.get("usage")),
        tariff(
            service_tier=(body.get("serviceTier") or {}).get("type"),
            speed=(body.get("performanceConfig") or {}).get("latency"),
        ),
    )


def _usage(counts: Any) -> Usage | None:
    """Reads the counts, where cached tokens stand beside the input, not within it."""
    fresh, output = count(counts, "inputTokens"), count(counts, "outputTokens")
    cached, written = (
        count(counts, f"cache{use}InputTokens") or count(counts, f"cache{use}InputTokenCount") or 0
        for use in ("Read", "Write")
    )
    if fresh is None or output is None or not fresh + cached + written:
        return None
    inputs = fresh + cached + written
    return Usage(input_tokens=inputs, output_tokens=output, cached_input_tokens=cached, cache_write_tokens=written)


def fold(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    blocks: dict[int, tuple[Json, list[Json]]] = {}
    for event in events:
        if started := event.get("contentBlockStart"):
            blocks[started["contentBlockIndex"]] = started["start"], []
        elif piece := event.get("contentBlockDelta"):  # text has no start
            blocks.setdefault(piece["contentBlockIndex"], ({}, []))[1].append(piece["delta"])
        elif event.get("error"):
            body["error"] = event["error"]
        body |= (event.get("messageStop") or {}) | (event.get("metadata") or {})
    content = [_folded(start, deltas) for start, deltas in blocks.values()]
    return body | {"output": {"message": {"content": content}}}, "stopReason" in body


def _folded(start: Json, deltas: list[Json]) -> Json:
    if call := start.get("toolUse"):
        arguments = joined([piece.get("input") or "" for piece in present(deltas, "toolUse")])
        return {"toolUse": call | {"arguments": arguments or "{}"}}
    text = {"text": joined(present(deltas, "text"))}
    if citations := present(deltas, "citation"):
        return {"citationsContent": {"content": [text], "citations": citations}}
    return text | {name: pieces for name in ("reasoningContent", "image") if (pieces := present(deltas, name))}
