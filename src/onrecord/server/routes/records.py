"""Lists each kind of record and shows one by its id, as the kind's declaration says."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import Field, create_model

from onrecord.domain.assets import AssetKind
from onrecord.domain.record import Event
from onrecord.evidence.registry import KINDS, Kind
from onrecord.server import outputs
from onrecord.server.auth import Requester, Viewer, having_a_role
from onrecord.server.inputs import ExecutionFilters, Id, Paging, Period, of_kind
from onrecord.server.responses import Json, api_router
from onrecord.work.kinds import JOB
from onrecord.work.views import ReplayStageView

router = api_router("Reading")

_ABOUT = {"record_id": (str | None, Field(None, description="Only those about this record, by its whole id."))}
# The columns that a list can be narrowed by, beside its kind's filters.
_COLUMNS: dict[str, dict[str, Any]] = {
    "assets": {"kind": (AssetKind | None, None), "name": (str | None, None)},
    "jobs": _ABOUT,
    "events": _ABOUT,
}


def _add_list(plural: str, filters: list[str], reader: Any, row: Any) -> None:
    columns = _COLUMNS.get(plural, {})
    fields: dict[str, Any] = {name: (str | None, ExecutionFilters.model_fields[name]) for name in filters} | columns
    query_type = create_model(f"{plural.title()}Query", __base__=(Paging, Period), **fields)

    def list_them(requester: Requester, query: Paging) -> Json:
        having = {name: getattr(query, name) for name in columns}
        return Json(requester.workspace.page(plural, having=having, **query.given(*columns)))

    list_them.__annotations__ |= {"requester": reader, "query": Annotated[query_type, Query()]}
    page = outputs.Page[row]
    router.get(f"/{plural}", name=f"list_{plural}", description="Lists them newest first.", response_model=page)(
        list_them
    )


def _add_show(kind: Kind[Any], reader: Any, shape: Any) -> None:
    def show(requester: Requester, id: Id) -> Json:
        return Json(requester.workspace.show(of_kind(kind.prefix, id)))

    show.__annotations__["requester"] = reader
    name = "show_" + kind.name.replace(" ", "_").replace("-", "")
    router.get(f"/{kind.plural}/{{id}}", name=name, response_model=shape)(show)


for _kind in KINDS:
    _reader = having_a_role(*_kind.readers)
    _add_show(_kind, _reader, _kind.view_type | ReplayStageView if _kind is JOB else _kind.view_type)
    if _kind.plural != "holds":  # that list leaves out the released ones, and stands with the other routes for holds
        _add_list(_kind.plural, list(_kind.filters), _reader, _kind.row_type)
_add_list("events", [], Viewer, Event)
