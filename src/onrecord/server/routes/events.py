"""The tenant's ledger as an audit trail in words, and as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from onrecord.domain.errors import StoreUnavailable
from onrecord.domain.values import encode
from onrecord.domain.views import View
from onrecord.evidence.audit import AuditPage
from onrecord.server.auth import Viewer, identify
from onrecord.server.inputs import Paging, Period
from onrecord.server.responses import Json, api_router

router = api_router("Reading")
_POLL_S, _POLLS_A_HEARTBEAT = 0.25, 60
_LARGEST = 2**62
_MEDIA_TYPE = "text/event-stream"


class AuditQuery(Paging, Period):
    kind: str | None = Field(None, description="About records of this kind, such as registrations or reviews.")
    actor: str | None = Field(None, description="By this person or token. Whole words of the name will do.")
    asset: str | None = Field(None, description="The versions and go-lives of this asset: name, or name@3.")
    subject: str | None = Field(None, description="About this claim or customer.")
    record: str | None = Field(None, description="This record's history, with its go-lives, replays and sign-offs.")
    routine: bool = Field(False, description="Also each execution, step and score.")


@router.get("/audit", response_model=AuditPage)
def read_audit_trail(requester: Viewer, query: Annotated[AuditQuery, Query()]) -> Json:
    """Says who did what and when, in words, newest first."""
    return Json(requester.workspace.audit(**query.given()))


@router.get("/events/stream", response_class=StreamingResponse, responses={200: {"content": {_MEDIA_TYPE: {}}}})
def stream_events(
    requester: Viewer,
    request: Request,
    after: Annotated[int, Query(ge=-1, le=_LARGEST, description="Start after this event. The first is 0.")] = -1,
    follow: Annotated[bool, Query(description="Stay open for new events.")] = True,
    last_event_id: Annotated[int | None, Header(ge=-1, le=_LARGEST, description="Wins over `after`.")] = None,
) -> StreamingResponse:
    """Streams the events oldest first, each once, with its `sequence` as the event's id."""

    def read(sequence: int) -> list[View] | None:
        """Returns the next events, or None to end. It checks the credential last, so none follows a revocation."""
        try:
            events = requester.workspace.events_after(sequence)
            return events if identify(request) else None
        except StoreUnavailable:
            return None  # the client comes back with Last-Event-ID

    async def messages(sequence: int) -> AsyncIterator[bytes]:
        yield b"retry: 2000\n\n"
        idle = 0
        while not request.app.state.stopping.is_set():
            events = await run_in_threadpool(read, sequence)
            if events:
                yield b"".join(b"id: %d\ndata: %s\n\n" % (one["sequence"], encode(one)) for one in events)
                sequence = events[-1]["sequence"]
            elif events is None or not follow:
                return
            else:
                await asyncio.sleep(_POLL_S)
                if (idle := idle + 1) % _POLLS_A_HEARTBEAT == 0:
                    yield b":\n\n"  # or a proxy closes a quiet stream

    start = after if last_event_id is None else last_event_id
    return StreamingResponse(messages(start), media_type=_MEDIA_TYPE, headers={"X-Accel-Buffering": "no"})
