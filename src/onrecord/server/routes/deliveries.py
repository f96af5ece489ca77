"""Where a remote workspace delivers an experiment that runs on its own machine."""

from typing import Annotated, Any

from fastapi import Query

from onrecord.domain.sent_experiments import SentEnding, SentExperiment, SentResults
from onrecord.experiments.receiving import DeliveryView
from onrecord.experiments.views import ExperimentRow
from onrecord.server.auth import Editor
from onrecord.server.inputs import Id, of_kind
from onrecord.server.recordings import Receipts
from onrecord.server.responses import Json, api_router, changed, created

router = api_router("Recording")


@router.post(
    "/deliveries",
    status_code=201,
    response_model=ExperimentRow,
    responses={200: {"model": dict[str, Any], "description": "The preview found nothing wrong."}},
)
def begin_delivery(
    requester: Editor,
    body: SentExperiment,
    preview: Annotated[bool, Query(description="Check it, and store nothing.")] = False,
) -> Json:
    """Stores an experiment as RUNNING and received. The server loads, calls and runs nothing that it names."""
    view = requester.workspace.receive_design(body, preview=preview)
    return created(view) if view else Json(view)


@router.get("/deliveries/{id}", response_model=DeliveryView)
def watch_delivery(requester: Editor, id: Id) -> Json:
    """Tells the sender whether the experiment still runs, and which of its cases have been erased."""
    return Json(requester.workspace.delivery(of_kind("exp", id)))


@router.post("/deliveries/{id}/executions")
def deliver_results(requester: Editor, id: Id, body: SentResults) -> Receipts:
    """Stores executions with their scores, each once however often it is sent."""
    return Receipts(receipts=requester.workspace.receive_results(of_kind("exp", id), body.executions))


@router.post("/deliveries/{id}/end", response_model=ExperimentRow)
def end_delivery(requester: Editor, id: Id, body: SentEnding) -> Json:
    """Closes the runs that have ended. Once all have, the server ranks them and publishes the leaderboard."""
    return changed(requester.workspace.receive_ending(of_kind("exp", id), body))
