"""A record as a file to download."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Literal

from fastapi import Query
from fastapi.responses import StreamingResponse

from onrecord.present.reports import MEDIA_TYPES
from onrecord.server.auth import Viewer
from onrecord.server.inputs import Id
from onrecord.server.responses import api_router

router = api_router("Reading")
Format = Annotated[Literal["html", "md", "csv", "jsonl", "xml"], Query(description="xml is JUnit.")]
_CONTENT: dict[str, object] = {media_type.partition(";")[0]: {} for media_type in MEDIA_TYPES.values()}


@router.get("/reports/{id}", response_class=StreamingResponse, responses={200: {"content": _CONTENT}})
def download_report(requester: Viewer, id: Id, format: Format = "html") -> StreamingResponse:
    """Gives the file that `onrecord report` writes for this record. Rows are sent as they are read."""
    record_id, chunks = requester.workspace.report_chunks(id, f".{format}")
    headers = {"Content-Disposition": f'attachment; filename="{record_id}.{format}"'}
    return StreamingResponse(_gathered(chunks), headers=headers, media_type=MEDIA_TYPES[f".{format}"])


def _gathered(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Joins chunks, since each one costs a trip to a thread, which is dear for a single row."""
    while batch := list(islice(chunks, 64)):
        yield b"".join(batch)
