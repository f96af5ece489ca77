"""A person's accept or reject."""

from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.ids import short_id
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.monitors import Alert
from onrecord.domain.record import Record, required_reason
from onrecord.domain.replays import DriftStudy, Replay, Review
from onrecord.domain.ways_out import WayOut
from onrecord.experiments.announcing import acceptance_notifications
from onrecord.store.store import Store
from onrecord.store.writing import Write


def review(store: Store, target: Record, accept: bool, reason: str) -> Review:
    if not isinstance(target, Leaderboard | Replay | DriftStudy | Alert):
        raise BadInput(
            "Only a leaderboard (lb_…), replay (rpl_…), drift study (study_…) or alert (alert_…) can be reviewed."
        )
    if isinstance(target, Alert) and (first := store.last(Review, target_id=target.id)):
        raise Forbidden(f"{first.created_by} has {first.decision}ed {short_id(target.id)} already, which closed it.")
    if not target.sealed:
        raise Forbidden(f"{short_id(target.id)} has no result to review yet.", WayOut("retry", id=short_id(target.id)))
    if isinstance(target, DriftStudy) and target.status == "CANCELLED":
        raise Forbidden(f"{short_id(target.id)} was cancelled, so it has no result to review.")
    signed = store.new(Review, target_id=target.id, decision="accept" if accept else "reject")
    writes = [Write("review.created", signed, [Content.of("reason", required_reason(reason, "A review"))])]
    if accept and isinstance(target, Leaderboard):
        writes += acceptance_notifications(store, target, signed)
    store.commit(writes)
    return store.get(Review, signed.id)
