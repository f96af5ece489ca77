"""Finding an execution, reading it, and the three things that can follow: retry, replay, another configuration."""

from dataclasses import fields

from fastapi import Request, Response

from onrecord.domain.filters import Filters
from onrecord.server.auth import Editor, Viewer
from onrecord.studio.formats import address, url
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, page, page_router
from onrecord.studio.routes.common import PAGE, evaluator_choices, last_job, searched, shown

router = page_router()
FILTERS = [field.name for field in fields(Filters)]


@router.get("/executions")
def executions_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    filters, cursor = typed.filled(*FILTERS), typed.optional("cursor")
    found = searched(lambda: requester.workspace.page("executions", cursor=cursor, limit=PAGE, having=None, **filters))
    return page(request, "executions", found=found, filters=filters)


@router.get("/executions/{id}")
def execution_page(request: Request, requester: Viewer, id: str) -> Response:
    job, browse = last_job(requester, id), requester.workspace.browse
    execution = shown(requester, "exe", id)
    return page(
        request,
        "execution",
        e=execution,
        job=job,
        to_label=browse.metrics_to_label(execution["id"]),
        experiment=execution["experiment_id"] and browse.experiment_row(execution["experiment_id"]),
        candidate_id=execution["run_id"] and browse.candidate_id_of(execution["run_id"]),
    )


@router.get("/executions/{id}/replay")
def replay_form(request: Request, requester: Editor, id: str) -> Response:
    job = last_job(requester, id)
    return page(request, "replay_form", e=shown(requester, "exe", id), job=job, evaluators=evaluator_choices(requester))


@router.post("/executions/{id}/replay")
def replay(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def ask() -> str:
        playback, steps = typed["mode"] == "playback", typed["mode"] == "steps"
        evaluators = [*filter(None, typed.all("evaluator"))]
        made = requester.workspace.replay(
            id,
            reason=typed["reason"],
            playback=playback,
            steps=steps,
            rebuild=bool(typed["rebuild"]),
            evaluator=evaluators,
        )
        return url(made["id"])

    return attempt(request, ask, lambda: replay_form(request, requester, id))


@router.post("/executions/{id}/evaluate")
def score_for_a_baseline(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def score() -> str:
        scored = requester.workspace.evaluate(id, evaluator=typed.all("evaluator"))
        return address(url(scored["id"]) + "/replay", evaluator=typed.all("evaluator"), mode=typed.optional("mode"))

    return attempt(request, score, lambda: replay_form(request, requester, id))


@router.get("/executions/{id}/retry")
def retry_form(request: Request, requester: Editor, id: str) -> Response:
    return page(request, "retry_form", e=shown(requester, "exe", id))


@router.post("/executions/{id}/retry")
def retry_execution(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    return attempt(
        request,
        lambda: url(
            requester.workspace.retry(id, assume=typed.optional("assume"), reason=typed.optional("reason"))["id"]
        ),
        lambda: retry_form(request, requester, id),
    )


@router.get("/executions/{id}/backtest")
def backtest_form(request: Request, requester: Editor, id: str) -> Response:
    return page(request, "backtest_form", e=shown(requester, "exe", id))


@router.post("/executions/{id}/backtest")
def backtest(request: Request, requester: Editor, id: str, typed: Typed) -> Response:
    return attempt(
        request,
        lambda: url(requester.workspace.backtest(id, model=typed.optional("model"))["id"]),
        lambda: backtest_form(request, requester, id),
    )
