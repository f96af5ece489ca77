"""Every case of an experiment or a comparison, with the candidates' answers side by side."""

from functools import partial
from typing import Any

from fastapi import BackgroundTasks, HTTPException, Request, Response

from onrecord.domain.errors import BadInput
from onrecord.domain.ids import short_id
from onrecord.present.case_tables import case_file
from onrecord.present.reports import MEDIA_TYPES
from onrecord.server.auth import Viewer
from onrecord.studio.forms import Typed
from onrecord.studio.pages import download, page, page_router, refuse

router = page_router()
_FILTERS = "only", "metric", "search"


def _whole_id(request: Request, requester: Viewer, id: str) -> str:
    if not id.startswith("exp_" if request.scope["path"].startswith("/experiments/") else "cmp_"):
        raise HTTPException(404)
    return requester.workspace.browse.whole_id(id)


@router.get("/experiments/{id}/cases")
@router.get("/comparisons/{id}/cases")
def cases_page(request: Request, requester: Viewer, typed: Typed, id: str, afterwards: BackgroundTasks) -> Response:
    workspace, id, filters = requester.workspace, _whole_id(request, requester, id), typed.filled(*_FILTERS)
    try:
        found = workspace.cases(id, cursor=typed.optional("cursor"), limit=20, **filters)
    except BadInput as error:
        refuse(request, error)
        found, filters = workspace.cases(id), {}
    if not request.query_params:  # so that the first filter that the reader picks need not wait for every score
        afterwards.add_task(workspace.browse.gather_ahead, id)
    experiment_id = workspace.show(found["candidates"][0]["id"])["experiment_id"]
    return page(
        request, "cases", found=found, filters=filters, experiment=workspace.browse.experiment_row(experiment_id)
    )


@router.get("/experiments/{id}/cases.csv")
@router.get("/comparisons/{id}/cases.csv")
def download_cases(request: Request, requester: Viewer, typed: Typed, id: str) -> Response:
    id = _whole_id(request, requester, id)
    filters: dict[str, Any] = typed.filled(*_FILTERS)
    chunks = case_file(partial(requester.workspace.cases, id, **filters), ".csv")
    return download(chunks, f"{short_id(id)}-cases.csv", MEDIA_TYPES[".csv"])
