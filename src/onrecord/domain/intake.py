"""What an operator lets a tenant call, spans that came after their trace was sealed, and senders' clocks."""

from datetime import UTC, datetime, timedelta

from onrecord.domain.calls import Model
from onrecord.domain.record import Record

EARLIEST = datetime(2010, 1, 1, tzinfo=UTC)  # an unset clock, or a time in the wrong unit, falls before this
_MOST_AHEAD = timedelta(days=1)  # more than any time zone


def can_be_right(moment: datetime, arrived: datetime) -> bool:
    """Says whether something that arrived then can have happened at the moment that its sender gives."""
    return EARLIEST <= moment <= arrived + _MOST_AHEAD


class ModelConnection(Record):
    """Lets a tenant's remote work call a model. Only the operator makes one, and the newest of a name stands."""

    prefix = "conn"

    name: str
    asset_id: str
    model: Model


class Amendment(Record):
    """Adds late spans to a sealed trace. Its content is the `spans`, and a `summary` that names their subjects."""

    prefix = "amd"

    execution_id: str
    span_count: int
    log_count: int
