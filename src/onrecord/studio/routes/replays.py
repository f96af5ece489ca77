"""Replays and drift studies."""

from typing import Any

from fastapi import Request, Response

from onrecord.server.auth import Editor, Viewer
from onrecord.studio.formats import url
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, page, page_router
from onrecord.studio.routes.common import PAGE, evaluator_choices, last_job, retried, searched, shown
from onrecord.studio.routes.executions import FILTERS, matching, subjects_meant

router = page_router()


@router.get("/replays")
def replays_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    filters, cursor = typed.filled("subject", "workflow", "since", "until"), typed.optional("cursor")
    study = requester.workspace.browse.whole_id(typed["study"].strip()) if typed.optional("study") else None
    found = searched(lambda: requester.workspace.browse.replays_page(study, cursor, PAGE, **filters))
    meant = subjects_meant(requester, found, filters)
    return page(request, "replays", found=found, filters=filters, study=study, meant=meant)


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
        evaluators=evaluator_choices(requester) if replay["try_scoring"] else [],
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
def study_form(request: Request, requester: Editor, typed: Typed) -> Response:
    return page(request, "study_form", matching=matching(requester.workspace.browse.study_size, typed))


@router.post("/studies/new")
def start_study(request: Request, requester: Editor, typed: Typed) -> Response:
    def ask() -> str:
        options: dict[str, Any] = {**typed.filled(*FILTERS), "limit": typed.whole("limit", "The number of executions")}
        if (repeats := typed.whole("repeats", "The number of replays")) is not None:
            options["repeats"] = repeats
        options |= {"steps": typed["mode"] == "steps", "rebuild": bool(typed["rebuild"])}
        budget = typed.number("budget_usd", "The budget")
        return url(requester.workspace.drift(reason=typed["reason"], budget_usd=budget, **options)["id"])

    def again() -> Response:
        return study_form(request, requester, typed)

    return again() if "recount" in typed else attempt(request, ask, again)


@router.get("/studies/{id}")
def study_page(request: Request, requester: Viewer, id: str) -> Response:
    job, browse = last_job(requester, id), requester.workspace.browse
    study = shown(requester, "study", id)
    done = browse.replays_done(study["id"]) if study["status"] != "COMPLETED" else None
    return page(request, "study", study=study, job=job, done=done, series=browse.series_of(study["id"]))


@router.post("/studies/{id}/retry")
def retry_study(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    return attempt(
        request, lambda: url(retried(requester, typed, id)["id"]), lambda: study_page(request, requester, id)
    )


@router.post("/studies/{id}/cancel")
def cancel_study(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def cancel() -> str:
        study = shown(requester, "study", id)
        return url(requester.workspace.cancel(study["id"], reason=typed.optional("reason"))["id"])

    return attempt(request, cancel, lambda: study_page(request, requester, id))
