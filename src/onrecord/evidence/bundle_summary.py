"""Says what a bundle is evidence of, about whom and from when, from the records that verification has checked."""

from onrecord.domain.content import Content
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.record import Record
from onrecord.domain.replays import Replay, Review
from onrecord.evidence.audit_wording import name_of
from onrecord.evidence.views import BundleSummary, SignOff
from onrecord.store.store import Store

_NAMED = 20


class Summarising:
    def __init__(self, target: str | None) -> None:
        self._target = target
        self._subjects: set[str] = set()
        self._started: list[str] = []
        self._reviews: list[tuple[int, Review]] = []

    def add(self, record: Record, leaf: int) -> None:
        if isinstance(record, WorkflowExecution) and self._is_original(record):
            moments = [*self._started, record.started_at]
            self._started = [min(moments), max(moments)]
        elif isinstance(record, Review):
            self._reviews.append((leaf, record))

    def add_content(self, record: Record, piece: Content) -> None:
        is_summary = piece.slot == "summary" and piece.data is not None
        if is_summary and isinstance(record, WorkflowExecution) and self._is_original(record):
            self._subjects.update(piece.value["subjects"])

    def _is_original(self, execution: WorkflowExecution) -> bool:
        return execution.origin != "replay" or execution.id == self._target

    def summary(self, store: Store) -> BundleSummary:
        target = store.resolve(self._target) if self._target else None
        first, last = self._started or (None, None)
        return {
            "of": name_of(store, target) if target else "one subject's records",
            "subjects": sorted(self._subjects)[:_NAMED],
            "subject_count": len(self._subjects),
            "first_execution_at": first,
            "last_execution_at": last,
            "sign_off": self._sign_off(store, target) if target else None,
        }

    def _sign_off(self, store: Store, target: Record) -> SignOff | None:
        """Finds the last sign-off of the target. An execution is signed off through a replay of it."""
        signed = {target.id, *store.ids_where(Replay, "source_execution_id", [target.id])}
        for _, review in sorted(self._reviews, key=lambda pair: pair[0], reverse=True):
            if review.target_id in signed:
                of = name_of(store, store.resolve(review.target_id))
                return {"decision": review.decision, "by": review.created_by, "at": review.created_at, "of": of}
        return None
