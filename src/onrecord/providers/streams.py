"""Server-sent events, folded into the body that the same call would have given unstreamed."""

import re
from collections.abc import Callable, Iterable, Iterator

from onrecord.domain.values import decode
from onrecord.providers.apis import Api, Json, text_of

_FIRST_LINE = re.compile(r"\s*(data|event|id|retry|):")
_LINE_END = re.compile(r"\r\n?")  # not splitlines(), which also splits at characters that JSON text may hold
_DONE: Json = {}


def is_stream(body: str) -> bool:
    return _FIRST_LINE.match(body) is not None


def fold(api: Api, stream: str) -> tuple[Json, bool]:
    """The body so far, and whether the stream reached its end."""
    return _FOLDS[api](_events(stream))


def _events(stream: str) -> Iterator[Json]:
    frames = _LINE_END.sub("\n", stream).split("\n\n")
    for number, frame in enumerate(frames, 1):
        data = "\n".join(line[5:] for line in frame.split("\n") if line.startswith("data:")).strip()
        try:
            if data:
                yield _DONE if data == "[DONE]" else decode(data)
        except ValueError:
            if number < len(frames):  # only the last can have been cut
                raise


def _chat(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    choice: Json = {}
    pieces: dict[str, list[str]] = {"content": [], "refusal": [], "reasoning": [], "reasoning_content": []}
    calls: dict[int, Json] = {}
    done = False
    for event in events:
        done |= event is _DONE
        body |= _stated(event)
        for part in event.get("choices") or []:
            if part.get("index"):
                continue
            choice |= _stated(part)
            delta = part.get("delta") or {}
            for name, texts in pieces.items():
                texts.append(text_of(delta.get(name)))
            for piece in delta.get("tool_calls") or []:
                call = calls.setdefault(piece.get("index", len(calls)), {"name": "", "arguments": ""})
                for name in call:
                    call[name] += (piece.get("function") or {}).get(name) or ""
    message: Json = {name: _joined(texts) for name, texts in pieces.items()}
    message["tool_calls"] = [{"function": call} for call in calls.values()]
    return body | {"choices": [choice | {"message": message}]}, done or "finish_reason" in choice


def _responses(events: Iterable[Json]) -> tuple[Json, bool]:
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
        body |= _stated(event.get("response", {}))
    content = [{"type": "output_text", "text": _joined(texts)}]
    return body | {"output": [{"type": "message", "content": content}]}, False


def _messages(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    blocks: dict[int, tuple[Json, list[str]]] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                body |= event["message"]
            case "content_block_start":
                blocks[event["index"]] = event["content_block"], []
            case "content_block_delta":
                delta = event["delta"]
                blocks[event["index"]][1].append(delta.get("text") or delta.get("partial_json") or "")
            case "message_delta":
                # Counts are running totals, so without a final one the usage is unknown.
                final = {name: n for name, n in (event.get("usage") or {}).items() if n is not None}
                body |= event["delta"] | {"usage": final and (body.get("usage") or {}) | final}
            case "error":
                body["error"] = event["error"]
    for block, pieces in blocks.values():
        if block["type"] == "text":
            block["text"] += _joined(pieces)
        elif arguments := _joined(pieces):
            block["arguments"] = arguments
    return body | {"content": [block for block, _ in blocks.values()]}, bool(body.get("stop_reason"))


_FOLDS: dict[Api, Callable[[Iterable[Json]], tuple[Json, bool]]] = {
    "chat": _chat,
    "responses": _responses,
    "messages": _messages,
}


def _stated(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def _joined(pieces: list[str]) -> str:
    """The text, with a surrogate pair that was split between two events made one character again."""
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
