"""Replays and drift studies."""

from typing import Any

from fastapi import Request, Response

from onrecord.server.auth import Editor, Viewer
from onrecord.studio.formats import url
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, page, page_router
from onrecord.studio.routes.common import PAGE, evaluator_choices, last_job, searched, shown
from onrecord.studio.routes.executions import FILTERS

router = page_router()


@router.get("/replays")
def replays_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    filters, cursor = typed.filled("subject", "workflow", "since", "until"), typed.optional("cursor")
    found = searched(lambda: requester.workspace.page("replays", cursor=cursor, limit=PAGE, having=None, **filters))
    return page(request, "replays", found=found, filters=filters)


@router.get("/replays/{id}")
def replay_page(request: Request, requester: Viewer, id: str) -> Response:
    job, browse = last_job(requester, id), requester.workspace.browse
    replay = shown(requester, "rpl", id)
    produced = replay["status"] == "COMPLETED" and replay["produced_execution_id"]
    return page(
        request,
        "replay",
        replay=replay,
        job=job,
        source=browse.with_steps(replay["source_execution_id"]),
        produced=produced and browse.with_steps(produced),
        evaluators=evaluator_choices(requester) if replay["failed_check"] else [],
    )


@router.post("/replays/{id}/retry")
def retry_replay(request: Request, requester: Editor, id: str) -> Response:
    return attempt(
        request, lambda: url(requester.workspace.retry(id)["id"]), lambda: replay_page(request, requester, id)
    )


@router.get("/studies")
def studies_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    found = searched(lambda: requester.workspace.page("studies", cursor=typed.optional("cursor"), limit=PAGE))
    return page(request, "studies", found=found)


@router.get("/studies/new")
def study_form(request: Request, _requester: Editor) -> Response:
    return page(request, "study_form")


@router.post("/studies/new")
def start_study(request: Request, requester: Editor, typed: Typed) -> Response:
    def ask() -> str:
        options: dict[str, Any] = {**typed.filled(*FILTERS), "limit": typed.whole("limit", "The number of executions")}
        if (repeats := typed.whole("repeats", "The number of replays")) is not None:
            options["repeats"] = repeats
        options |= {"steps": typed["mode"] == "steps", "rebuild": bool(typed["rebuild"])}
        budget = typed.number("budget_usd", "The budget")
        return url(requester.workspace.drift(reason=typed["reason"], budget_usd=budget, **options)["id"])

    return attempt(request, ask, lambda: study_form(request, requester))


@router.get("/studies/{id}")
def study_page(request: Request, requester: Viewer, id: str) -> Response:
    job, browse = last_job(requester, id), requester.workspace.browse
    study = shown(requester, "study", id)
    done = browse.replays_done(study["id"]) if study["status"] == "RUNNING" else None
    return page(request, "study", study=study, job=job, done=done, series=browse.series_of(study["id"]))


@router.post("/studies/{id}/retry")
def retry_study(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    return attempt(
        request,
        lambda: url(requester.workspace.retry(id, budget_usd=typed.number("budget_usd", "The budget"))["id"]),
        lambda: study_page(request, requester, id),
    )
