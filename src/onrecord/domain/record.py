"""What every record has, and the ledger entry that commits to it."""

import json
from typing import ClassVar

from onrecord.domain.errors import BadInput
from onrecord.domain.frozen import Frozen
from onrecord.domain.ways_out import WayOut

MAX_NAME_LENGTH = 200


class Record(Frozen):
    prefix: ClassVar[str]
    # It holds no text as a user typed it, so pydantic's faster JSON, which refuses half a surrogate pair, will do.
    all_printable: ClassVar[bool] = False

    id: str
    tenant: str
    created_by: str
    created_at: str
    revision: int = 0  # how often it was written; 0 until it is stored
    content_count: int = 0
    content_digest: str = ""  # the hash chain over its content's commitments, in hex

    @property
    def sealed(self) -> bool:
        """Says whether the store refuses to change the record. Only work in progress is not sealed."""
        return True

    def to_bytes(self) -> bytes:
        if self.all_printable:
            return self.__pydantic_serializer__.to_json(self)
        return json.dumps(self.model_dump(), separators=(",", ":"), allow_nan=False).encode()


_sorted_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True)


class Event(Frozen):
    """A leaf of the tenant's log."""

    tenant: str
    sequence: int
    type: str
    at: str
    actor: str
    record_id: str
    record_digest: str  # of the record's stored bytes after this change

    def to_bytes(self) -> bytes:
        """Writes RFC 8785 JSON. For text and small integers under ASCII keys, that is compact JSON with sorted keys."""
        return _sorted_json.encode(vars(self)).encode()


def check_name(name: str, what: str) -> str:
    if not name.strip() or name != name.strip() or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise BadInput(
            f"{name[:60]!r} cannot be the name of {what}. Use 1 to {MAX_NAME_LENGTH} printable characters "
            "with no space at either end."
        )
    return name


def required_reason(reason: str | None, what: str) -> str:
    if not reason or not reason.strip():
        raise BadInput(f"{what} needs a reason, which stays on the record.", WayOut("give_reason"))
    return reason
