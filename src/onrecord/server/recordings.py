"""Where an application's outbox fetches assets and delivers evidence, and where files of traces arrive."""

from typing import Annotated, Any

from fastapi import File, Query, Request, UploadFile
from pydantic import BaseModel

from onrecord.domain.deliveries import Delivery, Receipt
from onrecord.server.auth import AssetReader, Editor, Recorder
from onrecord.server.responses import Json, api_router

router = api_router("Recording")
_BYTES = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}

SentAt = Annotated[str | None, Query(description="The sender's clock now. It tells what began before an erasure.")]


class Receipts(BaseModel):
    receipts: list[Receipt]


@router.get("/recordings/assets", response_model=dict[str, Any])
def fetch_assets(
    requester: AssetReader, unless: Annotated[str, Query(description="The `tag` of the last answer.")] = ""
) -> Json:
    """Gives every version of the registered prompts, models, policies and evaluators, unless nothing has changed."""
    return Json(requester.workspace.catalog(unless))


@router.post("/recordings")
def deliver_executions(requester: Recorder, delivery: Delivery, sent_at: SentAt = None) -> Receipts:
    """Stores executions that have ended, each once however often it is sent."""
    return Receipts(receipts=requester.workspace.receive_executions(delivery, sent_at))


@router.post("/recordings/artifacts", openapi_extra=_BYTES)
def upload_artifact(requester: Recorder, request: Request) -> dict[str, int]:
    """Stores a file that an execution read. The same bytes are stored once."""
    return requester.workspace.receive_artifact(request.state.body)


@router.post("/imports", response_model=dict[str, Any])
def import_traces(requester: Editor, file: Annotated[UploadFile, File(description="OTLP JSON.")]) -> Json:
    """Makes an execution of each trace in a file. A trace that is stored already changes nothing."""
    return Json(requester.workspace.import_upload(file.filename or "", file.file.read()))
