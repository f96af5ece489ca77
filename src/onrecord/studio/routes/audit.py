"""The audit trail, and any record's history."""

from fastapi import Request, Response

from onrecord.domain.views import View
from onrecord.server.auth import Viewer
from onrecord.studio.forms import Typed
from onrecord.studio.pages import page, page_router
from onrecord.studio.routes.common import PAGE, searched
from onrecord.studio.routes.executions import subjects_meant

router = page_router()
_FILTERS = ("kind", "actor", "since", "until", "asset", "subject", "record", "cursor")


@router.get("/events")
def audit_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    asked, routine = typed.filled(*_FILTERS), "routine" in typed

    def search() -> View:
        return dict(requester.workspace.audit(limit=2 * PAGE, routine=routine, **asked))

    found = searched(search)
    meant = subjects_meant(requester, found, asked)
    return page(request, "events", found=found, asked=asked, meant=meant, is_narrowed=bool(asked) or routine)
