"""Writes a signed bundle as a stream."""

import base64
import hashlib
import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any, cast

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import LargeBinary, func, select

from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, Conflict
from onrecord.domain.evidence import Erasure, Export, NotRecomputed, Places, TreeHead, overlap, places_as_content
from onrecord.domain.merkle import Span, Tree, consistency_spans, inclusion_spans, subtrees
from onrecord.evidence import bundle
from onrecord.evidence.bundle_verifying import verify_bundle
from onrecord.evidence.ledger import head_of, recorded_roots
from onrecord.evidence.pieces import stored_pieces
from onrecord.evidence.selection import Selection, beneath, of_subject
from onrecord.evidence.signing import CHECKPOINT, STATEMENT, sign
from onrecord.store.keys import key_id
from onrecord.store.pinned import Pinned, by_kind, snapshot
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES, events
from onrecord.store.writing import Write, write
from onrecord.work.listener import Listener, Progress

_CHECKPOINTS_PROVED = 1000


@dataclass(frozen=True)
class Contents:
    """Says what a bundle holds, for the page that tells people so."""

    chosen: Selection
    head: TreeHead
    key_id: str
    withheld: int
    erased: int


PageWriter = Callable[[Pinned, Contents], bytes]


def export(
    store: Store,
    key: Ed25519PrivateKey,
    file: IO[bytes],
    record: str | None,
    subject: str | None,
    page: PageWriter,
    listener: Listener,
) -> Export:
    """Writes a bundle to an empty file that is open for reading too. Hand the file on only if this returns."""
    with snapshot(store) as now:
        chosen = of_subject(now, subject) if subject else beneath(now, now.resolve(record or ""))
        erasures = {one.id for one in now.find(Erasure)}
        disclosed = write_bundle(now, chosen, key, file, page, listener)
    try:
        verify_bundle(file, [key.public_key()], None, listener)  # nothing is vouched for that would not pass
    except NotRecomputed as gap:
        listener.warning(str(gap))
    file.seek(0)
    made = store.new(
        Export,
        target_id=chosen.target and chosen.target.id,
        bundle_digest="sha256:" + hashlib.file_digest(cast(Any, file), "sha256").hexdigest(),
        key_id=key_id(key.public_key()),
        records=len(chosen.records),
    )
    about = [Content.of("subject", subject, [("subject", subject)])] if subject else []
    with store.database.writing() as connection:
        [stored] = write(
            connection,
            store.tenant,
            store.actor,
            [Write("bundle.exported", made, [*about, *places_as_content(disclosed)])],
        )
        now = Pinned(store, connection)
        for since in {one.id for one in now.find(Erasure)} - erasures:
            if any(overlap(disclosed, piece.value) for piece in now.pieces(since, "places")):
                raise Conflict("Some of this was erased during the export, so no bundle was made. Export it again.")
    return cast(Export, stored)


def write_bundle(
    store: Pinned, chosen: Selection, key: Ed25519PrivateKey, file: IO[bytes], page: PageWriter, listener: Listener
) -> Places:
    """Gives the places whose content it disclosed."""
    size, last = store.ledger_size(), _last_events(store, chosen.records)
    leaves = sorted(last.values())
    target = last.get(chosen.target.id) if chosen.target else None
    path = [] if target is None else inclusion_spans(target, size)
    earlier = {old: consistency_spans(old, size) for old in sorted(recorded_roots(store))[-_CHECKPOINTS_PROVED:]}
    tree = Tree([*_gaps(leaves, size), *path, *(span for spans in earlier.values() for span in spans)])
    head = head_of(store, tree)

    def hashes(spans: list[Span]) -> list[str]:
        return [tree.hash_of(span).hex() for span in spans]

    proofs = bundle.Proofs(
        inclusion=None if target is None else bundle.Inclusion(leaf=target, path=hashes(path)),
        consistency={old: hashes(spans) for old, spans in earlier.items()},
    )
    records = _Records(store, chosen, listener)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        files = [
            _add(archive, bundle.HEAD, [sign(head, CHECKPOINT, key)]),
            _add(archive, bundle.LEDGER, _ledger(store, tree, leaves)),
            _add(archive, bundle.RECORDS, records.lines()),
            _add(archive, bundle.PROOFS, [proofs.model_dump_json().encode()]),
        ]
        contents = Contents(chosen, head, key_id(key.public_key()), sum(records.withheld.values()), records.erased)
        files.append(_add(archive, bundle.REPORT, [page(store, contents)]))
        predicate = bundle.Predicate(
            head=head,
            target=chosen.target.id if chosen.target else None,
            exported_by=store.actor,
            records=len(chosen.records),
            withheld=records.withheld,
        )
        statement = bundle.Statement.model_validate({"subject": files, "predicate": predicate})
        archive.writestr(bundle.ENVELOPE, sign(statement, STATEMENT, key))
    if bundle.too_compressed(sum(member.file_size for member in archive.infolist()), file.tell()):
        _store_uncompressed(file)
    return records.disclosed


