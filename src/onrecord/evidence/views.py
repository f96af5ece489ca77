"""Checkpoints, exports, holds, erasures and retention periods as JSON."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.domain.evidence import Checkpoint, Erasure, Export, Hold, Places, Retention, TreeHead, add_places
from onrecord.domain.views import RecordView, View, copied, dump_of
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


# The answers of operations


class SignedCheckpoint(CheckpointView):
    signed: dict[str, Any]


class PlacedHold(HoldView):
    known: NotRequired[Annotated[bool, Field(description="Whether anything is on record about the subject.")]]


class RetiredKey(TypedDict):
    key_id: str
    pem: str


class PublicKey(RetiredKey):
    retired: list[RetiredKey]


class VerifiedWorkspace(TypedDict):
    verified: Literal[True]
    tenant: str
    events: int
    root: str
    records: int
    pieces: int
    erased: int
    checkpoint: Annotated[View, dump_of(TreeHead)] | None
    not_proved: list[str]


class SignOff(TypedDict):
    decision: Literal["accept", "reject"]
    by: str
    at: str
    of: str


class BundleSummary(TypedDict):
    of: Annotated[str, Field(description="In words, such as `a replay of the execution of decide`.")]
    subjects: Annotated[list[str], Field(description="The first 20 that its executions disclose.")]
    subject_count: int
    first_execution_at: Annotated[str | None, Field(description="Of the original executions, and not their replays.")]
    last_execution_at: str | None
    sign_off: Annotated[SignOff | None, Field(description="The last one before the export.")]


class VerifiedBundle(VerifiedWorkspace, BundleSummary):
    target: str | None
    key_id: str
    exported_at: str
    exported_by: str
    withheld: int
    recomputed: str | None


class NotVerified(TypedDict):
    verified: Literal[False]
    problem: str
    record_id: str | None
    intact: bool


class MentionView(TypedDict):
    id: Annotated[str, Field(description="A record, or a trace that is not yet sealed.")]
    slot: str | None
    position: int | None
    where: Annotated[str, Field(description="In words, such as `dataset claims@1, row 7` or `prompt triage@2, spec`.")]
    erasable: Annotated[bool, Field(description="False for a record's own field, such as a prompt or frozen code.")]


class ErasurePreview(TypedDict):
    id: Annotated[str | None, Field(description="The tombstone; null in a preview.")]
    erased: Annotated[bool, Field(description="Whether it took content, and left no mention of the subject.")]
    by: Literal["subject", "execution", "retention"]
    counts: dict[str, int]
    records: list[str]
    other_subjects: list[str]
    holds: list[HoldView]
    exports: list[ExportFields]
    undelivered: Annotated[list[str], Field(description="Experiments whose sender's machine still has a copy.")]
    shared_artifacts: list[str]
    mentions: Annotated[list[MentionView], Field(description="Where the subject is named after the erasure.")]
    cut_short: bool


class _Stamp(TypedDict, total=False):
    """The keys that an answer has once it stands for a stored record."""

    tenant: str
    created_by: str
    created_at: str


class ErasureOutcome(ErasurePreview, _Stamp):
    wiped: Annotated[bool, Field(description="If false, the files still hold old pages. Repeat the request.")]
    complete: Annotated[bool, Field(description="Whether it is done: the files are wiped, and no mention is left.")]


class RetentionStatus(_Stamp):
    id: str | None
    days: Annotated[int | None, Field(description="Null while retention is off.")]
    reason: NotRequired[str | None]
    due: NotRequired[dict[str, int] | None]
    erased: NotRequired[dict[str, int] | None]
    wiped: NotRequired[bool]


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
