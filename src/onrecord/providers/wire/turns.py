"""Reads a prompt's messages into turns, which each API's module writes in its own form.

Messages are written as for Chat Completions. The content blocks of Messages and of Responses are understood too.
"""

import mimetypes
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from onrecord.domain.calls import Message
from onrecord.domain.conversations import calls_of
from onrecord.domain.errors import BadInput
from onrecord.domain.values import as_text, decode
from onrecord.providers.wire.parts import Json

_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")
_ADDRESS = re.compile(r"[a-z][a-z0-9]+://\S|data:[^,]{1,200};base64,.")
_KINDS: dict[Any, Literal["image", "file"]] = {"image": "image", "document": "file"}


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Media:
    kind: Literal["image", "audio", "file"]
    url: str  # a data: URL if the content is in the prompt
    name: str | None = None
    detail: str | None = None

    @property
    def data(self) -> str | None:
        """The content in base64, if it is in the prompt."""
        return self.url[found.end() :] if (found := _DATA_URL.match(self.url)) else None

    @property
    def media_type(self) -> str | None:
        found = _DATA_URL.match(self.url)
        return found[1].replace("/jpg", "/jpeg") if found else mimetypes.guess_type(urlsplit(self.url).path)[0]


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: Any  # JSON text or its value

    @property
    def fields(self) -> Json:
        """The arguments as an object, which is all that some APIs take."""
        try:
            value = decode(self.arguments or "{}") if isinstance(self.arguments, str) else self.arguments or {}
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            raise BadInput(f"The arguments of the prompt's call to {self.name!r} must be a JSON object.")
        return value


@dataclass(frozen=True)
class Result:
    call: Call
    parts: list["Part"]
    failed: bool = False


@dataclass(frozen=True)
class Part:
    meaning: Text | Media | Call | Result | None  # None for what only its own API knows
    written: Json = field(default_factory=dict)  # the content part, if it was written as one

    @property
    def type(self) -> str:
        return str(self.written.get("type", ""))


