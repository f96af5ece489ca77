"""Chat messages as datasets and requests hold them: telling them from other values, and writing them for people."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.values import as_text, decode, digest, encode

Message = dict[str, Any]

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "function")},
    "human": "user",
    "ai": "assistant",
    "gpt": "assistant",
    "model": "assistant",  # LangChain, ShareGPT, Gemini
}
# An export adds ids and metadata, which an API would refuse.
_FIELDS = ("name", "tool_calls", "tool_call_id", "function_call", "reasoning_content")
_TEXT_PARTS = ("text", "input_text", "output_text")
_MEDIA_PARTS = ("image_url", "input_image", "image", "input_audio", "file", "input_file", "document")
_STARTS_AS_A_LIST = re.compile(r"""\s*(?:\[\s*\{\s*|\{\s*(?=.messages["']))(["'])""")
_PICTURE = re.compile(r"data:image/(?:png|jpe?g|gif|webp);base64,[A-Za-z0-9+/]+={0,2}")
_BASE64 = re.compile(r"(data:[\w/+.-]{1,100};base64,)?([A-Za-z0-9+/_-]{200,}={0,2})")


def conversation_in(value: Any) -> list[Message] | None:
    """Gives a list of chat messages in the form of Chat Completions, and None for any other value."""
    if isinstance(value, dict) and value.keys() == {"messages"}:
        value = value["messages"]
    if not (isinstance(value, list) and value and all(isinstance(item, dict) for item in value)):
        return None
    with suppress(LookupError, TypeError, AttributeError, BadInput):
        return [_message(item) for item in value]
    return None


def content_parts_in(value: Any) -> list[dict[str, Any]] | None:
    """Gives the content parts of one message if there is an image or a file among them, and None for other values."""
    if not (isinstance(value, list) and all(isinstance(part, dict) for part in value)):
        return None
    is_media = [part.get("type") in _MEDIA_PARTS and _has_content(part) for part in value]
    is_text = [part.get("type") in _TEXT_PARTS and "text" in part for part in value]
    return [_part(part) for part in value] if any(is_media) and all(map(max, is_media, is_text)) else None


def _has_content(part: dict[str, Any]) -> bool:
    return any(part.get(key) for key in (part["type"], "image_url", "file_data")) or isinstance(
        part.get("source"), dict
    )


def from_cell(value: Any) -> Any:
    """Reads a CSV cell that is a conversation or content parts, written as JSON or as pandas saves a list."""
    if isinstance(value, str) and (start := _STARTS_AS_A_LIST.match(value)):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError, BadInput):
            read = decode(value if start[1] == '"' else encode(ast.literal_eval(value.strip())))
            if conversation_in(read) or content_parts_in(read):
                encode(read)  # which refuses NaN, and nesting past the limit
                return read
    return value


def question_in(value: Any) -> Any:
    """Gives the text of a conversation's last user turn, and any other value as it is."""
    read = from_cell(value)
    if parts := content_parts_in(read):
        return _words(parts)
    if (conversation := conversation_in(read)) is None:
        return value
    asked = (_words(message["content"]) for message in reversed(conversation) if message["role"] == "user")
    return next(filter(None, asked), None)  # a turn that only holds a tool's result asks nothing


def words_in(message: Message) -> str:
    """Gives a message's text alone."""
    return _words(message.get("content"))


def _words(content: Any) -> str:
    if not isinstance(content, list):
        return as_text(content)
    parts = (part for part in content if isinstance(part, dict) and part.get("type") in _TEXT_PARTS)
    return "\n".join(as_text(part.get("text")) for part in parts)


def asked_in(request: Any) -> list[Message] | None:
    """Gives the instructions and turns of a request to any model API, or None if it has no such thing."""
    if not isinstance(request, dict):
        return None
    turns = request.get("messages") or request.get("contents") or request.get("input")
    if isinstance(turns, str):
        turns = [{"role": "user", "content": turns}]
    if not isinstance(turns, list) or not turns:
        return None
    given = (request.get(key) for key in ("system", "instructions", "systemInstruction", "system_instruction"))
    system = [(one if isinstance(one, dict) else {"content": one}) | {"role": "system"} for one in given if one]
    # The other items of Responses, such as reasoning, are shown as the assistant's.
    is_item = [isinstance(one, dict) and "type" in one and not {"role", "call_id"} & one.keys() for one in turns]
    turns = [{"role": "assistant", "content": [one]} if item else one for one, item in zip(turns, is_item, strict=True)]
    return conversation_in([*system, *turns])


def _message(item: dict[str, Any]) -> Message:
    """Raises a LookupError for what is no message."""
    match item:
        case {"type": "function_call", "call_id": call_id}:
            call = {"name": item["name"], "arguments": item["arguments"]}
            calls = [{"id": call_id, "type": "function", "function": call}]
            return {"role": "assistant", "content": None, "tool_calls": calls}
        case {"type": "function_call_output", "call_id": call_id}:
            return {"role": "tool", "tool_call_id": call_id, "content": item["output"]}
        case {"type": str(role), "data": {"content": _} as fields}:  # LangChain's
            return _message(fields | {"role": role})
        case {"from": str(role), "value": str(text)}:
            return {"role": _ROLES[role], "content": text}
        case {"parts": list(parts)} if "content" not in item:
            return {"role": _ROLES[item.get("role") or "user"], "content": [_part(part) for part in parts]}
    fields = {name: item[name] for name in _FIELDS if item.get(name)}
    if not all(isinstance(call, dict) for call in calls_of(fields)):
        raise TypeError("a tool call is not an object")
    content = item.get("content") if "tool_calls" in fields or "function_call" in fields else item["content"]
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        content = [_part(part) for part in content]
    elif content is not None:
        content = as_text(content)
    return {"role": _ROLES[(item.get("role") or item["type"]).lower()], "content": content} | fields


def calls_of(message: Message) -> list[Any]:
    """Gives the tool calls that a message has beside its content."""
    return [*(message.get("tool_calls") or []), *filter(None, [message.get("function_call")])]


def _part(written: dict[str, Any]) -> dict[str, Any]:
    """Gives a part with a `type`, which those of Gemini and Bedrock lack, and without the nulls of a table's row."""
    part = {name: value for name, value in written.items() if value is not None}
    match part:
        case {"type": "image", "image": str(url)} | {"type": "image", "url": str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": _}:
            return part
        case {"text": text}:
            return {"type": "thinking", "thinking": text} if part.get("thought") else {"type": "text", "text": text}
        case {"inlineData": {"data": data} as blob} | {"inline_data": {"data": data} as blob}:
            return _inline(blob.get("mimeType") or blob.get("mime_type") or "", data)
        case {"image": {"format": form, "source": {"bytes": data}}}:
            return _inline(f"image/{form}", data)
        case {"functionCall": {"name": name} as call}:
            return {"type": "tool_use", "id": call.get("id"), "name": name, "input": call.get("args") or {}}
        case {"toolUse": {"name": name} as call}:
            return {"type": "tool_use", "id": call.get("toolUseId"), "name": name, "input": call.get("input")}
        case {"functionResponse": {"response": response} as result}:
            return {"type": "tool_result", "tool_use_id": result.get("id"), "content": as_text(response)}
        case {"toolResult": {"content": list(content)} as result}:
            return {"type": "tool_result", "tool_use_id": result.get("toolUseId"), "content": [*map(_part, content)]}
        case {"json": value}:
            return {"type": "text", "text": as_text(value)}
    return {"type": next(iter(part), "")} | part


def _inline(media_type: str, data: str) -> dict[str, Any]:
    source = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "image" if media_type.startswith("image/") else "document", "source": source}


def shown(value: Any) -> Any:
    """Gives a conversation as a transcript, and any other value without the content of its images."""
    conversation = conversation_in(from_cell(value))
    return transcript(conversation) if conversation else without_base64(value)


def transcript(messages: Iterable[Message], between: str = "\n\n") -> str:
    """Writes messages for people, each under its role. A lone message of the user's needs none."""
    messages = list(messages)
    if [message["role"] for message in messages] == ["user"]:
        return readable(messages[0])
    return between.join(f"[{message['role']}]\n{readable(message)}" for message in messages)


def readable(message: Message) -> str:
    """Writes one message for people: its text, and a line for each image, tool call and result."""
    calls = [_call_line(one["function"] if isinstance(one.get("function"), dict) else one) for one in calls_of(message)]
    return "\n".join([*_lines(message.get("content")), *calls])


def _lines(content: Any) -> list[str]:
    if not isinstance(content, list):
        return [as_text(content)] if content else []
    return [_line(part) if isinstance(part, dict) else as_text(part) for part in content]


def _line(part: dict[str, Any]) -> str:
    kind, others = part.get("type"), {name: value for name, value in part.items() if name != "type"}
    match part:
        case {"text": str(text)} if kind in _TEXT_PARTS:
            return f"{text}\n[with {as_text(part['cache_control'])}]" if part.get("cache_control") else text
        case {"type": "tool_use"}:
            return _call_line(part)
        case {"type": "tool_result"}:
            return "[tool result] " + "\n".join(_lines(part.get("content")))
        case {"image_url": {"url": str(url)} as image} | ({"image_url": str(url)} as image):
            return f"[image] {without_base64(url)}" + (f", detail {image['detail']}" if image.get("detail") else "")
        case {"source": {"media_type": str(media_type), "data": str(data)}}:
            return f"[{kind}] {without_base64(f'data:{media_type};base64,{data}')}"
    return f"[{kind}] {as_text(without_base64(others))}"


def _call_line(call: dict[str, Any]) -> str:
    arguments = next((call[key] for key in ("arguments", "input", "args") if key in call), None)
    return f"[calls {call.get('name') or call.get('function')}] {as_text(arguments)}"


def pictures_in(message: Message) -> list[str]:
    """Gives the data: URL of each image that a message holds itself, in a format that can run no script."""
    urls = []
    for part in message["content"] if isinstance(message.get("content"), list) else []:
        match part:
            case {"image_url": {"url": str(url)}} | {"image_url": str(url)}:
                urls.append(url)
            case {"source": {"media_type": str(media_type), "data": str(data)}}:
                urls.append(f"data:{media_type};base64,{data}")
    return [url for url in urls if _PICTURE.fullmatch(url)]


def without_base64(value: Any) -> Any:
    """Puts the size and digest of each image or file in the place of its content, for showing."""
    if isinstance(value, dict):
        return {name: without_base64(item) for name, item in value.items()}
    if isinstance(value, list):
        return [without_base64(item) for item in value]
    if isinstance(value, str) and (found := _BASE64.fullmatch(value)) and (found[1] or len(set(value[:999])) > 40):
        size = len(found[2].rstrip("=")) * 3 // 4
        return f"{found[1] or ''}…({size:,} bytes, {digest(found[2].encode())[7:15]})"
    return value
