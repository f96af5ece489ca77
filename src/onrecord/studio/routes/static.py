"""The files that every page loads."""

from pathlib import PurePath

from fastapi import HTTPException, Response

from onrecord.studio.pages import STATIC, page_router

router = page_router()
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@router.get("/static/{name}")
async def static_file(name: str) -> Response:
    if name not in STATIC:
        raise HTTPException(404)
    headers = {"Cache-Control": "public, max-age=31536000, immutable"}  # pages ask for it by its digest
    return Response(STATIC[name], headers=headers, media_type=_MEDIA_TYPES.get(PurePath(name).suffix))
