"""Verifies a bundle with nothing but a public key. It is read as data: nothing in it is run or extracted."""

import base64
import hashlib
import json
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO, Any, cast

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from sqlalchemy import Table
from sqlalchemy.exc import StatementError

from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput
from onrecord.domain.evidence import Erasure, Places, TreeHead, VerificationFailed, add_places
from onrecord.domain.limits import MIB
from onrecord.domain.merkle import Tree, leaf_hash, proves_consistency, proves_inclusion
from onrecord.domain.record import Event, Record
from onrecord.domain.values import digest
from onrecord.evidence import bundle
from onrecord.evidence.bundle_summary import Summarising
from onrecord.evidence.pieces import checked
from onrecord.evidence.recomputing import is_read, recompute
from onrecord.evidence.relations import references
from onrecord.evidence.signing import STATEMENT, check_is_checkpoint, opened, opened_checkpoint
from onrecord.evidence.views import VerifiedBundle
from onrecord.store.pinned import Pinned, scratch
from onrecord.store.store import load, type_of
from onrecord.store.tables import TABLES, contents
from onrecord.store.writing import columns_of
from onrecord.work.listener import Listener, Progress

_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError, StatementError)


def verify_bundle(
    file: IO[bytes], keys: Sequence[Ed25519PublicKey], checkpoint: bytes | None, listener: Listener
) -> VerifiedBundle:
    """Verifies a bundle, or raises VerificationFailed. A zip that is unsafe or past a limit is BadInput."""
    if checkpoint is not None:
        check_is_checkpoint(checkpoint)
    with bundle.open_bundle(file) as archive:
        # 1. A trusted key signed the statement, and the statement covers every file.
        statement, signer = opened(_whole(archive, bundle.ENVELOPE), STATEMENT, bundle.Statement, keys)
        _check_files(archive, statement)
        claimed = statement.predicate
        if opened_checkpoint(_whole(archive, bundle.HEAD), keys, claimed.head.tenant) != claimed.head:
            raise VerificationFailed("The bundle's checkpoint is not the tree head in its statement.")
        try:
            proofs = bundle.Proofs.model_validate_json(_whole(archive, bundle.PROOFS))
            # 2. The events are in the signed tree, and that tree continues the one that was kept.
            digests = _read_ledger(archive, claimed, proofs)
            kept = None if checkpoint is None else opened_checkpoint(checkpoint, keys, claimed.head.tenant)
            if kept:
                _check_consistency(kept, claimed.head, proofs)
            with scratch(claimed.head.tenant) as store:
                # 3. The records are those of the events, and the content is that of the records.
                reader = _Reader(store, claimed, digests)
                reader.read(_lines(archive, bundle.RECORDS), listener)
                # 4. The result follows from the records.
                gaps: list[str] = []
                result = recompute(store, store.resolve(claimed.target), gaps) if claimed.target else None
                summary = reader.summarising.summary(store)
        except _MALFORMED as error:
            raise VerificationFailed(f"The bundle is signed, but malformed ({type(error).__name__}).") from None
    counts = reader.counts
    if kept is None:
        gaps.append("No checkpoint was given, so the key's holder could have rewritten history before this export.")
    elif reader.newest >= kept.size:
        gaps.append("Some of these records came after the checkpoint, so it does not vouch for them.")
    if counts["withheld"] or counts["erased"]:
        gaps.append(f"Content not shown: {counts['withheld']:,} withheld, {counts['erased']:,} erased.")
    gaps.append("report.html is signed, but was not checked against the records. Rely on what is said here.")
    gaps.append("A bundle shows what was recorded, not that it is true or that nothing else was recorded.")
    return {
        "verified": True,
        "tenant": claimed.head.tenant,
        "target": claimed.target,
        **summary,
        "key_id": signer,
        "exported_at": claimed.head.at,
        "exported_by": claimed.exported_by,
        "events": claimed.head.size,
        "root": claimed.head.root,
        "records": counts["records"],
        "pieces": counts["pieces"],
        "erased": counts["erased"],
        "withheld": counts["withheld"],
        "recomputed": result,
        "checkpoint": kept.model_dump() if kept else None,
        "not_proved": gaps,
    }


