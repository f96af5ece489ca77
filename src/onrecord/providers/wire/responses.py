"""OpenAI's Responses API."""

from collections.abc import Iterable, Iterator

from onrecord.domain.calls import Usage
from onrecord.providers.wire.parts import (
    Json,
    Said,
    VendorWork,
    joined,
    present,
    read_usage,
    stated,
    string,
    text_of,
    tool_call,
    vendor_work,
)

PATH = "/responses"
_LOCAL = ("function", "custom", "namespace", "computer", "local_shell", "apply_patch", "tool_search", "programmatic")
_READING = ("web_search", "file_search", "code_interpreter", "shell", "image_generation", "clock", "video_read")


def read(body: Json) -> Said:
    items = body["output"]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
    return Said(
        text_of(parts, "output_text"),
        "content_filter" if filtered else string(body.get("status")),
        text_of(parts, "refusal", "refusal"),
        [tool_call(item) for item in items if "call_id" in item],
        reasoned=any(item["type"] == "reasoning" for item in items),
        extras=present(parts, "annotations", "logprobs") + present(items, "result", "results", "outputs", "operation"),
    )


def fold(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    texts = []
    for event in events:
        kind = event.get("type")
        if kind in ("response.completed", "response.incomplete", "response.failed"):
            return event["response"], True
        if kind == "response.output_text.delta":
            texts.append(event["delta"])
        elif kind == "error" or event.get("error"):
            body["error"] = event.get("error") or event
        body |= stated(event.get("response", {}))
    content = [{"type": "output_text", "text": joined(texts)}]
    return body | {"output": [{"type": "message", "content": content}]}, False


def usage(reported: object) -> Usage | None:
    return read_usage(reported, "input_tokens", "output_tokens")


def work_in(request: Json) -> VendorWork:
    items = request["input"] if isinstance(request.get("input"), list) else []
    added = [item for item in items if isinstance(item, dict) and item.get("type") != "mcp_list_tools"]
    return vendor_work(
        _tools_in([request, *added]),
        _LOCAL,
        _READING,
        "adds to a live conversation" if request.get("conversation") else "",
        "names a saved prompt, which may bring tools that the vendor runs" if request.get("prompt") else "",
    )


def _tools_in(holders: Iterable[Json]) -> Iterator[Json]:
    """Yields every tool, retyping those whose container is the caller's own, is kept, or has a network."""
    for tool in (tool for tools in present(holders, "tools") for tool in tools):
        yield from _tools_in([tool])
        place = tool.get("container") or tool.get("environment") or {"type": "local"}
        if tool.get("type") not in ("shell", "code_interpreter"):
            yield tool
        elif isinstance(place, str) or place.get("type") == "container_reference":
            yield {"type": f"a lasting container for {tool['type']}"}
        elif (place.get("network_policy") or {}).get("type", "disabled") != "disabled":
            yield {"type": f"a networked container for {tool['type']}"}
        elif place.get("type") != "local":
            yield tool


def issued_ids(body: Json) -> list[str]:
    """Gives the ids by which a later request may refer to this response, which the vendor keeps for a time."""
    return present([body, *body["output"]], "id", "call_id")
