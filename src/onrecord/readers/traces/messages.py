"""Messages in any convention's spelling become messages in the shape of Chat Completions."""

import re
from dataclasses import dataclass, field
from typing import Any

from onrecord.domain.calls import Message
from onrecord.domain.values import as_text
from onrecord.providers.wire.parts import Said
from onrecord.readers.traces import gaps
from onrecord.readers.traces.attributes import first, first_text, mapping, parsed
from onrecord.readers.traces.spans import SECRET_REMOVED

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}
_MASKS = ("__REDACTED__", "<elided>", SECRET_REMOVED)
_CUT_MARK = re.compile(r"[\[(<][^\[(<\n]{0,30}truncated[^\n]{0,30}[\])>]\.*\Z", re.IGNORECASE)


@dataclass
class Messages:
    """One side of a model call, and what the trace lacks of it."""

    items: list[Message] = field(default_factory=list)
    lacking: set[str] = field(default_factory=set)
    finish_reason: str | None = None

    def add_all(self, traced: Any, role: str | None = None) -> None:
        """Adds the traced messages. `role` is that of a message that names none."""
        if not isinstance(messages := parsed(traced), list):
            self.lacking.add(gaps.CUT_SHORT)
            return
        for message in messages:
            self.add(message, role)

    def replace_with(self, said: Said) -> None:
        """Takes the answer from the client's own response."""
        calls = [{"function": call | {"arguments": as_text(call["arguments"])}} for call in said.calls]
        message = {"role": "assistant", "content": said.text or None} | ({"tool_calls": calls} if calls else {})
        self.items, self.finish_reason = [message] if said.text or calls else [], said.reason
        self.lacking = {gaps.MASKED} if is_masked(said.text or "") else set()

    def add(self, traced: Any, role: str | None = None) -> None:
        if not isinstance(traced, dict):
            self.lacking.add(gaps.CUT_SHORT)
            return
        fields = traced | mapping(traced.get("message"))
        if "call_id" in fields:  # an item of the Responses API, which is a part without a message around it
            fields = {"role": "assistant", "parts": [fields]}
        self.finish_reason = self.finish_reason or first_text(fields, "finish_reason")
        role = (first_text(fields, "role") or role or "").lower()
        content, calls, results = self._split(first(fields, "parts", "contents", "content"))
        listed = parsed(first(fields, "tool_calls") or [])
        calls = [self._call(call) for call in (listed if isinstance(listed, list) else [None])] or calls
        if fields.get("function_call_name") or fields.get("function_call"):
            self.lacking.add(gaps.NOT_TEXT)
        self.items += [result for result in results if result not in self.items[-len(results) :]]  # some say it twice
        if content is None and not calls:
            self.lacking.update([] if results else [gaps.CONTENT_ABSENT])
            return
        if not role:
            self.lacking.add(gaps.CUT_SHORT)
        message: Message = {"role": _ROLES.get(role, role)}
        message |= {"content": content} if content is not None else {}
        message |= {"tool_calls": calls} if calls else {}
        if role == "tool":
            message["tool_call_id"] = self._id(fields, "tool_call_id", "id")
        elif name := first_text(fields, "name"):
            message["name"] = name
        self.items.append(message)

    def _split(self, traced: Any) -> tuple[Any, list[Any], list[Message]]:
        """Returns a message's own content, its tool calls, and the tool results that it carries."""
        if traced is None or isinstance(traced, str):
            return traced and self._checked(traced), [], []
        content, calls, results = [], [], []
        for part in traced if isinstance(traced, list) else [traced]:
            part = mapping(part) | mapping(mapping(part).get("message_content"))
            # Bedrock's parts have no type, and are known by their one key.
            kind, text = first_text(part, "type") or next(iter(part), None), first(part, "text", "content")
            if kind in ("text", "input_text", "output_text") and isinstance(text, str):
                content.append({"type": "text", "text": self._checked(text)})
            elif kind == "image_url" and (url := first_text(mapping(part.get("image_url")), "url")):
                self._checked(url)
                content.append({"type": kind, kind: part[kind]})
            elif kind in ("tool_call", "tool_use", "toolUse", "function_call"):
                calls.append(self._call(part | mapping(part.get("toolUse"))))
            elif kind in ("tool_call_response", "tool_result", "toolResult", "function_call_output"):
                results.append(self._result(part | mapping(part.get("toolResult"))))
            else:
                self.lacking.add(gaps.CUT_SHORT if kind in (None, "text") else gaps.NOT_TEXT)
        is_one_text = len(content) == 1 and content[0]["type"] == "text"
        return content[0]["text"] if is_one_text else content or None, calls, results

    def _call(self, traced: Any) -> dict[str, Any]:
        call = mapping(traced) | mapping(mapping(traced).get("tool_call"))
        call |= mapping(call.get("function"))
        arguments = first(call, "arguments", "input")
        if not isinstance(parsed(arguments), dict):
            self.lacking.add(gaps.CONTENT_ABSENT if arguments is None else gaps.CUT_SHORT)
        function = {"name": self._required(call, "name"), "arguments": self._checked(as_text(arguments))}
        return {"id": self._id(call, "call_id", "id", "toolUseId"), "type": "function", "function": function}

    def _result(self, part: dict[str, Any]) -> Message:
        result = first(part, "response", "result", "content", "output")
        if result is None:
            self.lacking.add(gaps.CONTENT_ABSENT)
        text = self._split(result)[0] if _are_parts(result) else self._checked(as_text(result))
        call_id = self._id(part, "call_id", "id", "tool_use_id", "toolUseId")
        return {"role": "tool", "content": text or "", "tool_call_id": call_id}

    def _id(self, fields: dict[str, Any], *names: str) -> str:
        if (text := first_text(fields, *names)) is None:
            self.lacking.add(gaps.CALL_ID)
        return text or ""

    def _required(self, fields: dict[str, Any], *names: str) -> str:
        if (text := first_text(fields, *names)) is None:
            self.lacking.add(gaps.CUT_SHORT)
        return text or ""

    def _checked(self, text: str) -> str:
        if is_masked(text):
            self.lacking.add(gaps.MASKED)
        if _CUT_MARK.search(text[-80:]):
            self.lacking.add(gaps.CUT_SHORT)
        return text


def _are_parts(result: Any) -> bool:
    """Tells a tool's result that is a list of content parts from one that is a list of the tool's own values."""

    def is_part(item: Any) -> bool:
        return isinstance(item, dict) and (item.get("type") in ("text", "image", "document") or list(item) == ["text"])

    return isinstance(result, list) and bool(result) and all(map(is_part, result))


def is_masked(text: str) -> bool:
    return any(mask in text for mask in _MASKS)


def text_of(message: Message) -> str | None:
    content = message.get("content")
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content
