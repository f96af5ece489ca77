"""Where an application's outbox fetches assets and delivers evidence."""

from typing import Annotated, Any

from fastapi import Query, Request
from pydantic import BaseModel

from onrecord.domain.deliveries import Delivery, Receipt
from onrecord.server.auth import AssetReader, Recorder
from onrecord.server.responses import Json, api_router

router = api_router("Recording")
_BYTES = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}


class Receipts(BaseModel):
    receipts: list[Receipt]


@router.get("/recordings/assets", response_model=dict[str, Any])
def fetch_assets(
    requester: AssetReader, unless: Annotated[str, Query(description="The `tag` of the last answer.")] = ""
) -> Json:
    """Every version of the registered prompts, models, policies and evaluators, unless nothing has changed."""
    return Json(requester.workspace.catalog(unless))


@router.post("/recordings")
def deliver_executions(requester: Recorder, delivery: Delivery) -> Receipts:
    """Stores executions that have ended, each once however often it is sent."""
    return Receipts(receipts=requester.workspace.receive_executions(delivery))


@router.post("/recordings/artifacts", openapi_extra=_BYTES)
def upload_artifact(requester: Recorder, request: Request) -> dict[str, int]:
    """A file that an execution read. The same bytes are stored once."""
    return requester.workspace.receive_artifact(request.state.body)