@dataclass
class Turn:
    role: str  # system, developer, user or assistant. A tool's result is a part of a user's turn
    parts: list[Part]
    written: Message

    @property
    def instructs(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def is_plain(self) -> bool:
        """Says whether the message is only text, which most APIs take as it is."""
        calls = calls_of(self.written)
        return self.written["role"] == self.role and isinstance(self.written.get("content"), str) and not calls


def turns_in(messages: Iterable[Message], *, rendered: bool = True) -> list[Turn]:
    """Raises BadInput for what no API could take. In a prompt that is not rendered, an address may be a template."""
    turns, reader = [], _Reader()
    for number, message in enumerate(messages, 1):
        try:
            turns.append(reader.turn(message))
        except (LookupError, TypeError, AttributeError) as error:
            lacking = f": it lacks {error}" if isinstance(error, KeyError) else ""
            raise BadInput(f"Message {number} of the prompt is not a chat message{lacking}.") from None
    if rendered:
        _check_addresses(part for turn in turns for part in turn.parts)
    return turns


def _check_addresses(parts: Iterable[Part]) -> None:
    """Raises BadInput for an image or a file that is given by a path, which no provider can read."""
    for meaning in (part.meaning for part in parts):
        if isinstance(meaning, Result):
            _check_addresses(meaning.parts)
        elif isinstance(meaning, Media) and not _ADDRESS.match(meaning.url):
            raise BadInput(
                f"The prompt has {meaning.url[:80]!r} as the address of an image or file. Give an https: or a data: "
                "URL, such as data:image/png;base64,…"
            )


def alternating(turns: Iterable[Turn]) -> Iterator[tuple[str, list[Part]]]:
    """Yields the conversation without its instructions, and joins neighbours of one role."""
    role, parts = "", list[Part]()
    for turn in turns:
        if not turn.instructs:
            if turn.role != role and parts:
                yield role, parts
                parts = []
            role, parts = turn.role, [*parts, *turn.parts]
    if parts:
        yield role, parts


def not_taken(api: str, part: Part, way_out: str = "Leave it out, or use a model that takes it.") -> BadInput:
    what = f"a part of type {part.type!r}" if part.type else "one of the prompt's parts"
    return BadInput(f"The prompt cannot be sent: {api} does not take {what} as it is written. {way_out}")


def _asked_in(call: Json) -> Json:
    """Gives what has a call's name and arguments. LangChain and Inspect write them beside its id."""
    asked = call.get("function") or call.get("custom") or call
    return call | {"name": asked} if isinstance(asked, str) else asked


class _Reader:
    """Reads messages in order, and pairs each tool's result with its call."""

    def __init__(self) -> None:
        self._calls: dict[str, Call] = {}
        self._unanswered: list[Call] = []

    def turn(self, message: Message) -> Turn:
        role, content = message["role"], message.get("content")
        if role in ("tool", "function"):
            call = self._answered(message.get("tool_call_id"), message.get("name"))
            return Turn("user", [Part(Result(call, self._parts(content)))], message)
        calls = [Part(self._call(one.get("id"), _asked_in(one))) for one in calls_of(message)]
        return Turn(role, [*self._parts(content or None if calls else content), *calls], message)

    def _parts(self, content: Any) -> list[Part]:
        if content is None:
            return []
        if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
            return [Part(self._meaning(part), part) for part in content]
        return [Part(Text(as_text(content)))]

    def _meaning(self, part: Json) -> Text | Media | Call | Result | None:
        match part:
            case {"type": "text" | "input_text" | "output_text"}:
                return Text(as_text(part["text"]))
            case {"type": "image_url", "image_url": {"url": str(url)} as image}:
                return Media("image", url, detail=image.get("detail"))
            case {"type": "image_url" | "input_image", "image_url": str(url)}:
                return Media("image", url, detail=part.get("detail"))
            case {"type": "input_audio", "input_audio": {"data": str(data), "format": str(form)}}:
                return Media("audio", f"data:audio/{form};base64,{data}")
            case {"type": "file", "file": {"file_data": str(url)} as file}:
                return Media("file", url, file.get("filename"))
            case {"type": "input_file", "file_data": str(url)} | {"type": "input_file", "file_url": str(url)}:
                return Media("file", url, part.get("filename"))
            case {"type": "image" | "document", "source": {"type": "base64"} as source}:
                url = f"data:{source['media_type']};base64,{source['data']}"
                return Media(_KINDS[part["type"]], url, part.get("title"))
            case {"type": "image" | "document", "source": {"type": "url", "url": str(url)}}:
                return Media(_KINDS[part["type"]], url, part.get("title"))
            case {"type": "tool_use"}:
                return self._call(part.get("id"), part)
            case {"type": "tool_result"}:
                call = self._answered(part.get("tool_use_id"), None)
                return Result(call, self._parts(part.get("content")), bool(part.get("is_error")))
        return None

    def _call(self, given_id: str | None, asked: Json) -> Call:
        arguments = asked.get("arguments", asked.get("input", asked.get("args")))
        call = Call(given_id or f"call_{len(self._calls) + 1}", asked["name"], arguments)
        self._calls[call.id] = call
        self._unanswered.append(call)
        return call

    def _answered(self, call_id: str | None, name: str | None) -> Call:
        """Finds the call that a result is of: by its id, or else the first that still waits."""
        waiting = (call for call in self._unanswered if name in (None, call.name))
        call = self._calls.get(call_id) if call_id else next(waiting, None)
        if call is None and call_id:  # the call may be in a conversation that the vendor keeps
            return Call(call_id, name or "", None)
        if call is None:
            raise BadInput("The prompt has a tool's result that no call comes before. Add the assistant's tool call.")
        self._unanswered = [other for other in self._unanswered if other is not call]
        return call
