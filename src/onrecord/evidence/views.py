"""Checkpoints, exports, holds, erasures and retention periods as JSON."""

from typing import Literal

from onrecord.domain.evidence import Checkpoint, Erasure, Export, Hold, Places, Retention, add_places
from onrecord.domain.views import RecordView, copied
from onrecord.store.store import Store


class CheckpointView(RecordView):
    size: int
    root: str
    key_id: str


class ExportFields(RecordView):
    target_id: str | None
    bundle_digest: str
    key_id: str
    records: int


class ExportRow(ExportFields):
    subject: str | None


class ExportView(ExportRow):
    places: dict[str, list[int]]


class _HoldFields(RecordView):
    released_at: str | None
    released_by: str | None


class HoldView(_HoldFields):
    subject: str | None
    reason: str | None
    release_reason: str | None
    active: bool


class ErasureFields(RecordView):
    by: Literal["subject", "execution", "retention"]
    counts: dict[str, int]


class ErasureRow(ErasureFields):
    reason: str | None


class ErasureView(ErasureRow):
    places: dict[str, list[int]]


class RetentionView(RecordView):
    days: int | None
    reason: str | None


def checkpoint_view(_: Store, checkpoint: Checkpoint) -> CheckpointView:
    return copied(checkpoint, CheckpointView)


def export_rows(store: Store, exports: list[Export]) -> list[ExportRow]:
    return [{**copied(one, ExportFields), "subject": store.value(one.id, "subject")} for one in exports]


def export_view(store: Store, export: Export) -> ExportView:
    return {**export_rows(store, [export])[0], "places": _places(store, export.id)}


def hold_view(store: Store, hold: Hold) -> HoldView:
    said = {piece.slot: piece.value for piece in store.pieces(hold.id)}
    return {
        **copied(hold, _HoldFields),
        "subject": said["subject"],
        "reason": said["reason"],
        "release_reason": said.get("release_reason"),
        "active": not hold.sealed,
    }


def erasure_rows(store: Store, erasures: list[Erasure]) -> list[ErasureRow]:
    return [{**copied(one, ErasureFields), "reason": store.value(one.id, "reason")} for one in erasures]


def erasure_view(store: Store, erasure: Erasure) -> ErasureView:
    return {**erasure_rows(store, [erasure])[0], "places": _places(store, erasure.id)}


def retention_view(store: Store, period: Retention) -> RetentionView:
    return {**copied(period, RecordView), "days": period.days, "reason": store.value(period.id, "reason")}


def _places(store: Store, record_id: str) -> dict[str, list[int]]:
    places: Places = {}
    for piece in store.pieces(record_id, "places"):
        add_places(places, piece.value)
    return {owner: sorted(positions) for owner, positions in places.items()}
