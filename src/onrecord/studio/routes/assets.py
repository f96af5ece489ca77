"""Assets, their versions and uses, and the choice of the one that is live."""

from fastapi import HTTPException, Request, Response

from onrecord.server.auth import Editor, Viewer
from onrecord.studio.formats import url
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, page, page_router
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


@router.get("/assets/{id}/revise")
def version_form(request: Request, requester: Editor, id: str) -> Response:
    asset = shown(requester, "asset", id)
    if not requester.workspace.browse.versions_of(asset["id"])["writable"]:
        raise HTTPException(404)
    return page(request, "asset_version", asset=asset)


@router.post("/assets/{id}/revise")
def write_version(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    asset = shown(requester, "asset", id)
    messages = [
        message | ({"content": typed[f"message_{number}"]} if f"message_{number}" in typed else {})
        for number, message in enumerate(asset["spec"].get("messages", []))
    ]

    def write() -> str:
        return url(requester.workspace.revise(asset["id"], messages or typed["text"], reason=typed["reason"])["id"])

    return attempt(request, write, lambda: version_form(request, requester, id))


@router.get("/assets/{id}/live")
def live_form(request: Request, requester: Editor, id: str) -> Response:
    asset = shown(requester, "asset", id)
    versions = requester.workspace.browse.versions_of(asset["id"])
    live = versions["registered"] and shown(requester, "asset", versions["registered"])
    return page(request, "asset_live", asset=asset, versions=versions, live=live)


@router.post("/assets/{id}/live")
def go_live(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def make_live() -> str:
        asset = shown(requester, "asset", id)
        return url(requester.workspace.make_live(asset["id"], reason=typed["reason"])["asset_id"])

    return attempt(request, make_live, lambda: live_form(request, requester, id))
