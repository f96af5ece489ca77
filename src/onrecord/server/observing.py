"""One log line and one count for each request. They name the route's pattern, never the address that was sent."""

import logging
import time
import uuid
from collections import defaultdict

from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onrecord.server.auth import Viewer
from onrecord.server.problems import problem_for
from onrecord.server.workflow_metrics import WorkflowMetrics

_log = logging.getLogger("onrecord.server")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_DEFAULT_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}

router = APIRouter(tags=["Operating"])


class TenantMetrics:
    """Each tenant has a registry of its own, so that a scrape cannot hold another's figures."""

    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        labels = ["method", "route"]
        self.requests = Counter("onrecord_http_requests", "Requests answered.", [*labels, "status"], registry=own)
        self.seconds = Histogram("onrecord_http_request_seconds", "Time to the first byte.", labels, registry=own)
        self.events = Gauge("onrecord_ledger_events", "Events in the ledger.", registry=own)
        self.jobs = Gauge("onrecord_jobs_active", "Jobs that are queued or running.", registry=own)
        self.staged = Gauge("onrecord_intake_backlog_spans", "Spans accepted and not yet sealed.", registry=own)
        self.overdue = Gauge("onrecord_intake_lag_seconds", "How long the oldest due trace has been due.", registry=own)
        self.rejected = Counter("onrecord_intake_rejected", "Spans and log records that were unreadable.", registry=own)
        self.ignored = Counter("onrecord_intake_ignored_traces", "Traces with no attribute of AI.", registry=own)


def new_metrics() -> dict[str, TenantMetrics]:
    return defaultdict(TenantMetrics)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(requester: Viewer, request: Request) -> Response:
    """Gives the tenant's own figures, for Prometheus."""
    own: TenantMetrics = request.app.state.metrics[requester.principal.tenant]
    own.events.set(requester.workspace.ledger_size())
    own.jobs.set(requester.workspace.count_active_jobs())
    backlog = requester.workspace.span_backlog()
    own.staged.set(backlog.spans)
    own.overdue.set(backlog.overdue_s)
    workflows = WorkflowMetrics(requester.workspace.browse)
    text = generate_latest(own.registry) + generate_latest(workflows.registry)
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


class Observer:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request_id, began, answered = uuid.uuid4().hex, time.perf_counter(), False

        async def note_and_send(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered, headers = True, MutableHeaders(scope=message)
                for name, value in (_DEFAULT_HEADERS | {"X-Request-Id": request_id}).items():
                    headers.setdefault(name, value)
                _note(scope, request_id, message["status"], time.perf_counter() - began)
            await send(message)

        try:
            await self.app(scope, receive, note_and_send)
        except Exception as error:
            _log.exception("request failed", extra={"request_id": request_id})
            if not answered:
                await problem_for(error)(scope, receive, note_and_send)


def _note(scope: Scope, request_id: str, status: int, seconds: float) -> None:
    method = scope["method"] if scope["method"] in _METHODS else "other"
    route = getattr(scope.get("route"), "path", "none")
    line = {
        "request_id": request_id,
        "method": method,
        "route": route,
        "status": status,
        "ms": round(seconds * 1000, 1),
    }
    if principal := scope.get("state", {}).get("principal"):
        line |= {"tenant": principal.tenant, "token_id": principal.token_id}
        own: TenantMetrics = scope["app"].state.metrics[principal.tenant]
        own.requests.labels(method, route, status).inc()
        own.seconds.labels(method, route).observe(seconds)
    _log.log(logging.DEBUG if route == "/healthz" else logging.INFO, "request", extra=line)
