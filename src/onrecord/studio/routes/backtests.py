"""Backtests of one execution or of a whole search result."""

from typing import Any

from fastapi import HTTPException, Request, Response

from onrecord.domain.ids import short_id
from onrecord.present.reports import MEDIA_TYPES
from onrecord.present.rows import changed_in_backtest, csv_lines
from onrecord.server.auth import Editor, Requester, Viewer
from onrecord.studio.formats import url
from onrecord.studio.forms import Fields, Typed
from onrecord.studio.pages import attempt, download, page, page_router
from onrecord.studio.routes.common import shown
from onrecord.studio.routes.executions import FILTERS, matching

router = page_router()


def _start(requester: Requester, typed: Fields, *executions: str) -> str:
    options: dict[str, Any] = {**typed.filled(*FILTERS), "budget_usd": typed.number("budget_usd", "The budget")}
    return url(requester.workspace.backtest(*executions, model=typed.optional("model"), **options)["id"])


@router.get("/executions/{id}/backtest")
def form_for_one(request: Request, requester: Editor, id: str) -> Response:
    return page(request, "backtest_form", e=shown(requester, "exe", id))


@router.post("/executions/{id}/backtest")
def backtest_one(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    return attempt(request, lambda: _start(requester, typed, id), lambda: form_for_one(request, requester, id))


@router.get("/backtests/new")
def form_for_a_search(request: Request, requester: Editor, typed: Typed) -> Response:
    found = matching(requester.workspace.browse.cohort_size, typed)
    return page(request, "backtest_form", e=None, filters=typed.filled(*FILTERS), matching=found)


@router.post("/backtests/new")
def backtest_a_search(request: Request, requester: Editor, typed: Typed) -> Response:
    def again() -> Response:
        return form_for_a_search(request, requester, typed)

    return again() if "recount" in typed else attempt(request, lambda: _start(requester, typed), again)


@router.get("/backtests/{id}/changed.csv")
def changed_subjects(requester: Viewer, id: str) -> Response:
    experiment = shown(requester, "exp", id)
    if experiment["origin"] != "backtest" or experiment["status"] == "RUNNING":
        raise HTTPException(404)
    lines = csv_lines(changed_in_backtest(experiment))
    return download(lines, f"{short_id(experiment['id'])}-changed.csv", MEDIA_TYPES[".csv"])
