"""Tells downstream systems that a leaderboard was accepted. It deploys nothing."""

from typing import Any

from onrecord.channels.notifying import notifications, subscribers
from onrecord.domain.executions import Setup
from onrecord.domain.experiments import ExperimentCandidate
from onrecord.domain.ids import short_id
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.replays import Review
from onrecord.domain.views import dumped
from onrecord.store.store import Store
from onrecord.store.writing import Write


def acceptance_notifications(store: Store, leaderboard: Leaderboard, review: Review) -> list[Write]:
    """Gives the writes to commit with an accepting review."""
    chosen = _recommended(store, leaderboard)
    data = {
        "leaderboard_id": leaderboard.id,
        "review_id": review.id,
        "experiment_id": leaderboard.experiment_id,
        "recommended": chosen,
    }
    what = f"{chosen['name']} ({chosen['confidence'].replace('_', ' ')})" if chosen else "no candidate"
    summary = f"The leaderboard {short_id(leaderboard.id)} was accepted. It recommends {what}."
    channels = subscribers(store, "leaderboard.accepted")
    return notifications(store, channels, "leaderboard.accepted", leaderboard.id, summary, data)


def _recommended(store: Store, leaderboard: Leaderboard) -> dict[str, Any] | None:
    standing = leaderboard.standing
    if (recommendation := standing.recommendation) is None:
        return None
    entry = next(entry for entry in standing.entries if entry.candidate == recommendation.candidate)
    candidate = store.get(ExperimentCandidate, entry.candidate_id)
    return {
        "candidate_id": candidate.id,
        "name": candidate.name,
        "candidate_hash": candidate.candidate_hash,
        "confidence": recommendation.confidence,
        "versions": [dumped(pin) for pin in store.get(Setup, candidate.setup_id).configuration.pins],
    }
