"""The inventory, one experiment through its lifecycle, and its candidates."""

from collections.abc import Callable, Mapping
from typing import Any

from fastapi import Request, Response

from onrecord.domain.views import View
from onrecord.server.auth import Editor, Viewer
from onrecord.studio.formats import url
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, go, page, page_router
from onrecord.studio.routes.common import ALERTS_SHOWN, PAGE, evaluator_choices, last_job, retried, searched, shown

router = page_router()


@router.get("/")
@router.get("/experiments")
def inventory_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    browse, status, cursor = requester.workspace.browse, typed.optional("status"), typed.optional("cursor")
    found = searched(lambda: browse.inventory(typed["q"], status, cursor, PAGE))
    is_new = not found["items"] and not typed.filled("q", "status", "cursor")
    models, alerts = is_new and browse.nameable("model"), browse.newest_open_alerts(ALERTS_SHOWN)
    return page(request, "experiments", found=found, is_new=is_new, models=models, open_alerts=alerts)


@router.get("/experiments/{id}")
def experiment_page(request: Request, requester: Viewer, id: str) -> Response:
    job, browse = last_job(requester, id), requester.workspace.browse
    experiment = shown(requester, "exp", id)
    if experiment["ending"] == "amended" and request.method == "GET":
        return go(url(_latest_draft(requester, experiment["id"])))
    ranked = experiment["leaderboard"] is not None
    earlier = experiment["follows"] and requester.workspace.show(experiment["follows"])
    return page(
        request,
        "experiment",
        experiment=experiment,
        job=job,
        earlier=earlier,
        follow_ups=[one for one in browse.made_from(experiment["id"]) if one["ending"] in (None, "cancelled")],
        accepted=requester.workspace.show(experiment["accepted"]["id"]) if experiment["accepted"] else None,
        snapshots=browse.snapshots_of(experiment["id"]) if ranked else [],
        comparisons=browse.comparisons_of([one["id"] for one in experiment["candidates"]]) if ranked else [],
        evaluators=_evaluators_for(requester, experiment) if ranked else [],
    )


def _latest_draft(requester: Viewer, draft_id: str) -> str:
    """Follows a draft's amendments, so that an address of it that someone kept still leads to it."""
    while later := requester.workspace.browse.made_from(draft_id):
        if later[0]["amends"] != draft_id:
            break
        draft_id = later[0]["id"]
    return draft_id


def _evaluators_for(requester: Viewer, experiment: View) -> list[str]:
    """Lists the evaluators that the experiment's cases can support. A candidate may bring a context of its own."""
    names, dataset = [name for name, _ in evaluator_choices(requester)], experiment["dataset"]["id"]
    setups = [one["configuration"] for one in experiment["candidates"]]
    brought = {"context"} if any(one["code"] or one["dataset"]["id"] != dataset for one in setups) else set()
    lacking = requester.workspace.browse.roles_lacking(dataset, names)
    return [name for name in names if brought.issuperset(lacking.get(name, ()))]


def _act(request: Request, requester: Editor, id: str, action: Callable[[], Mapping[str, Any]]) -> Response:
    return attempt(request, lambda: url(action()["id"]), lambda: experiment_page(request, requester, id))


@router.post("/experiments/{id}/cancel")
def cancel(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    return _act(request, requester, id, lambda: requester.workspace.cancel(id, reason=typed.optional("reason")))


@router.post("/experiments/{id}/retry")
def retry(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    return _act(request, requester, id, lambda: retried(requester, typed, id))


@router.post("/experiments/{id}/archive")
def archive(request: Request, requester: Editor, id: str) -> Response:
    return _act(request, requester, id, lambda: requester.workspace.archive(id))


@router.post("/experiments/{id}/evaluate")
def evaluate(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    return _act(request, requester, id, lambda: requester.workspace.evaluate(id, evaluator=typed["evaluator"]))


@router.post("/experiments/{id}/compare")
def compare(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    return _act(
        request, requester, id, lambda: requester.workspace.compare(typed["a"], typed["b"], by=typed["by"] or None)
    )


@router.get("/candidates/{id}")
def candidate_page(request: Request, requester: Viewer, id: str) -> Response:
    candidate = shown(requester, "cand", id)
    return page(
        request,
        "candidate",
        candidate=candidate,
        experiment=requester.workspace.browse.experiment_row(candidate["experiment_id"]),
        prompts=[requester.workspace.show(pin["id"]) for pin in candidate["configuration"]["prompts"].values()],
    )
