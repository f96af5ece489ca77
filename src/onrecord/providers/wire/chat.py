"""OpenAI's Chat Completions API, which most other servers speak too."""

from collections.abc import Iterable

from onrecord.domain.calls import Message
from onrecord.domain.values import as_text
from onrecord.providers.wire.parts import (
    STREAM_END,
    Json,
    Receipt,
    Said,
    VendorWork,
    ending_of,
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

PATHS = (r"(?:/deployments/(?P<model>[^/]+))?(?P<action>/chat/completions)",)
PLACES = {"max_output_tokens": "max_completion_tokens"}
# The types of content parts that are another API's. Any other is sent as written, since servers add their own.
_FOREIGN = (
    *("input_text", "output_text", "input_image", "input_file"),
    *("image", "document", "tool_use", "tool_result", "redacted_thinking"),
)
_EXTRAS = ("annotations", "audio", "images")


def asks(request: Json) -> bool:
    return "messages" in request


def write(messages: list[Message]) -> Json:
    return {"messages": [message for turn in turns_in(messages) for message in _messages(turn)]}


def _messages(turn: Turn) -> list[Message]:
    written = turn.written
    has_sound_calls = all(_is_sound(call) for call in written.get("tool_calls") or [])
    if isinstance(result := turn.parts and turn.parts[0].meaning, Result) and written["role"] == "tool":
        return [written | _result(result)]
    if has_sound_calls and not any(part.type in _FOREIGN for part in turn.parts):
        return [written]
    results = [_result(part.meaning) for part in turn.parts if isinstance(part.meaning, Result)]
    calls = [_call(part.meaning) for part in turn.parts if isinstance(part.meaning, Call)]
    others = [part for part in turn.parts if not isinstance(part.meaning, Call | Result)]
    message = written | {"content": _content(others) if others else None} | ({"tool_calls": calls} if calls else {})
    return [*results, message] if others or calls else results


def _is_sound(call: Json) -> bool:
    match call:
        case {"id": str(), "type": "function", "function": {"arguments": str()}} | {"id": str(), "type": "custom"}:
            return True
    return False


def _call(call: Call) -> Json:
    arguments = as_text({} if call.arguments is None else call.arguments)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _result(result: Result) -> Message:
    return {"role": "tool", "tool_call_id": result.call.id, "content": _content(result.parts) or ""}


def _content(parts: list[Part]) -> str | list[Json]:
    if len(parts) == 1 and not parts[0].written and isinstance(only := parts[0].meaning, Text):
        return only.text
    return [_part(part) for part in parts]


def _part(part: Part) -> Json:
    match part.meaning:
        case _ if part.written and part.type not in _FOREIGN:
            return part.written
        case Text(text):
            return {"type": "text", "text": text}
        case Media("image", url, _, detail):
            return {"type": "image_url", "image_url": {"url": url} | ({"detail": detail} if detail else {})}
        case Media("file", url, name) as file if file.data:
            return {"type": "file", "file": {"filename": name or "document.pdf", "file_data": url}}
    raise not_taken("Chat Completions", part)


def read(body: Json) -> Said:
    choice, *others = body["choices"]
    reason = string(choice.get("finish_reason"))
    if ending_of(native := string(choice.get("native_finish_reason"))) in ("refused", "unusable"):
        reason = native  # a gateway may pass a filtered answer off as one that stopped or failed
    message = choice["message"] if ending_of(reason) == "finished" else choice.get("message") or {}
    calls = [call.get("function") or call["custom"] for call in message.get("tool_calls") or []]
    if message.get("function_call"):
        calls.append(message["function_call"])
    return Said(
        text_of(message.get("content")),
        reason,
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


def receipt(body: Json) -> Receipt:
    return Receipt(
        string(body.get("model")),
        read_usage(body.get("usage"), "prompt_tokens", "completion_tokens"),
        tariff(service_tier=body.get("service_tier")),
        string(body.get("system_fingerprint")),
    )


def work_in(request: Json) -> VendorWork:
    search = [{"type": "web_search"}] if request.get("web_search_options") is not None else []
    return vendor_work([*(request.get("tools") or []), *search], ("function", "custom"), ("web_search",))
