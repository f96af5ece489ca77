"""What a person typed, whether it came in a form or in the address."""

import base64
import binascii
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import FormData, QueryParams, UploadFile

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MIB
from onrecord.server.bodies import MAX_BODY_BYTES

MAX_CARRIED_BYTES = 32 * MIB  # in base64 it must still fit in a request


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes

    @property
    def carried(self) -> str:
        """Encodes the bytes for the next form to carry, since a browser cannot refill a file field."""
        return base64.b64encode(self.data).decode() if len(self.data) <= MAX_CARRIED_BYTES else ""


class Fields:
    def __init__(self, given: FormData | QueryParams) -> None:
        self._given = given

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def all(self, name: str) -> list[str]:
        """Returns a field's values, without the CRLF that a browser sends for each line break."""
        return [value.replace("\r\n", "\n") for value in self._given.getlist(name) if isinstance(value, str)]

    def __getitem__(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def optional(self, name: str) -> str | None:
        return self[name].strip() or None

    def filled(self, *names: str) -> dict[str, str]:
        return {name: value for name in names if (value := self.optional(name))}

    def whole(self, name: str, label: str) -> int | None:
        text = self.optional(name)
        if text and not (text.isascii() and text.isdigit() and len(text) < 10):
            raise BadInput(f"{label} must be a whole number, such as 3.")
        return int(text) if text else None

    def number(self, name: str, label: str) -> float | None:
        try:
            return float(self[name]) if self.optional(name) else None
        except ValueError:
            raise BadInput(f"{label} must be a number, such as 0.5.") from None

    def upload(self, name: str) -> Upload | None:
        """Returns the file that was just chosen, else the one that the form carried."""
        chosen = self._given.get(name)
        if isinstance(chosen, UploadFile) and chosen.filename:
            chosen.file.seek(0)
            return Upload(chosen.filename, chosen.file.read())
        try:
            data = base64.b64decode(self[f"{name}_data"].encode(), validate=True)
        except binascii.Error:
            return None
        return Upload(self[f"{name}_name"], data) if data else None


async def read_fields(request: Request) -> Fields:
    """Runs before the CSRF check, which would otherwise parse the form with a limit of 1 MiB a field."""
    posted = request.method == "POST"
    fields = Fields(await request.form(max_files=4, max_part_size=MAX_BODY_BYTES) if posted else request.query_params)
    request.state.fields = fields
    return fields


Typed = Annotated[Fields, Depends(read_fields)]
