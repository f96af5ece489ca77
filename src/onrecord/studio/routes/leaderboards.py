"""A leaderboard and its previews, comparisons, and the calibrations that vouch for the scores."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response

from onrecord.domain.errors import OnrecordError
from onrecord.server.auth import Editor, Viewer
from onrecord.studio.formats import url
from onrecord.studio.forms import Fields, Typed
from onrecord.studio.pages import attempt, go, page, page_router, refuse
from onrecord.studio.routes.common import installed_strategies, shown

router = page_router()
_CASES = 5  # of each list, on one page


@router.get("/leaderboards/{id}")
def leaderboard_page(request: Request, requester: Viewer, id: str) -> Response:
    return _board_page(request, requester, shown(requester, "lb", id))


def _board_page(request: Request, requester: Viewer, board: Mapping[str, Any]) -> Response:
    browse, experiment = requester.workspace.browse, board["experiment_id"]
    return page(
        request,
        "leaderboard",
        board=board,
        experiment=browse.experiment_row(experiment),
        snapshots=browse.snapshots_of(experiment),
        installed=installed_strategies(),
    )


def _ranking(typed: Fields) -> dict[str, Any]:
    drop = typed.number("max_drop", "The quality to give up")
    return {"strategy": typed["strategy"] or None, "no_worse_than": typed["no_worse_than"] or None, "max_drop": drop}


@router.get("/experiments/{id}/leaderboard")
def preview_page(request: Request, requester: Viewer, typed: Typed, id: str) -> Response:
    """Shows the latest snapshot, or with a strategy a ranking that is not stored."""
    try:
        board = requester.workspace.leaderboard(id, **_ranking(typed))
    except OnrecordError as error:
        refuse(request, error)
        return _board_page(request, requester, requester.workspace.leaderboard(id))
    return go(url(board["id"])) if board["id"] else _board_page(request, requester, board)


@router.post("/experiments/{id}/leaderboard")
def publish(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    return attempt(
        request,
        lambda: url(requester.workspace.leaderboard(id, publish=True, **_ranking(typed))["id"] or id),
        lambda: _board_page(request, requester, requester.workspace.leaderboard(id)),
    )


@router.get("/comparisons/{id}")
def comparison_page(request: Request, requester: Viewer, typed: Typed, id: str) -> Response:
    starts = {key: typed.whole(key, "The place in the list") or 0 for key in ("worse", "better", "edited")}
    comparison = requester.workspace.browse.comparison_in_part(id, starts, _CASES)
    of = comparison["a"]["experiment_id"] if comparison["kind"] == "candidates" else None
    experiment = requester.workspace.browse.experiment_row(of) if of else None
    columns = experiment and requester.workspace.show(experiment["dataset"]["id"])["spec"]["columns"]
    return page(request, "comparison", c=comparison, experiment=experiment, columns=columns, size=_CASES)


@router.post("/comparisons")
def compare_records(requester: Editor, typed: Typed) -> Response:
    return go(url(requester.workspace.compare(typed["a"], typed["b"])["id"]))


@router.post("/comparisons/{id}/slices")
def slice_comparison(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def compare() -> str:
        made = shown(requester, "cmp", id)
        return url(requester.workspace.compare(made["a"]["id"], made["b"]["id"], by=typed["by"])["id"]) + "#slices"

    return attempt(request, compare, lambda: comparison_page(request, requester, typed, id))


@router.get("/calibrations/{id}")
def calibration_page(request: Request, requester: Viewer, id: str) -> Response:
    return page(request, "calibration", c=shown(requester, "cal", id))
