"""Assets, their versions and their uses."""

from fastapi import Request, Response

from onrecord.server.auth import Viewer
from onrecord.studio.forms import Typed
from onrecord.studio.pages import page, page_router
from onrecord.studio.routes.common import PAGE, searched, shown

router = page_router()


@router.get("/assets")
def assets_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    browse, kind = requester.workspace.browse, typed.optional("kind")
    found = searched(lambda: browse.catalog(kind, typed["q"], typed.whole("cursor", "The cursor") or 0, 2 * PAGE))
    return page(request, "assets", found=found)


@router.get("/assets/{id}")
def asset_page(request: Request, requester: Viewer, typed: Typed, id: str) -> Response:
    workspace, asset = requester.workspace, shown(requester, "asset", id)
    versions = workspace.browse.versions_of(asset["id"])
    other, has_rows = typed.optional("against") or versions["before"], asset["kind"] == "dataset"
    return page(
        request,
        "asset",
        asset=asset,
        versions=versions,
        other=other and shown(requester, "asset", other),
        rows=has_rows and workspace.rows(asset["id"], cursor=typed.optional("cursor"), limit=PAGE),
        uses=workspace.browse.uses_of(asset["id"]),
        calibrations=workspace.browse.calibrations_of(asset["id"]),
    )
