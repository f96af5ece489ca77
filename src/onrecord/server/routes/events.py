"""The tenant's ledger as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Header, Query, Request
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from onrecord.domain.errors import StoreUnavailable
from onrecord.domain.values import encode
from onrecord.domain.views import View
from onrecord.server.auth import Viewer, identify
from onrecord.server.responses import api_router

router = api_router("Reading")
_POLL_S, _POLLS_A_HEARTBEAT = 0.25, 60
_LARGEST = 2**62
_MEDIA_TYPE = "text/event-stream"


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
