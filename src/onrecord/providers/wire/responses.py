"""OpenAI's Responses API."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from onrecord.domain.calls import Message
from onrecord.domain.values import as_text
from onrecord.providers.wire.parameters import TOKEN_LIMITS
from onrecord.providers.wire.parts import (
    Json,
    Receipt,
    Said,
    VendorWork,
    joined,
    present,
    read_usage,
    stated,
    string,
    tariff,
    text_of,
    tool_call,
    vendor_work,
)
from onrecord.providers.wire.turns import Call, Media, Part, Result, Text, Turn, not_taken, turns_in

PATHS = (r"(?P<action>/responses)",)
PLACES = dict.fromkeys(TOKEN_LIMITS, "max_output_tokens") | {"reasoning_effort": "reasoning.effort"}
_JOB = re.compile(r"/responses/([\w-]+)/?\Z")
_AGENT = ("agent", "agent_reference")  # Azure's
_OWN_PARTS = ("input_text", "output_text", "input_image", "input_file", "refusal")
_LOCAL = ("function", "custom", "namespace", "computer", "local_shell", "apply_patch", "tool_search", "programmatic")
_READING = ("web_search", "file_search", "code_interpreter", "shell", "image_generation", "clock", "video_read")


def asks(request: Json) -> bool:
    continues = present([request], "previous_response_id", "conversation", *_AGENT)
    has_input = "input" in request or "instructions" in request
    return isinstance(request.get("prompt"), dict) or bool(continues) or ("model" in request and has_input)


def write(messages: list[Message]) -> Json:
    return {"input": [item for turn in turns_in(messages) for item in _items(turn)]}


def _items(turn: Turn) -> Iterator[Json]:
    for result in (part.meaning for part in turn.parts if isinstance(part.meaning, Result)):
        yield {"type": "function_call_output", "call_id": result.call.id, "output": _content(result.parts, "user")}
    if others := [part for part in turn.parts if not isinstance(part.meaning, Call | Result)]:
        yield {"role": turn.role, "content": _content(others, turn.role)}
    for call in (part.meaning for part in turn.parts if isinstance(part.meaning, Call)):
        arguments = as_text({} if call.arguments is None else call.arguments)
        yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def _content(parts: list[Part], role: str) -> str | list[Json]:
    texts = [part.meaning.text for part in parts if isinstance(part.meaning, Text)]
    if len(texts) == len(parts) and (role == "assistant" or not any(part.written for part in parts)):
        return "".join(texts)
    return [_part(part) for part in parts]


def _part(part: Part) -> Json:
    match part.meaning:
        case _ if part.type in _OWN_PARTS:
            return part.written
        case Text(text):
            return {"type": "input_text", "text": text}
        case Media("image", url, _, detail):
            return {"type": "input_image", "image_url": url, "detail": detail or "auto"}
        case Media("file", url, name) as file:
            inline = {"filename": name or "document.pdf", "file_data": url}
            return {"type": "input_file"} | (inline if file.data else {"file_url": url})
    raise not_taken("the Responses API", part)


def job_in(body: Json) -> str | None:
    """Gives the id of a response that is still being made in the background, and has to be polled for."""
    return string(body.get("id")) if body.get("status") in ("queued", "in_progress") else None


def job_polled(method: str, url: str) -> str | None:
    """Gives the id of the response that an HTTP request polls for."""
    return found[1] if method.upper() == "GET" and (found := _JOB.search(urlsplit(url).path)) else None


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


def receipt(body: Json) -> Receipt:
    usage = read_usage(body.get("usage"), "input_tokens", "output_tokens")
    return Receipt(string(body.get("model")), usage, tariff(service_tier=body.get("service_tier")))


def work_in(request: Json) -> VendorWork:
    items = request["input"] if isinstance(request.get("input"), list) else []
    added = [item for item in items if isinstance(item, dict) and item.get("type") != "mcp_list_tools"]
    return vendor_work(
        _tools_in([request, *added]),
        _LOCAL,
        _READING,
        "adds to a live conversation" if request.get("conversation") else "",
        "names an agent, which may bring tools that the vendor runs" if present([request], *_AGENT) else "",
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
