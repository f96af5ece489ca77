"""The workflows that run in production, and each one's figures over time."""

from datetime import UTC, datetime, timedelta

from fastapi import Request, Response

from onrecord.domain.ids import timestamp
from onrecord.executions.trends import PERIODS
from onrecord.server.auth import Viewer
from onrecord.studio.forms import Typed
from onrecord.studio.pages import page, page_router
from onrecord.studio.routes.common import ALERTS_SHOWN, PAGE
from onrecord.studio.trend_charts import Layout

router = page_router()


@router.get("/workflows")
def workflows_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    browse, start = requester.workspace.browse, typed.whole("cursor", "The cursor") or 0
    names = list(browse.workflows())
    trends = [browse.trend(name, "24h", only_total=True) for name in names[start : start + PAGE]]
    found = {"items": trends, "next": names[start + PAGE :] and start + PAGE}
    return page(request, "workflows", found=found, monitored=browse.monitored(), alerts=browse.open_alert_counts())


@router.get("/workflow")
def workflow_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    """The name is in the query, since a path cannot hold every name that a tracer may give."""
    browse = requester.workspace.browse
    trend = browse.trend(typed["name"], typed.optional("period"), typed.optional("until"))
    since, until = (datetime.fromisoformat(trend["total"][end]) for end in ("since", "until"))
    return page(
        request,
        "workflow",
        trend=trend,
        layout=Layout(trend),
        periods=PERIODS,
        monitors=browse.monitors_of(trend["workflow"]),
        open_alerts=browse.newest_open_alerts(ALERTS_SHOWN, workflow=trend["workflow"]),
        raised=browse.alerts_between(trend["workflow"], timestamp(since), timestamp(until)),
        earlier=timestamp(since - timedelta(seconds=1)),
        later=timestamp(until + (until - since)) if until < datetime.now(UTC) else None,
    )
