"""Checked access to the fields of an OTLP message in its JSON form."""

import base64
import math
import re
from contextlib import suppress
from functools import cache
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_NESTING, MAX_VALUE_BYTES, MIB
from onrecord.readers.traces.scrubbing import without_secrets
from onrecord.readers.traces.spans import Attributes

_INTEGER = re.compile(r"-?[0-9]{1,100}")


class Fields:
    """One message. An absent field has protobuf's default, and a field of the wrong type is refused."""

    def __init__(self, message: Any, place: str) -> None:
        if not isinstance(message, dict):
            raise BadInput(f"{place or 'An OTLP message'} must be a JSON object.")
        self._message, self._place = message, place

    def get(self, name: str) -> Any:
        value = self._message.get(name)
        return self._message.get(_snake_case(name)) if value is None else value

    def child(self, name: str) -> "Fields":
        value = self.get(name)
        return Fields({} if value is None else value, self._at(name))

    def children(self, name: str) -> list["Fields"]:
        return [Fields(*item) for item in self.items(name)]

    def items(self, name: str) -> list[tuple[Any, str]]:
        """Gives an array's items unchecked, each with its place."""
        items = self._typed(name, list, "an array") or []
        return [(item, f"{self._at(name)}[{index}]") for index, item in enumerate(items)]

    def text(self, name: str, label: str = "") -> str:
        """Reads a text field. `label` is what the sender calls the value, which may show it to be a secret."""
        text = self._typed(name, str, "text") or ""
        if is_too_long(text):
            raise self.wrong(name, f"{MAX_VALUE_BYTES // MIB} MiB at most, which is the limit")
        return without_secrets(text, label)

    def integer(self, name: str) -> int:
        value = self.get(name)
        if value is None or type(value) is int:
            return value or 0
        if (isinstance(value, str) and _INTEGER.fullmatch(value)) or (isinstance(value, float) and value.is_integer()):
            return int(value)
        raise self.wrong(name, "an integer")

    def count(self, name: str) -> int:
        if not 0 <= (value := self.integer(name)) < 2**64:
            raise self.wrong(name, "an unsigned 64-bit integer")
        return value

    def optional_id(self, name: str, size: int) -> str | None:
        """Reads an id, which OTLP writes in hex and protobuf's own JSON in base64. All zeros means none."""
        text = self._typed(name, str, "text") or ""
        with suppress(ValueError):
            is_hex = len(text) in (2 * size, 16)  # older systems have trace ids of 8 bytes
            data = bytes.fromhex(text.zfill(2 * size)) if is_hex else _from_base64(text)
            if len(data) == size or not text:
                return data.hex() if any(data) else None
        raise self.wrong(name, f"{size} bytes in hex or base64")

    def id(self, name: str, size: int) -> str:
        if found := self.optional_id(name, size):
            return found
        raise self.wrong(name, "present and not all zeros")

    def attributes(self, name: str = "attributes", depth: int = 0) -> Attributes:
        found = {}
        for index, item in enumerate(self._typed(name, list, "an array") or ()):
            key, value = (item.get("key"), item.get("value")) if type(item) is dict else (None, None)
            text = value.get("stringValue") if type(value) is dict else None
            if type(key) is str and type(text) is str and not is_too_long(key) and not is_too_long(text):
                key = without_secrets(key)  # most are plain text, and need no place for an error
                found[key] = without_secrets(text, key)
            else:
                pair = Fields(item, f"{self._at(name)}[{index}]")
                key = pair.text("key")
                found[key] = pair.child("value").value(key, depth)
        return found

    def value(self, label: str = "", depth: int = 0) -> Any:
        """Reads an AnyValue. What JSON has no value for keeps OTLP's wrapping, as in {"doubleValue": "NaN"}."""
        if self.get("stringValue") is not None:
            return self.text("stringValue", label)
        if self.get("intValue") is not None:
            return self.integer("intValue")
        if self.get("doubleValue") is not None:
            return self._double()
        if self.get("bytesValue") is not None:
            return self._bytes()
        if self.get("arrayValue") is None and self.get("kvlistValue") is None:
            return self._typed("boolValue", bool, "true or false")
        if depth >= MAX_NESTING:
            raise BadInput(f"An attribute is nested more than {MAX_NESTING} deep, which is the limit.")
        if self.get("arrayValue") is None:
            return self.child("kvlistValue").attributes("values", depth + 1)
        return [item.value(label, depth + 1) for item in self.child("arrayValue").children("values")]

    def wrong(self, name: str, wanted: str) -> BadInput:
        return BadInput(f"{self._at(name)} must be {wanted}.")

    def _double(self) -> Any:
        try:
            number = float(self.get("doubleValue"))
        except (TypeError, ValueError, OverflowError):
            raise self.wrong("doubleValue", "a number") from None
        return double_value(number)

    def _bytes(self) -> dict[str, str]:
        try:
            data = _from_base64(self._typed("bytesValue", str, "base64"))
        except ValueError:
            raise self.wrong("bytesValue", "base64") from None
        if len(data) > MAX_VALUE_BYTES:
            raise self.wrong("bytesValue", f"{MAX_VALUE_BYTES // MIB} MiB at most, which is the limit")
        return bytes_value(data)

    def _typed(self, name: str, kind: type, wanted: str) -> Any:
        value = self.get(name)
        if value is not None and not isinstance(value, kind):
            raise self.wrong(name, wanted)
        return value

    def _at(self, name: str) -> str:
        return f"{self._place}.{name}" if self._place else name


def is_too_long(text: str) -> bool:
    return len(text) > MAX_VALUE_BYTES // 4 and len(text.encode(errors="surrogatepass")) > MAX_VALUE_BYTES


def double_value(number: float) -> Any:
    if math.isfinite(number):
        return number
    return {"doubleValue": "NaN" if math.isnan(number) else "-" * (number < 0) + "Infinity"}


def bytes_value(data: bytes) -> dict[str, str]:
    return {"bytesValue": base64.b64encode(data).decode()}


def _from_base64(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)
