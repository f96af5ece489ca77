"""A record as a file to download."""

from collections.abc import Iterator
from typing import Annotated, Literal

from fastapi import Query
from fastapi.responses import StreamingResponse

from onrecord.present.reports import MEDIA_TYPES, report_chunks
from onrecord.server.auth import Viewer
from onrecord.server.inputs import Id
from onrecord.server.responses import api_router
from onrecord.store.store import batches

router = api_router("Reading")
Format = Annotated[Literal["html", "md", "csv", "jsonl", "xml"], Query(description="xml is JUnit.")]
_CONTENT: dict[str, object] = {media_type.partition(";")[0]: {} for media_type in MEDIA_TYPES.values()}


@router.get("/reports/{id}", response_class=StreamingResponse, responses={200: {"content": _CONTENT}})
def download_report(caller: Viewer, id: Id, format: Format = "html") -> StreamingResponse:
    """What `onrecord report` writes for this record. Rows are sent as they are read."""
    store = caller.workspace.store
    record = store.resolve(id)
    chunks = report_chunks(store, record, f".{format}")
    headers = {"Content-Disposition": f'attachment; filename="{record.id}.{format}"'}
    return StreamingResponse(_gathered(chunks), headers=headers, media_type=MEDIA_TYPES[f".{format}"])


def _gathered(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Each piece costs a trip to a thread, which is dear for a single row."""
    return (b"".join(batch) for batch in batches(chunks, 64))
