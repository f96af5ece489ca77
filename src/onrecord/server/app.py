"""Puts the server together."""

import threading
from collections.abc import Collection
from importlib.metadata import version

from fastapi import FastAPI

from onrecord.server import evidence, observing, otlp, problems, recordings
from onrecord.server.gate import Gate
from onrecord.server.idempotency import Idempotency
from onrecord.server.openapi import complete_document
from onrecord.server.routes import (
    assets,
    deliveries,
    events,
    experiments,
    labels,
    monitors,
    records,
    replays,
    reports,
    tokens,
)
from onrecord.workspace.service import Service


def create_app(service: Service, *, allowed_hosts: Collection[str] = ()) -> FastAPI:
    """Builds the app. `allowed_hosts` are the names that it answers to beside loopback's."""
    app = FastAPI(
        title="onrecord",
        summary="A system of record for AI decisions. The token decides the tenant.",
        version=version("onrecord"),
        docs_url=None,  # those pages load their scripts from another host
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.state.metrics = observing.new_metrics()
    app.state.stopping = threading.Event()  # a response that never ends by itself watches this
    problems.install(app)
    complete_document(app)
    # A request passes these from the last to the first.
    app.add_middleware(Idempotency)
    app.add_middleware(Gate, allowed_hosts=allowed_hosts)
    app.add_middleware(observing.Observer)
    api = (
        events,
        records,
        reports,
        assets,
        experiments,
        labels,
        replays,
        monitors,
        tokens,
        recordings,
        deliveries,
        evidence,
    )
    for module in (*api, otlp, observing):
        app.include_router(module.router)

    @app.get("/healthz", tags=["Operating"])
    async def health() -> dict[str, str]:
        """Says that the process answers, and nothing of the store."""
        return {"status": "ok"}

    return app
