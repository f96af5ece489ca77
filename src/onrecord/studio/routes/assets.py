"""Assets, their versions and their uses."""

from fastapi import Request, Response

from onrecord.assets.browsing import catalog, uses_of, versions_of
from onrecord.scoring.views import calibrations_of
from onrecord.server.auth import Viewer
from onrecord.studio.forms import Typed
from onrecord.studio.pages import page, page_router
from onrecord.studio.routes.common import PAGE, searched, shown

router = page_router()


@router.get("/assets")
def assets_page(request: Request, caller: Viewer, typed: Typed) -> Response:
    store, kind = caller.workspace.store, typed.optional("kind")
    found = searched(lambda: catalog(store, kind, typed["q"], typed.whole("cursor", "The cursor") or 0, 2 * PAGE))
    return page(request, "assets", found=found)


@router.get("/assets/{id}")
def asset_page(request: Request, caller: Viewer, typed: Typed, id: str) -> Response:
    workspace, asset = caller.workspace, shown(caller, "asset", id)
    versions = versions_of(workspace.store, asset["id"])
    other, has_rows = typed.optional("against") or versions["before"], asset["kind"] == "dataset"
    return page(
        request,
        "asset",
        asset=asset,
        versions=versions,
        other=other and shown(caller, "asset", other),
        rows=has_rows and workspace.rows(asset["id"], cursor=typed.optional("cursor"), limit=PAGE),
        uses=uses_of(workspace.store, asset["id"]),
        calibrations=calibrations_of(workspace.store, asset["id"]),
    )
