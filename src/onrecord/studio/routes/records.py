"""What any record has: an address, its downloads, and for some a sign-off."""

from contextlib import suppress
from typing import Literal

from fastapi import HTTPException, Request, Response

from onrecord.domain.errors import BadInput
from onrecord.domain.ids import short_id
from onrecord.domain.values import encode
from onrecord.domain.views import View
from onrecord.evidence.registry import may_read
from onrecord.present.reports import MEDIA_TYPES
from onrecord.server.auth import Editor, Requester, Viewer
from onrecord.studio.formats import address, url
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, download, go, page, page_router
from onrecord.studio.routes.leaderboards import leaderboard_page
from onrecord.studio.routes.monitors import alert_page
from onrecord.studio.routes.replays import replay_page, study_page

router = page_router()
_REVIEWED = {"lb": leaderboard_page, "rpl": replay_page, "study": study_page, "alert": alert_page}


@router.get("/find")
def find(requester: Viewer, typed: Typed) -> Response:
    """Goes to an id's record, and takes anything else for a subject."""
    with suppress(BadInput):
        return go(url(requester.workspace.browse.whole_id(typed["find"].strip())))
    return go(address("/executions", subject=typed.optional("find")))


@router.get("/records/{id}")
def record_page(request: Request, requester: Viewer, id: str) -> Response:
    record = _readable(requester, id)
    own = url(record["id"])
    return page(request, "record", record=record) if own.startswith("/records/") else go(own)


def _readable(requester: Requester, id: str) -> View:
    if not may_read(requester.principal.role, id):
        raise HTTPException(403, "Only an admin can read this record.")
    return requester.workspace.show(id)


@router.get("/records/{id}/json")
def record_as_json(requester: Viewer, id: str) -> Response:
    record = _readable(requester, id)
    return download([encode(record)], f"{short_id(record['id'])}.json", "application/json")


@router.get("/records/{id}/report.{suffix}")
def record_as_report(requester: Viewer, id: str, suffix: Literal["html", "csv"]) -> Response:
    record_id, chunks = requester.workspace.report_chunks(id, f".{suffix}")
    return download(chunks, f"{short_id(record_id)}.{suffix}", MEDIA_TYPES[f".{suffix}"])


@router.post("/records/{id}/review")
def review(request: Request, requester: Editor, typed: Typed, id: str) -> Response:
    def sign() -> str:
        if typed["decision"] not in ("accept", "reject"):
            raise BadInput("Choose Accept or Reject.")
        signed = requester.workspace.review(id, accept=typed["decision"] == "accept", reason=typed["reason"])
        return url(signed["target_id"])

    if (own_page := _REVIEWED.get(id.partition("_")[0])) is None:
        raise HTTPException(404)
    return attempt(request, sign, lambda: own_page(request, requester, id))
