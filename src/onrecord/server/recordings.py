"""Where an application's outbox fetches assets and delivers evidence."""

import io
from typing import Annotated, Any

from fastapi import Query, Request
from pydantic import BaseModel

from onrecord.domain.deliveries import Delivery, Receipt
from onrecord.intake.receiving import catalog, catalog_tag, receive
from onrecord.server.auth import AssetReader, Recorder
from onrecord.server.responses import Json, api_router
from onrecord.store.artifacts import put_file

router = api_router("Recording")
_BYTES = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}


class Receipts(BaseModel):
    receipts: list[Receipt]


@router.get("/recordings/assets", response_model=dict[str, Any])
def fetch_assets(
    caller: AssetReader, unless: Annotated[str, Query(description="The `tag` of the last answer.")] = ""
) -> Json:
    """Every version of the registered prompts, models, policies and evaluators, unless nothing has changed."""
    store = caller.workspace.store
    tag = catalog_tag(store)
    return Json({"tenant": store.tenant, "tag": tag} | ({} if tag == unless else catalog(store)))


@router.post("/recordings")
def deliver_executions(caller: Recorder, delivery: Delivery) -> Receipts:
    """Stores executions that have ended, each once however often it is sent."""
    return Receipts(receipts=receive(caller.workspace.store, delivery))


@router.post("/recordings/artifacts", openapi_extra=_BYTES)
def upload_artifact(caller: Recorder, request: Request) -> dict[str, int]:
    """A file that an execution read. The same bytes are stored once."""
    return {"bytes": put_file(caller.workspace.store, io.BytesIO(request.state.body)).spec["bytes"]}
