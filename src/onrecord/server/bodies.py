"""Reads a request's body, unzipped and within a limit."""

import gzip
import io
import zlib

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool

from onrecord.domain.limits import MIB

MAX_BODY_BYTES = 64 * MIB
MAX_ANONYMOUS_BODY_BYTES = MIB // 16  # enough to sign in


async def read_body(request: Request, limit: int) -> bytes:
    coding = request.headers.get("content-encoding", "identity").strip().lower()
    if coding not in ("identity", "gzip"):
        raise HTTPException(415, "Send the body as it is, or with gzip.", {"Accept-Encoding": "gzip"})
    _check_size(int(request.headers.get("content-length", 0)), limit)
    body = io.BytesIO()
    async for chunk in request.stream():
        body.write(chunk)
        _check_size(body.tell(), limit)
    return await run_in_threadpool(_unzip, body, limit) if coding == "gzip" else body.getvalue()


def _unzip(body: io.BytesIO, limit: int) -> bytes:
    body.seek(0)
    try:
        data = gzip.GzipFile(fileobj=body).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise HTTPException(400, "The body is marked as gzip, but is not whole gzip.") from None
    _check_size(len(data), limit)
    return data


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        named = f"{limit // MIB} MiB after decompression" if limit >= MIB else f"{limit // 1024} KiB before sign-in"
        raise HTTPException(413, f"The body is over the limit of {named}. Send less at a time.")
