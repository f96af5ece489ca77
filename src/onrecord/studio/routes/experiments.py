"""The inventory, one experiment through its lifecycle, and its candidates."""

from collections.abc import Callable

from fastapi import Request, Response

from onrecord.assets.browsing import nameable
from onrecord.experiments.browsing import comparisons_of, experiment_row, inventory, snapshots_of
from onrecord.server.auth import Editor, Viewer
from onrecord.studio.formats import url
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, page, page_router
from onrecord.studio.routes.common import PAGE, evaluator_choices, last_job, searched, shown

router = page_router()


@router.get("/")
@router.get("/experiments")
def inventory_page(request: Request, caller: Viewer, typed: Typed) -> Response:
    store, status, cursor = caller.workspace.store, typed.optional("status"), typed.optional("cursor")
    found = searched(lambda: inventory(store, typed["q"], status, cursor, PAGE))
    is_new = not found["items"] and not typed.filled("q", "status", "cursor")
    return page(request, "experiments", found=found, is_new=is_new, models=is_new and nameable(store, "model"))


@router.get("/experiments/{id}")
def experiment_page(request: Request, caller: Viewer, id: str) -> Response:
    job, store = last_job(caller, id), caller.workspace.store
    experiment = shown(caller, "exp", id)
    ranked = experiment["leaderboard"] is not None
    return page(
        request,
        "experiment",
        experiment=experiment,
        job=job,
        snapshots=snapshots_of(store, experiment["id"]) if ranked else [],
        comparisons=comparisons_of(store, [one["id"] for one in experiment["candidates"]]) if ranked else [],
        evaluators=evaluator_choices(caller) if ranked else [],
    )


def _act(request: Request, caller: Editor, id: str, action: Callable[[], dict[str, str]]) -> Response:
    return attempt(request, lambda: url(action()["id"]), lambda: experiment_page(request, caller, id))


@router.post("/experiments/{id}/cancel")
def cancel(request: Request, caller: Editor, typed: Typed, id: str) -> Response:
    return _act(request, caller, id, lambda: caller.workspace.cancel(id, reason=typed.optional("reason")))


@router.post("/experiments/{id}/retry")
def retry(request: Request, caller: Editor, typed: Typed, id: str) -> Response:
    workspace = caller.workspace
    return _act(request, caller, id, lambda: workspace.retry(id, budget_usd=typed.number("budget_usd", "The budget")))


@router.post("/experiments/{id}/archive")
def archive(request: Request, caller: Editor, id: str) -> Response:
    return _act(request, caller, id, lambda: caller.workspace.archive(id))


@router.post("/experiments/{id}/evaluate")
def evaluate(request: Request, caller: Editor, typed: Typed, id: str) -> Response:
    return _act(request, caller, id, lambda: caller.workspace.evaluate(id, evaluator=typed["evaluator"]))


@router.post("/experiments/{id}/compare")
def compare(request: Request, caller: Editor, typed: Typed, id: str) -> Response:
    return _act(request, caller, id, lambda: caller.workspace.compare(typed["a"], typed["b"], by=typed["by"] or None))


@router.get("/candidates/{id}")
def candidate_page(request: Request, caller: Viewer, id: str) -> Response:
    candidate = shown(caller, "cand", id)
    return page(
        request,
        "candidate",
        candidate=candidate,
        experiment=experiment_row(caller.workspace.store, candidate["experiment_id"]),
        prompts=[caller.workspace.show(pin["id"]) for pin in candidate["configuration"]["prompts"].values()],
    )
