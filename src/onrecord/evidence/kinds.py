"""Declares the records that signing, export, holds, erasure and retention leave behind."""

from onrecord.domain.content import Content
from onrecord.domain.evidence import Checkpoint, Erasure, Export, Hold, Retention
from onrecord.domain.record import Record
from onrecord.evidence import views
from onrecord.store.erasure import ERASED
from onrecord.store.kinds import Kind, Link


def _subject(_: Record, piece: Content) -> list[tuple[str, str]]:
    return [("subject", piece.value)] if piece.slot == "subject" else []


def _emptied(_: Erasure, piece: Content) -> list[tuple[str, str]]:
    return [(ERASED, owner) for owner in piece.value] if piece.slot == "places" else []


CHECKPOINT = Kind(Checkpoint, "checkpoint", "checkpoints", views.checkpoint_view, exported=False)
EXPORT = Kind(
    Export,
    "export",
    "exports",
    views.export_view,
    readers=["admin"],
    links=[Link("target_id", "names")],  # it outlives an erasure, to say who was given what was erased
    rows=views.export_rows,
    content={"subject": "personal", "places": "impersonal"},
    lookups=_subject,
    ages_from="created_at",
    exported=False,
)
HOLD = Kind(
    Hold,
    "hold",
    "holds",
    views.hold_view,
    readers=["admin"],
    content={"subject": "personal", "reason": "personal", "release_reason": "personal"},
    lookups=_subject,
    ages_from="released_at",
    exported=False,
)
ERASURE = Kind(
    Erasure,
    "erasure",
    "erasures",
    views.erasure_view,
    readers=["admin"],
    rows=views.erasure_rows,
    content={"reason": "personal", "places": "impersonal", "marks": "impersonal"},
    lookups=_emptied,
)
RETENTION = Kind(
    Retention,
    "retention period",
    "retentions",
    views.retention_view,
    readers=["admin"],
    content={"reason": "personal"},
    exported=False,
)