def _last_events(store: Pinned, ids: set[str]) -> dict[str, int]:
    query = select(events.c.record_id, func.max(events.c.sequence)).group_by(events.c.record_id)
    pages = (store.rows(query.where(*store.where(events, record_id=page))) for page in batches(ids))
    return {key: sequence for rows in pages for key, sequence in rows}


def _gaps(leaves: list[int], size: int) -> Iterator[Span]:
    return ((left + 1, right) for left, right in pairwise([-1, *leaves, size]))


def _line(**fields: Any) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def _ledger(store: Pinned, tree: Tree, leaves: list[int]) -> Iterator[bytes]:
    """Writes the chosen events, and between them the fewest hashes that complete the tree: one proof for them all."""
    query = select(events.c.body.cast(LargeBinary)).order_by(events.c.sequence)
    bodies = (
        row[0] for page in batches(leaves) for row in store.rows(query.where(*store.where(events, sequence=page)))
    )
    for gap in _gaps(leaves, tree.size):
        for start, stop in subtrees(*gap):
            yield _line(leaves=stop - start, hash=tree.hash_of((start, stop)).hex())
        if (body := next(bodies, None)) is not None:
            yield _line(event=body.decode(errors="replace"))


class _Records:
    def __init__(self, store: Pinned, chosen: Selection, listener: Listener) -> None:
        self.store, self.chosen, self.listener = store, chosen, listener
        self.disclosed: Places = {}
        self.withheld: dict[str, int] = {}
        self.erased = 0

    def lines(self) -> Iterator[bytes]:
        store, done = self.store, 0
        for kind, ids in by_kind(self.chosen.records):
            table, pieces = TABLES[kind], stored_pieces(store, ids)
            query = select(table.c.id, table.c.body.cast(LargeBinary)).where(*store.where(table, id=ids))
            for key, body in sorted(map(tuple, store.rows(query))):
                yield _line(record=body.decode(errors="replace"))
                yield from (self._piece(*piece) for piece in pieces.of(key))
            done += len(ids)
            self.listener.progress(Progress("Exporting", done, len(self.chosen.records)))

    def _piece(self, owner: str, position: int, piece: Content) -> bytes:
        known = {"slot": piece.slot, "commitment": piece.commitment.hex()}
        if piece.data is None:
            self.erased += 1
            return _line(**known, absent="erased")
        if not self.chosen.discloses(owner, position):
            self.withheld[owner] = self.withheld.get(owner, 0) + 1
            return _line(**known, absent="withheld")
        self.disclosed.setdefault(owner, set()).add(position)
        known["salt"] = (piece.salt or b"").hex()
        try:
            return _line(**known, data=piece.data.decode())
        except UnicodeDecodeError:
            return _line(**known, base64=base64.b64encode(piece.data).decode())


def _add(archive: zipfile.ZipFile, name: str, chunks: Iterable[bytes]) -> bundle.File:
    hasher, size = hashlib.sha256(), 0
    with archive.open(name, "w", force_zip64=True) as member:
        for chunk in chunks:
            hasher.update(chunk)
            size += member.write(chunk)
            if size > bundle.MAX_EXPANDED_BYTES:
                raise BadInput("The bundle would expand to more than 32 GiB, which is the limit. Export its parts.")
    return bundle.File(name=name, digest={"sha256": hasher.hexdigest()}, annotations={"bytes": size})


def _store_uncompressed(file: IO[bytes]) -> None:
    """Repacks a bundle whose content is so repetitive that a verifier would take it for a zip bomb."""
    with tempfile.TemporaryFile() as packed:
        file.seek(0)
        shutil.copyfileobj(file, packed)
        file.seek(0)
        file.truncate()
        with zipfile.ZipFile(packed) as old, zipfile.ZipFile(file, "w") as new:
            for name in old.namelist():
                with old.open(name) as source, new.open(name, "w", force_zip64=True) as copy:
                    shutil.copyfileobj(source, copy)
