"""What an operator lets a tenant call, and spans that came after their trace was sealed."""

from onrecord.domain.calls import Model
from onrecord.domain.record import Record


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
