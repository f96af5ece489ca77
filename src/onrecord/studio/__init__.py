"""The pages that `onrecord serve` shows. They parse, call the workspace and render; they hold no rules."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import FastAPI


def mount(app: "FastAPI") -> None:
    from onrecord.studio.errors import ErrorPages
    from onrecord.studio.routes import ROUTERS

    app.add_middleware(ErrorPages)
    for router in ROUTERS:
        app.include_router(router)
