"""Declares the amendment: spans that came after their trace was sealed."""

from onrecord.domain.content import Content
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.intake import Amendment
from onrecord.executions.views import amendment_view
from onrecord.store.kinds import Kind, Link


def _lookups(_: Amendment, piece: Content) -> list[tuple[str, str]]:
    return [("subject", one) for one in piece.value["subjects"]] if piece.slot == "summary" else []


AMENDMENT = Kind(
    Amendment,
    "amendment",
    "amendments",
    amendment_view,
    links=[Link("execution_id", "part_of", WorkflowExecution)],
    content={"summary": "personal", "spans": "personal"},
    lookups=_lookups,
)
