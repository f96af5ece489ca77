"""The pages that `onrecord serve` shows. They parse, call the workspace and render; they hold no rules."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import FastAPI

    from onrecord.studio.openid import Provider


def mount(app: "FastAPI", provider: "Provider | None" = None) -> None:
    """Adds the pages to a server. With a `provider`, people can sign in by single sign-on."""
    from onrecord.studio.errors import ErrorPages
    from onrecord.studio.routes import ROUTERS

    app.state.provider = provider
    app.add_middleware(ErrorPages)
    for router in ROUTERS:
        app.include_router(router)
