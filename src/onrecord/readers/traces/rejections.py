"""The spans or log records of a request that cannot be read."""

from dataclasses import dataclass, field

from onrecord.domain.errors import BadInput


@dataclass
class Rejections:
    """A reader that is given one leaves out what it cannot read, and notes it here."""

    count: int = 0
    first_reason: str = ""
    trace_ids: set[str] = field(default_factory=set)  # of those whose trace is known


def reject(rejections: Rejections | None, error: BadInput, trace_id: str | None) -> None:
    """Notes one span or log record, or raises its error where all or nothing is to be read."""
    if rejections is None:
        raise error
    rejections.count += 1
    rejections.first_reason = rejections.first_reason or str(error)
    rejections.trace_ids.update([trace_id] if trace_id else [])
