"""Finding an execution, reading it, retrying it, and asking for its replay."""

from collections.abc import Callable
from dataclasses import fields

from fastapi import Request, Response

from onrecord.domain.errors import Conflict
from onrecord.domain.executions import Step
from onrecord.domain.filters import Filters
from onrecord.domain.views import View
from onrecord.server.auth import Editor, Viewer
from onrecord.studio.formats import address, url
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, go, page, page_router
from onrecord.studio.routes.common import PAGE, evaluator_choices, last_job, searched, shown
from onrecord.workflows.tape import idempotency_key

router = page_router()
FILTERS = [field.name for field in fields(Filters)]


def subjects_meant(requester: Viewer, found: View, filters: dict[str, str]) -> list[str]:
    """Offers other spellings of a subject by which nothing was found."""
    is_miss = "subject" in filters and not found["items"]
    return requester.workspace.browse.subjects_like(filters["subject"]) if is_miss else []


def matching(count: Callable[..., int], typed: Typed) -> View:
    """Gives the `count` of ended executions that a form's filters find, or the `problem` with those."""
    filters = typed.filled(*FILTERS)
    return searched(lambda: {"count": count(**filters)})


@router.get("/executions")
def executions_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    filters, cursor = typed.filled(*FILTERS), typed.optional("cursor")
    found = searched(lambda: requester.workspace.page("executions", cursor=cursor, limit=PAGE, having=None, **filters))
    # A chart's point names a workflow and a period. Counting what any search finds could mean reading every execution.
    is_counted = found["items"] and filters.keys() >= {"workflow", "since", "until"}
    count = requester.workspace.browse.execution_count(**filters) if is_counted else None
    meant = subjects_meant(requester, found, filters)
    return page(request, "executions", found=found, filters=filters, count=count, meant=meant)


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
    job, execution = last_job(requester, id), shown(requester, "exe", id)
    if execution["origin"] != "production":
        return go(url(execution["id"]))
    in_doubt = any(not idempotency_key(Step(**step)) for step in execution["begun"])
    return page(request, "retry_form", e=execution, job=job, in_doubt=in_doubt, seen=progress_of(execution))


def progress_of(execution: View) -> str:
    """Tells one state of an unfinished execution from the next, since an assumption is about what a person saw."""
    return "-".join(str(len(execution[part])) for part in ("attempts", "steps", "begun"))


@router.post("/executions/{id}/retry")
def retry_execution(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def retry() -> str:
        assume, now = typed.optional("assume"), shown(requester, "exe", id)
        if assume and now["status"] == "RUNNING" and typed["seen"] != progress_of(now):
            raise Conflict("It has moved on since you opened this page, so your answer may no longer hold. Look again.")
        return url(requester.workspace.retry(id, assume=assume, reason=typed.optional("reason"))["id"])

    return attempt(request, retry, lambda: retry_form(request, requester, id))
