"""Finding an execution, reading it, and the three things that can follow: retry, replay, another configuration."""

from dataclasses import fields

from fastapi import Request, Response

from onrecord.domain.experiments import EvaluationRun
from onrecord.domain.filters import Filters
from onrecord.experiments.browsing import experiment_row
from onrecord.server.auth import Editor, Viewer
from onrecord.studio.formats import address, url
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, page, page_router
from onrecord.studio.routes.common import PAGE, evaluator_choices, last_job, searched, shown

router = page_router()
FILTERS = [field.name for field in fields(Filters)]


@router.get("/executions")
def executions_page(request: Request, caller: Viewer, typed: Typed) -> Response:
    filters, cursor = typed.filled(*FILTERS), typed.optional("cursor")
    found = searched(lambda: caller.workspace.page("executions", cursor=cursor, limit=PAGE, having=None, **filters))
    return page(request, "executions", found=found, filters=filters)


@router.get("/executions/{id}")
def execution_page(request: Request, caller: Viewer, id: str) -> Response:
    job, store = last_job(caller, id), caller.workspace.store
    execution = shown(caller, "exe", id)
    run = execution["run_id"] and store.get(EvaluationRun, execution["run_id"])
    return page(
        request,
        "execution",
        e=execution,
        job=job,
        experiment=execution["experiment_id"] and experiment_row(store, execution["experiment_id"]),
        candidate_id=run and run.candidate_id,
    )


@router.get("/executions/{id}/replay")
def replay_form(request: Request, caller: Editor, id: str) -> Response:
    job = last_job(caller, id)
    return page(request, "replay_form", e=shown(caller, "exe", id), job=job, evaluators=evaluator_choices(caller))


@router.post("/executions/{id}/replay")
def replay(request: Request, caller: Editor, typed: Typed, id: str) -> Response:
    def ask() -> str:
        playback, evaluators = typed["mode"] == "playback", [*filter(None, typed.all("evaluator"))]
        return url(caller.workspace.replay(id, reason=typed["reason"], playback=playback, evaluator=evaluators)["id"])

    return attempt(request, ask, lambda: replay_form(request, caller, id))


@router.post("/executions/{id}/evaluate")
def score_for_a_baseline(request: Request, caller: Editor, typed: Typed, id: str) -> Response:
    def score() -> str:
        scored = caller.workspace.evaluate(id, evaluator=typed.all("evaluator"))
        return address(url(scored["id"]) + "/replay", evaluator=typed.all("evaluator"))

    return attempt(request, score, lambda: replay_form(request, caller, id))


@router.get("/executions/{id}/retry")
def retry_form(request: Request, caller: Editor, id: str) -> Response:
    return page(request, "retry_form", e=shown(caller, "exe", id))


@router.post("/executions/{id}/retry")
def retry_execution(request: Request, caller: Editor, typed: Typed, id: str) -> Response:
    return attempt(
        request,
        lambda: url(caller.workspace.retry(id, **typed.filled("assume", "reason"))["id"]),
        lambda: retry_form(request, caller, id),
    )


@router.get("/executions/{id}/backtest")
def backtest_form(request: Request, caller: Editor, id: str) -> Response:
    return page(request, "backtest_form", e=shown(caller, "exe", id))


@router.post("/executions/{id}/backtest")
def backtest(request: Request, caller: Editor, id: str) -> Response:
    return attempt(
        request, lambda: url(caller.workspace.backtest(id)["id"]), lambda: backtest_form(request, caller, id)
    )
