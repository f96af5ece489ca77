"""Reads streamed responses: server-sent events, and the binary event stream of AWS.

An AWS stream is stored as text in the form of server-sent events, with each message's headers as comment lines.
People can read that, secrets can be taken out of it, and `as_aws_stream` gives the bytes again.
"""

import base64
import re
import struct
from collections.abc import Iterator
from zlib import crc32

from onrecord.domain.values import decode
from onrecord.providers.wire.parts import STREAM_END, Json

AWS_STREAM = "application/vnd.amazon.eventstream"

_FIRST_LINE = re.compile(r"\s*(data|event|id|retry|):")
_LINE_END = re.compile(r"\r\n?")  # not splitlines(), which also splits at characters that JSON text may hold
_AWS_HEADER = re.compile(r"^(:[a-z-]+): (.*)$", re.MULTILINE)
_PRELUDE = struct.Struct(">III")  # the message's length, its headers' length, and a checksum of the two
_TEXT = 7  # the type of a header's value
_BYTES = 6
_FIXED_LENGTHS = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def is_stream(response: str) -> bool:
    return _FIRST_LINE.match(response) is not None


def is_from_aws(stream: str) -> bool:
    """Says whether a stored response came as a binary event stream."""
    return stream.startswith(":") and ":message-type: " in stream[:1000]


def events_in(stream: str) -> Iterator[Json]:
    frames, from_aws = _frames(stream), is_from_aws(stream)
    for number, frame in enumerate(frames, 1):
        data = _data_in(frame).strip()
        try:
            if from_aws and frame:
                yield _aws_event(dict(_AWS_HEADER.findall(frame)), decode(data or "{}"))
            elif data:
                yield STREAM_END if data == "[DONE]" else decode(data)
        except ValueError:
            if number < len(frames):  # only the last can have been cut
                raise


def as_stored(body: bytes) -> str:
    """Gives a response's body as text. An AWS stream is kept up to the first message that is cut or damaged."""
    frames, start = [], 0
    while message := _aws_message(body, start):
        headers, payload, start = message
        lines = [f"{name}: {value}" for name, value in headers.items()]
        lines += (f"data: {line}" for line in payload.decode(errors="surrogateescape").split("\n"))
        frames.append("\n".join(lines) + "\n\n")
    return "".join(frames) or body.decode(errors="surrogateescape")


def as_aws_stream(stream: str) -> bytes:
    messages = []
    for frame in filter(None, _frames(stream)):
        headers = b"".join(_aws_header(name.encode(), value.encode()) for name, value in _AWS_HEADER.findall(frame))
        payload = _data_in(frame).encode(errors="surrogateescape")
        lengths = struct.pack(">II", _PRELUDE.size + len(headers) + len(payload) + 4, len(headers))
        messages.append(_with_checksum(_with_checksum(lengths) + headers + payload))
    return b"".join(messages)


def _frames(stream: str) -> list[str]:
    return _LINE_END.sub("\n", stream).split("\n\n")


def _data_in(frame: str) -> str:
    return "\n".join(line[5:].removeprefix(" ") for line in frame.split("\n") if line.startswith("data:"))


def _aws_event(headers: dict[str, str], payload: Json) -> Json:
    """Gives an event as boto3 does, except that a model's own event is unwrapped, and a failure is an `error`."""
    if headers[":message-type"] != "event":
        kind = headers.get(":exception-type") or headers.get(":error-code")
        message = payload.get("message") or payload.get("Message") or headers.get(":error-message")
        return {"type": "error", "error": {"type": kind, "message": message}}
    if headers[":event-type"] == "chunk":
        return dict(decode(base64.b64decode(payload["bytes"])))
    return {headers[":event-type"]: payload}


def _aws_message(body: bytes, start: int) -> tuple[dict[str, str], bytes, int] | None:
    """Gives the headers, payload and end of the message that starts here, if a sound one does."""
    if len(prelude := body[start : start + _PRELUDE.size]) < _PRELUDE.size or _with_checksum(prelude[:8]) != prelude:
        return None
    length, headers_length, _ = _PRELUDE.unpack(prelude)
    message, payload_start = body[start : start + length], _PRELUDE.size + headers_length
    if len(message) != length or length < payload_start + 4 or _with_checksum(message[:-4]) != message:
        return None
    try:
        headers = dict(_aws_headers(message[_PRELUDE.size : payload_start]))
    except (LookupError, ValueError):
        return None
    return headers, message[payload_start:-4], start + length


def _aws_headers(data: bytes) -> Iterator[tuple[str, str]]:
    """Yields the protocol's own headers, which are text and begin with a colon. No client reads any other."""
    at = 0
    while at < len(data):
        name_end = at + 1 + data[at]
        name, kind, at = data[at + 1 : name_end].decode(), data[name_end], name_end + 1
        if kind in (_TEXT, _BYTES):
            length, at = int.from_bytes(data[at : at + 2]), at + 2
        else:
            length = _FIXED_LENGTHS[kind]
        if kind == _TEXT and _AWS_HEADER.fullmatch(f"{name}: "):
            yield name, " ".join(data[at : at + length].decode().splitlines())
        at += length


def _aws_header(name: bytes, value: bytes) -> bytes:
    return bytes([len(name)]) + name + struct.pack(">BH", _TEXT, len(value)) + value


def _with_checksum(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(4)
