"""Files that a workflow read. Their bytes are content, stored once however many executions saw them."""

import base64
import hashlib
import io
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from sqlalchemy import ColumnElement

from onrecord.domain.assets import Asset
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_ARTIFACT_BYTES, MIB
from onrecord.store.assets import put_version
from onrecord.store.outbox import MAX_SENT_BYTES, Outbox
from onrecord.store.store import Store
from onrecord.store.tables import TABLES
from onrecord.temporary_folders import note_temporary_folder

_CHUNK_BYTES = 3 * MIB


def put_artifact(store: Store, path: Path, copy: Path) -> Asset:
    """Works from a copy, so that what is stored is what the workflow reads even if the file changes."""
    limit = MAX_SENT_BYTES if isinstance(store, Outbox) else MAX_ARTIFACT_BYTES
    if not path.is_file() or path.stat().st_size > limit:
        raise BadInput(f"{path} is not a file of at most {limit // MIB} MiB. Read it in a read-only tool.")
    note_temporary_folder(store.database.home)
    shutil.copyfile(path, copy)
    with copy.open("rb") as file:
        return put_file(store, file)


def put_file(store: Store, file: io.BufferedReader | io.BytesIO) -> Asset:
    digest = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()

    def pieces() -> Iterator[Content]:
        file.seek(0)
        while chunk := file.read(_CHUNK_BYTES):
            yield Content.of("bytes", base64.b64encode(chunk).decode())
        yield Content.of("digest", {"digest": digest}, [("file", digest)])

    # A file's name may be personal, so it stands in the content of the executions that read it.
    return put_version(
        store, "artifact", "file", {"bytes": file.seek(0, io.SEEK_END)}, None, _with(store, digest), pieces
    )


def _with(store: Store, digest: str) -> ColumnElement[bool]:
    return TABLES[Asset].c.id.in_(store.owners_by("file", digest))


def find_artifact(store: Store, digest: str) -> Asset | None:
    return store.last(Asset, _with(store, digest), kind="artifact")


def keeping_artifacts(store: Store) -> AbstractContextManager[object]:
    """Keeps an outbox from removing an artifact between finding it and storing the execution that read it."""
    return store.artifacts_lock(shared=True) if isinstance(store, Outbox) else nullcontext()


def artifact_chunk(store: Store, asset_id: str, position: int) -> str | None:
    """Gives one chunk in base64. It is empty past the last, and None if the artifact was erased."""
    piece = store.at([(asset_id, position)]).get((asset_id, position))
    return piece.value if piece and piece.slot == "bytes" else ""


def read_artifact(store: Store, asset_id: str, copy: Path) -> bool:
    """Copies an artifact's bytes out. Gives False if it was erased."""
    with copy.open("wb") as file:
        for position in range(store.get(Asset, asset_id).content_count - 1):
            piece = store.at([(asset_id, position)])[asset_id, position]
            if piece.erased:
                return False
            file.write(base64.b64decode(piece.value))
    return True
