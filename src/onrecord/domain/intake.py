"""What an operator lets a tenant call, and spans that came after their trace was sealed."""

from onrecord.domain.calls import Model
from onrecord.domain.record import Record


class ModelConnection(Record):
    """The newest of a name stands. Only the operator makes one."""

    prefix = "conn"

    name: str
    asset_id: str
    model: Model


class Amendment(Record):
    """Its content is a `summary`, which names the subjects, and the late `spans`."""

    prefix = "amd"

    execution_id: str
    span_count: int
    log_count: int
