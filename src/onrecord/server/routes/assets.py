"""Prompts, datasets, policies and evaluators. Models can be read here, and only the operator adds them."""

from typing import Annotated, Any

from fastapi import Form, Query, UploadFile
from pydantic import Field
from pydantic import Json as JsonText

from onrecord.assets.views import AddedAsset, AssetPreview, AssetView, RegistrationView
from onrecord.domain.cases import Roles
from onrecord.domain.views import View
from onrecord.server import inputs, outputs
from onrecord.server.auth import Editor, Viewer
from onrecord.server.inputs import Id, of_kind
from onrecord.server.responses import Json, api_router, created

router = api_router("Assets")
Preview = Annotated[bool, Query(description="Show how it would be read, and store nothing.")]
_ADDS: dict[str, Any] = {
    "status_code": 201,
    "response_model": AddedAsset,
    "responses": {200: {"model": AssetPreview, "description": "The preview."}},
}


class Upload(inputs.Input):
    kind: inputs.AssetKind
    name: str
    file: UploadFile = Field(description="A dataset is .csv, .tsv, .json, .jsonl, .xlsx, .yaml or .parquet.")
    sheet: str | None = None
    header_row: int | None = Field(None, ge=1, le=1_000_000)
    encoding: str | None = None
    columns: JsonText[Roles] | None = Field(None, description='As JSON, such as {"expected": "Gold answer"}.')


class GoLive(inputs.Input):
    asset: str = Field(description="A version's id, or name@3. Where kinds share a name, prompt:name@3.")
    reason: str


class Revision(GoLive):
    value: str | list[dict[str, Any]] = Field(description="A policy's text, or a prompt's text or messages.")


@router.get("/assets/{id}/rows", response_model=outputs.Page[dict[str, Any] | None])
def list_rows(requester: Viewer, id: Id, query: Annotated[inputs.Paging, Query()]) -> Json:
    """Lists a dataset's cases in order. An erased one is null."""
    return Json(requester.workspace.rows(of_kind("asset", id), **query.given()))


@router.post("/assets", **_ADDS)
def register_asset(requester: Editor, body: inputs.NewAsset, preview: Preview = False) -> Json:
    """Stores a version and makes it the one that applications get. The same content gives the same version."""
    return _added(requester.workspace.define(body.kind, body.name, body.value, preview=preview, columns=body.columns))


@router.post("/uploads", **_ADDS)
def upload_asset(
    requester: Editor, form: Annotated[Upload, Form(media_type="multipart/form-data")], preview: Preview = False
) -> Json:
    """Stores a version from a file, and makes it the one that applications get."""
    file, options = form.file, form.given("file")
    return _added(
        requester.workspace.upload(filename=file.filename or "", data=file.file.read(), preview=preview, **options)
    )


@router.post("/revisions", status_code=201, response_model=AssetView)
def revise_asset(requester: Editor, body: Revision) -> Json:
    """Stores the next version of a prompt or policy. Applications keep the version that is live."""
    return created(requester.workspace.revise(body.asset, body.value, reason=body.reason))


@router.post("/registrations", status_code=201, response_model=RegistrationView)
def make_live(requester: Editor, body: GoLive) -> Json:
    """Makes a stored version, new or old, the one that applications get."""
    return created(requester.workspace.make_live(body.asset, reason=body.reason))


def _added(asset: View) -> Json:
    return created(asset) if asset["id"] else Json(asset)
