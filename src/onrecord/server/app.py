"""Puts the server together."""

import threading
from collections.abc import Collection
from importlib.metadata import version

from fastapi import FastAPI

from onrecord.server import evidence, otlp, problems, recordings
from onrecord.server.gate import Gate
from onrecord.workspace.service import Service


def create_app(service: Service, *, allowed_hosts: Collection[str] = ()) -> FastAPI:
    """`allowed_hosts` are the names that it answers to beside loopback's."""
    app = FastAPI(title="onrecord", version=version("onrecord"), docs_url=None, redoc_url=None)
    app.state.service = service
    app.state.stopping = threading.Event()  # a response that never ends by itself watches this
    problems.install(app)
    app.add_middleware(Gate, allowed_hosts=allowed_hosts)
    for module in (otlp, recordings, evidence):
        app.include_router(module.router)

    @app.get("/healthz", tags=["Operating"])
    def health() -> dict[str, str]:
        return {"status": "ok"}

    return app
