"""Files that a workflow read. Their bytes are content, stored once however many executions saw them."""

import base64
import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from onrecord.domain.assets import Asset
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_ARTIFACT_BYTES, MIB
from onrecord.store.assets import put_version
from onrecord.store.store import Store
from onrecord.store.tables import TABLES

_CHUNK_BYTES = 3 * MIB


def put_artifact(store: Store, path: Path, copy: Path) -> Asset:
    """Works from a copy, so that what is stored is what the workflow reads even if the file changes."""
    if not path.is_file() or path.stat().st_size > MAX_ARTIFACT_BYTES:
        raise BadInput(f"{path} is not a file of at most {MAX_ARTIFACT_BYTES // MIB} MiB. Read it in a read-only tool.")
    shutil.copyfile(path, copy)
    with copy.open("rb") as file:
        digest = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()

    def pieces() -> Iterator[Content]:
        with copy.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield Content.of("bytes", base64.b64encode(chunk).decode())
        yield Content.of("digest", {"digest": digest}, [("file", digest)])

    same = TABLES[Asset].c.id.in_(store.owners_by("file", digest))
    # A file's name may be personal, so it stands in the content of the executions that read it.
    return put_version(store, "artifact", "file", {"bytes": copy.stat().st_size}, None, same, pieces)


def read_artifact(store: Store, asset_id: str, copy: Path) -> bool:
    """False if it was erased."""
    with copy.open("wb") as file:
        for position in range(store.get(Asset, asset_id).content_count - 1):
            piece = store.at([(asset_id, position)])[asset_id, position]
            if piece.erased:
                return False
            file.write(base64.b64decode(piece.value))
    return True