def _whole(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(bundle.MAX_DOCUMENT_BYTES)  # bounded, whatever the zip says of its size


def _check_files(archive: zipfile.ZipFile, statement: bundle.Statement) -> None:
    if sorted(one.name for one in statement.subject) != sorted(bundle.SIGNED):
        raise VerificationFailed("The statement does not cover each of the bundle's files once.")
    for one in statement.subject:
        with archive.open(one.name) as member:
            same = archive.getinfo(one.name).file_size == one.annotations.get("bytes")
            if not same or hashlib.file_digest(cast(Any, member), "sha256").hexdigest() != one.digest.get("sha256"):
                raise VerificationFailed(f"{one.name} was changed after the bundle was signed.")


def _lines(archive: zipfile.ZipFile, name: str) -> Iterator[dict[str, Any]]:
    with archive.open(name) as member:
        while line := member.readline(bundle.MAX_LINE_BYTES + 1):
            if len(line) > bundle.MAX_LINE_BYTES:
                raise BadInput(f"A line of {name} is over {bundle.MAX_LINE_BYTES // MIB} MiB, which is the limit.")
            yield json.loads(line)


def _read_ledger(
    archive: zipfile.ZipFile, claimed: bundle.Predicate, proofs: bundle.Proofs
) -> dict[str, tuple[int, bytes]]:
    """Gives the leaf and the digest of each record that the ledger vouches for."""
    tree, head, digests = Tree(), claimed.head, {}
    root, target_proved = bytes.fromhex(head.root), claimed.target is None
    for line in _lines(archive, bundle.LEDGER):
        if "event" not in line:
            if len(hashed := bytes.fromhex(line["hash"])) != 32:
                raise ValueError
            tree.add(hashed, line["leaves"])
            continue
        event, hashed = Event.model_validate_json(line["event"]), leaf_hash(line["event"].encode())
        if (event.tenant, event.sequence) != (head.tenant, tree.size) or event.record_id in digests:
            raise VerificationFailed(f"Its event, number {event.sequence}, is out of place.", event.record_id)
        if event.record_id == claimed.target and (proof := proofs.inclusion) and proof.leaf == tree.size:
            target_proved = proves_inclusion([*map(bytes.fromhex, proof.path)], proof.leaf, hashed, head.size, root)
        digests[event.record_id] = event.sequence, event.record_digest.encode()
        tree.add(hashed)
    if (tree.size, tree.root) != (head.size, root):
        raise VerificationFailed("The bundle's events are not those of the signed tree.")
    if not target_proved:
        raise VerificationFailed("The bundle does not prove that it is in the signed tree.", claimed.target)
    return digests


def _check_consistency(kept: TreeHead, head: TreeHead, proofs: bundle.Proofs) -> None:
    if kept.size > head.size and kept.at > head.at:
        raise BadInput("That checkpoint is later than the bundle. Give one from before the export, or export again.")
    if 0 < kept.size < head.size and kept.size not in proofs.consistency:
        raise VerificationFailed(
            "The bundle has no proof that its ledger continues that checkpoint. Either the history was rewritten, "
            "or the checkpoint is not among the last 1,000 before the export."
        )
    proof = [*map(bytes.fromhex, proofs.consistency.get(kept.size, []))]
    if not proves_consistency(proof, kept.size, bytes.fromhex(kept.root), head.size, bytes.fromhex(head.root)):
        raise VerificationFailed("The bundle's ledger does not continue the checkpoint: it was rewritten or cut short.")


class _Reader:
    """Checks each record as it goes by, and keeps what a result is computed from."""

    def __init__(self, store: Pinned, claimed: bundle.Predicate, digests: dict[str, tuple[int, bytes]]) -> None:
        self.store, self.claimed, self.digests = store, claimed, digests
        self.counts: Counter[str] = Counter()
        self.summarising = Summarising(claimed.target)
        self.newest = max((leaf for leaf, _ in digests.values()), default=-1)
        self._withheld: Counter[str] = Counter()
        self._erased: Places = {}
        self._tombstones: Places = {}
        self._waiting: dict[Table, list[dict[str, Any]]] = {}

    def read(self, lines: Iterator[dict[str, Any]], listener: Listener) -> None:
        line, previous = next(lines, None), ""

        def pieces() -> Iterator[dict[str, Any]]:
            nonlocal line
            for line in chain(lines, [None]):
                if line is None or "record" in line:
                    return
                yield line

        while line:
            record = self._record(line["record"].encode(), previous)
            for position, piece in checked(record, enumerate(self._pieces(record, pieces()))):
                self._take(record, position, piece)
                self.summarising.add_content(record, piece)
            self.summarising.add(record, self.digests[record.id][0])
            previous = record.id
            self.counts["records"] += 1
            if not self.counts["records"] % 256:
                self._flush()
                listener.progress(Progress("Verifying", self.counts["records"], self.claimed.records))
        self._flush()
        self._check_accounts()

    def _record(self, body: bytes, previous: str) -> Record:
        key = json.loads(body)["id"]
        if key not in self.digests or digest(body).encode() != self.digests[key][1]:
            raise VerificationFailed("It is not what an event of the signed tree recorded.", key)
        if (kind := type_of(key)) is None:
            raise VerificationFailed("This onrecord does not know its kind. Verify with a later release.", key)
        record = load(kind, body)
        if key <= previous or record.tenant != self.store.tenant:
            raise VerificationFailed("It is out of place, repeated or of another tenant.", key)
        for other in references(record) if self.claimed.target else ():
            if other not in self.digests:
                raise VerificationFailed(f"It rests on {other}, which the bundle lacks.", key)
        self._waiting.setdefault(TABLES[kind], []).append(columns_of(record, body))
        return record

    def _pieces(self, record: Record, lines: Iterator[dict[str, Any]]) -> Iterator[Content]:
        for position, line in enumerate(lines):
            salt = data = None
            if (absent := line.get("absent")) is None:
                salt = bytes.fromhex(line["salt"])
                data = line["data"].encode() if "data" in line else base64.b64decode(line["base64"], validate=True)
            elif absent == "erased":
                add_places(self._erased, {record.id: [position]})
            else:
                self._withheld[record.id] += 1
            if len(line) != (3 if absent else 4) or absent not in (None, "erased", "withheld"):
                raise ValueError  # nothing may ride along unchecked
            self.counts[absent or "pieces"] += 1
            yield Content(line["slot"], bytes.fromhex(line["commitment"]), salt, data)

    def _take(self, record: Record, position: int, piece: Content) -> None:
        if isinstance(record, Erasure) and piece.slot == "places" and not piece.erased:
            add_places(self._tombstones, {key: at for key, at in piece.value.items() if key in self.digests})
        elif self.claimed.target and is_read(self.claimed.target, record, piece.slot):
            place = {"tenant": record.tenant, "owner": record.id, "position": position, "slot": piece.slot}
            row = place | {"commitment": piece.commitment, "salt": piece.salt, "data": piece.data}
            self.store.connection.execute(contents.insert(), row)

    def _flush(self) -> None:
        for table, rows in self._waiting.items():
            self.store.connection.execute(table.insert(), rows)
        self._waiting = {}

    def _check_accounts(self) -> None:
        if not self.counts["records"] == len(self.digests) == self.claimed.records:
            raise VerificationFailed(
                f"The bundle has {self.counts['records']:,} records and {len(self.digests):,} events, "
                f"and its statement says {self.claimed.records:,}."
            )
        for key in sorted(self._erased.keys() | self._tombstones.keys()):
            if self._erased.get(key) != self._tombstones.get(key):
                raise VerificationFailed("What it shows as erased is not what the bundle's erasures account for.", key)
        for key in sorted(self._withheld.keys() | self.claimed.withheld.keys()):
            if self._withheld[key] != self.claimed.withheld.get(key):
                raise VerificationFailed("It withholds other content than the signed statement declares.", key)
