"""Verification, signed exports, legal holds, erasure and retention."""

import io
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, Any

from fastapi import Request, Response

from onrecord.domain.errors import BadInput
from onrecord.domain.evidence import VerificationFailed
from onrecord.domain.ids import short_id
from onrecord.domain.limits import MIB
from onrecord.domain.values import encode
from onrecord.present.outlines.evidence import bundle_facts
from onrecord.server.auth import Admin, Editor, Requester, Viewer
from onrecord.studio.forms import Typed
from onrecord.studio.pages import attempt, download, page, page_router
from onrecord.studio.routes.common import PAGE, searched

router = page_router()
_RECENT = 5


@router.get("/evidence")
def evidence_page(request: Request, requester: Viewer, typed: Typed) -> Response:
    workspace, is_admin = requester.workspace, requester.principal.role == "admin"
    return page(
        request,
        "evidence",
        holds=workspace.holds() if is_admin else [],
        retention=workspace.retention() if is_admin else None,
        files={"bundle": typed.upload("bundle")},
        released=workspace.browse.released_holds(None, _RECENT) if is_admin else None,
        erasures=workspace.page("erasures", limit=_RECENT) if is_admin else None,
    )


def _act(request: Request, requester: Requester, action: Callable[[], str | Response]) -> Response:
    return attempt(request, action, lambda: evidence_page(request, requester, request.state.fields))


def _verified(
    request: Request, verify: Callable[[], Mapping[str, Any]], bundle: str | None, key: str | None = None
) -> Response:
    try:
        found = verify()
    except VerificationFailed as failure:
        found = failure.view()
    return page(
        request,
        "verification",
        found=found,
        bundle=bundle,
        key=key,
        facts=bundle_facts(found) if "target" in found else [],
    )


@router.post("/evidence/verify")
def verify_records(request: Request, requester: Viewer, typed: Typed) -> Response:
    kept = typed.upload("checkpoint")
    verify = partial(requester.workspace.verify, checkpoint=kept.data if kept else None)
    return _act(request, requester, lambda: _verified(request, verify, None))


@router.post("/evidence/verify-bundle")
def verify_export(request: Request, requester: Viewer, typed: Typed) -> Response:
    def verify() -> Response:
        if (bundle := typed.upload("bundle")) is None:
            raise BadInput("Choose an export to check.")
        given, kept = typed.upload("key"), typed.upload("earlier")
        check = partial(
            requester.workspace.verify_bundle,
            io.BytesIO(bundle.data),
            key=given.data if given else _own_keys(requester),
            checkpoint=kept.data if kept else None,
        )
        return _verified(request, check, bundle.name, given.name if given else None)

    return _act(request, requester, verify)


def _own_keys(requester: Requester) -> bytes:
    key = requester.workspace.public_key()
    return "".join(one["pem"] for one in (key, *key["retired"])).encode()


@router.post("/evidence/key")
def download_key(requester: Viewer) -> Response:
    """Gives the public key. It is a POST because the first request makes the key."""
    return download([requester.workspace.public_key()["pem"].encode()], "onrecord.pem", "application/x-pem-file")


@router.post("/evidence/checkpoint")
def download_checkpoint(requester: Editor) -> Response:
    made = requester.workspace.checkpoint()
    return download([encode(made["signed"])], f"{short_id(made['id'])}.json", "application/json")


@router.post("/evidence/export")
def download_export(request: Request, requester: Editor, typed: Typed) -> Response:
    def chunks(file: IO[bytes]) -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(partial(file.read, MIB), b"")

    def export() -> Response:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - the response closes it
        try:
            made = requester.workspace.export(typed.optional("record"), subject=typed.optional("person"), output=file)
        except BaseException:
            file.close()
            raise
        return download(chunks(file), f"{short_id(made['target_id'] or made['id'])}.zip", "application/zip")

    return _act(request, requester, export)


@router.post("/evidence/holds")
def new_hold(request: Request, requester: Admin, typed: Typed) -> Response:
    def place() -> Response:
        hold = requester.workspace.hold(subject=typed["held"], reason=typed["matter"])
        return page(request, "hold", hold=hold, meant=requester.workspace.browse.subjects_like(typed["held"]))

    return _act(request, requester, place)


@router.post("/evidence/holds/{id}/release")
def end_hold(request: Request, requester: Admin, typed: Typed, id: str) -> Response:
    def release() -> str:
        requester.workspace.release_hold(id, reason=typed[f"release_{id}"])
        return "/evidence#holds"

    return _act(request, requester, release)


@router.get("/evidence/erase")
def erasure_form(request: Request, requester: Admin, typed: Typed) -> Response:
    return page(request, "erasure", erasure=None, meant=requester.workspace.browse.subjects_like(typed["subject"]))


@router.post("/evidence/erase")
def erase_content(request: Request, requester: Admin, typed: Typed) -> Response:
    """Previews an erasure, or carries it out once it is confirmed."""

    def erase() -> Response:
        whose = typed.filled("subject", "execution")
        erasure = requester.workspace.erase(
            **whose, reason=typed["reason"], mentions="mentions" in typed, confirm="confirm" in typed
        )
        browse = requester.workspace.browse
        records = browse.described(erasure["records"])
        named = browse.described([*erasure["undelivered"], *erasure["shared_artifacts"]])["others"]
        names = {one["id"]: one["name"] for some in named.values() for one in some}
        meant = [] if "confirm" in typed else browse.subjects_like(typed["subject"])
        mentioning = browse.described(list({one["id"] for one in erasure["mentions"] if "_" in one["id"]}))
        return page(
            request, "erasure", erasure=erasure, records=records, names=names, meant=meant, mentioning=mentioning
        )

    return attempt(request, erase, lambda: erasure_form(request, requester, typed))


@router.get("/evidence/erasures")
def past_erasures(request: Request, requester: Admin, typed: Typed) -> Response:
    found = searched(lambda: requester.workspace.page("erasures", cursor=typed.optional("cursor"), limit=PAGE))
    return page(request, "erasures", found=found)


@router.get("/evidence/holds/released")
def released_holds(request: Request, requester: Admin, typed: Typed) -> Response:
    found = searched(lambda: requester.workspace.browse.released_holds(typed.optional("cursor"), PAGE))
    return page(request, "released_holds", found=found)


@router.post("/evidence/retention")
def change_retention(request: Request, requester: Admin, typed: Typed) -> Response:
    def change() -> str | Response:
        days = typed.whole("days", "The period")
        period = requester.workspace.set_retention(days, reason=typed["grounds"], confirm="confirm" in typed)
        return "/evidence#retention" if period["id"] else page(request, "retention", period=period)

    return _act(request, requester, change)
