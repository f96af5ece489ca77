"""Alerts, and the form that starts, changes and stops a workflow's monitor."""

from fastapi import HTTPException, Request, Response

from onrecord.domain.errors import BadInput
from onrecord.domain.metrics import COST, LATENCY
from onrecord.domain.views import View
from onrecord.monitors.browsing import as_written
from onrecord.server.auth import Editor, Viewer
from onrecord.studio.formats import address
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, page, page_router
from onrecord.studio.routes.common import PAGE, READY_EVALUATORS, evaluator_choices, searched, shown

router = page_router()
_NEW: View = {"evaluators": [], "sample": 0.2, "limits": {}, "drift": None, "budget_usd": 20, "notify": []}
_NEED_NO_LABEL = ("groundedness", "answer_relevance")
_SCHEDULES = {"": "Never", "24h": "Every day", "168h": "Every week", "672h": "Every 4 weeks"}
_LIMITS = {LATENCY: "The limit on latency", COST: "The limit on cost"}


@router.get("/alerts")
def alerts_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    filters, cursor = typed.filled("workflow", "status"), typed.optional("cursor")
    found = searched(lambda: requester.workspace.page("alerts", cursor=cursor, limit=PAGE, having=None, **filters))
    return page(request, "alerts", found=found, is_new=not (found["items"] or filters or cursor))


@router.get("/alerts/{id}")
def alert_page(request: Request, requester: Viewer, id: str) -> Response:
    alert = shown(requester, "alert", id)
    return page(request, "alert", a=alert, has_run=alert["workflow"] in requester.workspace.browse.workflows())


@router.get("/workflow/monitor")
def monitor_form(request: Request, requester: Editor, typed: Typed) -> Response:
    monitor = _monitor(requester, typed)
    if not monitor and typed["name"] not in requester.workspace.browse.workflows():
        raise HTTPException(404, "No workflow of that name has run in production.")
    written = as_written(monitor["settings"]) if monitor else _NEW
    every = written["drift"]["every"] if written["drift"] else ""
    return page(
        request,
        "monitor_form",
        monitor=monitor,
        written=written,
        evaluators=_evaluators(requester, written["evaluators"]),
        schedules=({every: f"Every {every[:-1]} hours"} if every not in _SCHEDULES else {}) | _SCHEDULES,
        channels=requester.workspace.browse.channels(),
    )


@router.post("/workflow/monitor")
def save_monitor(request: Request, requester: Editor, typed: Typed) -> Response:
    workspace = requester.workspace

    def save() -> str:
        monitor = _monitor(requester, typed)
        name, written = (monitor["name"], as_written(monitor["settings"])) if monitor else (typed["new"].strip(), _NEW)
        if not monitor and name in (one["name"] for one in workspace.monitoring()["monitors"]):
            raise BadInput(f"A monitor is named {name!r} already. Choose another name.")
        if monitor and "stop" in typed:
            standing = [one for one in written["notify"] if one in workspace.browse.channels()]
            workspace.define("monitor", name, written | {"enabled": False, "notify": standing})
        else:
            workspace.define("monitor", name, _typed_settings(typed, written))
        return address("/workflow", name=typed["name"]) + "#monitor"

    return attempt(request, save, lambda: monitor_form(request, requester, typed))


def _monitor(requester: Editor, typed: Typed) -> View | None:
    """Finds the monitor that the form changes. Without one, it starts a new one."""
    if not typed["monitor"]:
        return None
    for one in requester.workspace.browse.monitors_of(typed["name"]):
        if one["name"] == typed["monitor"]:
            return dict(one)
    raise HTTPException(404, "This workflow has no monitor of that name.")


def _evaluators(requester: Editor, chosen: list[str]) -> dict[str, str]:
    """Offers the monitor's own evaluators, and the others but for built-in ones that need an expected answer."""
    own = {reference.rpartition("@")[0] for reference in chosen}
    offered = {
        name: words
        for name, words in evaluator_choices(requester)
        if name not in READY_EVALUATORS or (name in _NEED_NO_LABEL and name not in own)
    }
    return {name: offered.get(name) or READY_EVALUATORS.get(name.rpartition("@")[0], "") for name in chosen} | offered


def _typed_settings(typed: Typed, before: View) -> View:
    sample = typed.number("sample", "The share to score")
    if sample is None or not 0 < sample <= 100:
        raise BadInput("The share to score must be above 0 and at most 100.")
    limits = {}
    for metric, label in _LIMITS.items():
        if (bound := typed.number(metric, label)) is not None:
            if not 0 <= bound < 1e12:
                raise BadInput(f"{label} must be a number of 0 or more.")
            limits[metric] = f"{before['limits'].get(metric, '<=').split()[0]} {bound:.12f}"
    size = typed.whole("executions", "The size of a study")
    return {
        "workflow": typed["name"],
        "evaluators": typed.all("evaluator"),
        "sample": round(sample / 100, 12),
        "limits": limits,
        "drift": {"every": typed["every"], "executions": 200 if size is None else size} if typed["every"] else None,
        "budget_usd": typed.number("budget_usd", "The budget"),
        "notify": typed.all("notify"),
    }
