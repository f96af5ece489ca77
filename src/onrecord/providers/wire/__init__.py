"""The model APIs, one module each. `Wire` is what such a module provides."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, Protocol
from urllib.parse import urlsplit

from onrecord.domain.calls import Usage
from onrecord.domain.errors import BadInput
from onrecord.domain.values import decode
from onrecord.providers.wire import chat, embeddings, messages, responses
from onrecord.providers.wire.parts import STREAM_END, Json, Said, VendorWork

Api = Literal["chat", "responses", "messages", "embeddings"]
# All that reading a body of the wrong shape can raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, BadInput)

_FIRST_LINE = re.compile(r"\s*(data|event|id|retry|):")
_LINE_END = re.compile(r"\r\n?")  # not splitlines(), which also splits at characters that JSON text may hold


class Wire(Protocol):
    PATH: str  # how the API's address ends

    def read(self, body: Json) -> Said:
        """Reads a whole response."""

    def fold(self, events: Iterable[Json]) -> tuple[Json, bool]:
        """Gives the body that a stream would have been unstreamed, and whether the stream reached its end."""

    def usage(self, reported: object) -> Usage | None:
        """Reads a response's token counts."""

    def work_in(self, request: Json) -> VendorWork:
        """Says what a request has the vendor do besides answering."""


WIRES: dict[Api, Wire] = {"chat": chat, "responses": responses, "messages": messages, "embeddings": embeddings}


def api_of(url: str) -> Api | None:
    path = urlsplit(url).path.rstrip("/")
    return next((api for api, wire in WIRES.items() if path.endswith(wire.PATH)), None)


def is_stream(response: str) -> bool:
    return _FIRST_LINE.match(response) is not None


def body_of(api: Api, response: str) -> tuple[Json, bool]:
    """Gives a response's body, from JSON or from server-sent events, and whether it is whole."""
    response = response.removeprefix("\ufeff")
    return WIRES[api].fold(_events(response)) if is_stream(response) else (decode(response), True)


def work_in(target: str | None, request: str | bytes) -> VendorWork:
    """Says what a request to this address has the vendor do. One that cannot be read is taken to act."""
    try:
        return WIRES[api_of(target or "") or "chat"].work_in(decode(request))
    except MALFORMED:
        return VendorWork(["cannot be read, so it may make the vendor act"])


def _events(stream: str) -> Iterator[Json]:
    frames = _LINE_END.sub("\n", stream).split("\n\n")
    for number, frame in enumerate(frames, 1):
        data = "\n".join(line[5:] for line in frame.split("\n") if line.startswith("data:")).strip()
        try:
            if data:
                yield STREAM_END if data == "[DONE]" else decode(data)
        except ValueError:
            if number < len(frames):  # only the last can have been cut
                raise
