"""Verification, export, keys, erasure, holds and retention. Files travel in the bodies; none is named."""

import io
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import Field, StrictBool

from onrecord.domain.evidence import VerificationFailed
from onrecord.domain.ids import short_id
from onrecord.domain.limits import MIB
from onrecord.domain.values import encode
from onrecord.evidence import views
from onrecord.evidence.retention import MAX_DAYS
from onrecord.server import inputs, outputs
from onrecord.server.auth import Admin, Editor, Viewer
from onrecord.server.expiry import expiring
from onrecord.server.inputs import Id, Input, of_kind
from onrecord.server.responses import API, ExactRoute, Json, changed, created

router = APIRouter(
    prefix=API, tags=["Evidence"], route_class=ExactRoute, default_response_class=Json, lifespan=expiring
)
_ZIP = {"content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}}}


class NewVerification(Input):
    checkpoint: dict[str, Any] | None = Field(None, description="The `signed` of a checkpoint that you kept.")
    key: str | None = Field(None, description="The public key that you kept, in PEM. By default, the server's own.")


class NewExport(Input):
    target_id: str | None = Field(None, description="A leaderboard, replay, drift study or execution.")
    subject: str | None = Field(None, description="Or else all the records about this claim or customer.")


class NewErasure(Input):
    subject: str | None = None
    execution_id: str | None = None
    reason: str
    mentions: StrictBool = Field(False, description="Also erase the content that merely mentions the subject.")
    confirm: StrictBool = Field(False, description="Without it, the answer is a preview.")


class NewHold(Input):
    subject: str
    reason: str


class HoldsQuery(inputs.Paging, inputs.Period):
    released: bool = Field(False, description="List the released ones too. Only then do pages and dates apply.")


class Release(Input):
    reason: str


class SubjectRelease(NewHold):
    hold_id: str | None = Field(None, description="Which one, if the subject has several.")


class NewPeriod(Input):
    days: int | None = Field(ge=1, le=MAX_DAYS, strict=True, description="null turns retention off.")
    reason: str
    confirm: StrictBool = Field(False, description="Without it, the answer only counts what is due.")


def _answer(verify: Callable[[], Mapping[str, Any]]) -> Json:
    try:
        return Json(verify())
    except VerificationFailed as failure:
        return Json(failure.view())


@router.post("/verifications", response_model=views.VerifiedWorkspace | views.NotVerified)
def verify(requester: Viewer, body: NewVerification | None = None) -> Json:
    """Checks all of the tenant's evidence. Read `verified`: the status is 200 either way."""
    given = body or NewVerification.model_validate({})
    checkpoint = None if given.checkpoint is None else encode(given.checkpoint)
    key = None if given.key is None else given.key.encode(errors="replace")
    return _answer(partial(requester.workspace.verify, checkpoint=checkpoint, key=key))


@router.post(
    "/verifications/bundle",
    response_model=views.VerifiedBundle | views.NotVerified,
    openapi_extra={"requestBody": _ZIP},
)
def verify_bundle(requester: Viewer, request: Request) -> Json:
    """Checks a bundle with this server's keys. An outsider does it offline, with a key that they kept."""
    key = requester.workspace.public_key()
    pems = "".join(one["pem"] for one in (key, *key["retired"])).encode()
    return _answer(partial(requester.workspace.verify_bundle, io.BytesIO(request.state.body), key=pems))


@router.post("/exports", response_class=StreamingResponse, responses={200: _ZIP})
def export(requester: Editor, body: NewExport) -> StreamingResponse:
    """Makes a signed bundle, and keeps no copy. The header `Onrecord-Record` has the export's record as JSON."""
    with ExitStack() as cleanup:
        file = cleanup.enter_context(tempfile.TemporaryFile())
        made = requester.workspace.export(body.target_id, subject=body.subject, output=file)
        size, closing = file.seek(0, io.SEEK_END), cleanup.pop_all()

    def chunks() -> Iterator[bytes]:
        with closing:
            file.seek(0)
            yield from iter(partial(file.read, MIB), b"")

    headers = {
        "Content-Disposition": f'attachment; filename="{short_id(made["target_id"] or made["id"])}.zip"',
        "Content-Length": str(size),
        "Onrecord-Export": made["id"],
        "Onrecord-Record": json.dumps(made),
    }
    return StreamingResponse(chunks(), media_type="application/zip", headers=headers)


@router.get("/key", response_model=views.PublicKey)
def show_key(requester: Viewer) -> Json:
    return Json(requester.workspace.public_key())


@router.post("/key/rotate", response_model=views.PublicKey)
def rotate_key(requester: Admin) -> Json:
    """Replaces the signing key. A server with several tenants refuses, since they share it."""
    return Json(requester.workspace.public_key(rotate=True))


@router.post("/checkpoints", response_model=views.SignedCheckpoint)
def checkpoint(requester: Editor) -> Json:
    """Signs the ledger's head. Keep `signed` where this server's administrators cannot change it."""
    return Json(requester.workspace.checkpoint())


@router.post("/erasures", response_model=views.ErasurePreview | views.ErasureOutcome | views.ErasureView)
def erase(requester: Admin, body: NewErasure) -> Json:
    """Erases a subject's or an execution's content for good. It is done if `complete`. A hold gives 409."""
    view = requester.workspace.erase(
        subject=body.subject,
        execution=body.execution_id,
        reason=body.reason,
        mentions=body.mentions,
        confirm=body.confirm,
    )
    # A repeat under an idempotency key gets the tombstone, unless the erasure is not complete.
    return changed(view) if view["erased"] and view["complete"] else Json(view)


@router.get("/holds", response_model=outputs.Page[views.HoldView])
def list_holds(requester: Admin, query: Annotated[HoldsQuery, Query()]) -> Json:
    """Lists the holds that are in force, newest first and all at once."""
    if query.released:
        return Json(requester.workspace.page("holds", **query.given("released")))
    return Json({"items": requester.workspace.holds(), "next": None})


@router.post("/holds", status_code=201, response_model=views.PlacedHold)
def place_hold(requester: Admin, body: NewHold) -> Json:
    return created(requester.workspace.hold(subject=body.subject, reason=body.reason))


@router.post("/holds/release", response_model=views.HoldView)
def release_subject(requester: Admin, body: SubjectRelease) -> Json:
    """Ends the hold on a subject."""
    return changed(requester.workspace.hold(release=True, **body.given()))


@router.post("/holds/{id}/release", response_model=views.HoldView)
def release_hold(requester: Admin, id: Id, body: Release) -> Json:
    return changed(requester.workspace.release_hold(of_kind("hold", id), reason=body.reason))


@router.get("/retention", response_model=views.RetentionStatus)
def show_retention(requester: Admin) -> Json:
    return Json(requester.workspace.retention())


@router.post("/retention", response_model=views.RetentionStatus)
def set_retention(requester: Admin, body: NewPeriod) -> Json:
    """Sets the period, which the server applies once a day."""
    return Json(requester.workspace.set_retention(body.days, reason=body.reason, confirm=body.confirm))


@router.post("/retention/apply", response_model=views.RetentionStatus)
def apply_retention(requester: Admin) -> Json:
    """Erases what is due now."""
    return Json(requester.workspace.apply_retention())
