"""OpenAI's Chat Completions API, which most other servers speak too."""

from collections.abc import Iterable

from onrecord.domain.calls import Usage
from onrecord.providers.wire.parts import (
    STREAM_END,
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

PATH = "/chat/completions"
_EXTRAS = ("annotations", "audio", "images")


def read(body: Json) -> Said:
    choice, *others = body["choices"]
    message = choice["message"]
    calls = [call.get("function") or call["custom"] for call in message.get("tool_calls") or []]
    if message.get("function_call"):
        calls.append(message["function_call"])
    return Said(
        text_of(message.get("content")),
        string(choice.get("finish_reason")),
        string(message.get("refusal")),
        [tool_call(call) for call in calls],
        reasoned=bool(message.get("reasoning_content") or message.get("reasoning")),
        extras=[*present([choice], "logprobs"), *present([message], *_EXTRAS), *present([body], "citations"), *others],
    )


def fold(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    choice: Json = {}
    pieces: dict[str, list[str]] = {"content": [], "refusal": [], "reasoning": [], "reasoning_content": []}
    calls: dict[int, Json] = {}
    others: list[Json] = []
    done = False
    for event in events:
        done |= event is STREAM_END
        body |= stated(event)
        for part in event.get("choices") or []:
            delta = part.get("delta") or {}
            if part.get("index") or part.get("logprobs") or present([delta], *_EXTRAS, "function_call"):
                others.append(part)
            if part.get("index"):
                continue
            choice |= stated(part)
            for name, texts in pieces.items():
                texts.append(text_of(delta.get(name)))
            for piece in delta.get("tool_calls") or []:
                call = calls.setdefault(piece.get("index", len(calls)), {"name": "", "arguments": ""})
                for name in call:
                    call[name] += (piece.get("function") or {}).get(name) or ""
    message: Json = {name: joined(texts) for name, texts in pieces.items()}
    message["tool_calls"] = [{"function": call} for call in calls.values()]
    return body | {"choices": [choice | {"message": message}, *others]}, done or "finish_reason" in choice


def usage(reported: object) -> Usage | None:
    return read_usage(reported, "prompt_tokens", "completion_tokens")


def work_in(request: Json) -> VendorWork:
    search = [{"type": "web_search"}] if request.get("web_search_options") is not None else []
    return vendor_work([*(request.get("tools") or []), *search], ("function", "custom"), ("web_search",))
