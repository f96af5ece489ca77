"""A leaderboard as JSON, and the reviews that people give to it or to any other result."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.analysis.corrections import explained
from onrecord.analysis.wording import counted
from onrecord.domain.assets import Asset
from onrecord.domain.experiments import Criterion, EvaluationRun, Experiment
from onrecord.domain.leaderboards import (
    Correction,
    Entry,
    GateResult,
    Incumbent,
    Leaderboard,
    Package,
    Ranking,
    Recommendation,
)
from onrecord.domain.replays import Review
from onrecord.domain.views import MetricView, PinView, RecordView, View, copied, dump_of
from onrecord.experiments.incumbents import caution_for
from onrecord.experiments.labelling import count_sampled_labels
from onrecord.experiments.lifecycle import state_of
from onrecord.scoring.views import Calibrations, calibrations_for
from onrecord.store.ledger_order import in_ledger_order, latest
from onrecord.store.store import Store


class _ReviewFields(RecordView):
    target_id: str
    decision: Literal["accept", "reject"]


class ReviewView(_ReviewFields):
    reason: str | None


Reviews = Annotated[list[ReviewView], Field(description="Oldest first. The last one stands.")]


class _CriterionFields(TypedDict):
    evaluator_type: str
    evaluator_version: str
    metrics: list[MetricView]


class EvaluatorView(PinView, _CriterionFields):
    left_out: int


class _LeaderboardFields(TypedDict):
    tenant: str
    created_by: str
    created_at: str
    experiment_id: str
    ranking: Annotated[View, dump_of(Ranking)]
    unusable_metrics: Annotated[dict[str, str], Field(description="Those whose scores say nothing, and why.")]


class _StandingFields(TypedDict):
    analysis_revision: int
    strategy_package: Annotated[View, dump_of(Package)] | None
    direction: Literal["higher", "lower"]
    entries: list[Annotated[View, dump_of(Entry)]]
    recommendation: Annotated[View, dump_of(Recommendation)] | None
    reason: str
    gate: Annotated[View, dump_of(GateResult)] | None
    corrections: list[Annotated[View, dump_of(Correction)]]


class RankedRecords(TypedDict):
    run_ids: list[str]
    criterion_ids: list[str]
    evidence_digest: str
    label_ids: list[str]


class IncumbentView(TypedDict):
    candidate_id: str
    matched_cases: Annotated[int, Field(description="The cases on which its stored scores count.")]
    caution: Annotated[str | None, Field(description="Says so if those are fewer than the cases that it ran.")]


class Trial(TypedDict):
    cases: int
    of: int
    caution: str


class LeaderboardView(_LeaderboardFields, _StandingFields, Calibrations):
    id: Annotated[str | None, Field(description="Null in a preview.")]
    strategy: str
    evidence: RankedRecords
    trial: Annotated[Trial | None, Field(description="Null unless only the dataset's first cases were run.")]
    incumbents: list[IncumbentView]
    later_labels: Annotated[int, Field(description="Labels on its samples that came after it, and that it lacks.")]
    label_notes: list[str]
    reviews: Reviews
    evaluators: list[EvaluatorView]


def _incumbent_view(store: Store, incumbent: Incumbent) -> IncumbentView:
    matched = len(incumbent.cases) - incumbent.cases.count(None)
    caution = caution_for(store.get(EvaluationRun, incumbent.run_id), matched)
    return {"candidate_id": incumbent.candidate_id, "matched_cases": matched, "caution": caution}


def trial_of(store: Store, experiment: Experiment) -> Trial | None:
    limit, count = state_of(store, experiment.id).options.limit, store.get(Asset, experiment.dataset.id).spec["count"]
    if not limit or limit >= count:
        return None
    caution = (
        f"This is a trial on the first {limit:,} of {count:,} cases. "
        "They are no random sample, so the others may rank the candidates differently."
    )
    return {"cases": limit, "of": count, "caution": caution}


def last_accepted(store: Store, experiment_id: str) -> Leaderboard | None:
    """Returns the experiment's latest snapshot whose last review accepts it."""
    for snapshot in in_ledger_order(store, Leaderboard, newest_first=True, experiment_id=experiment_id):
        if (review := latest(store, Review, target_id=snapshot.id)) and review.decision == "accept":
            return snapshot
    return None


def review_view(store: Store, review: Review) -> ReviewView:
    return {**copied(review, _ReviewFields), "reason": store.value(review.id, "reason")}


def reviews_of(store: Store, target_id: str) -> Reviews:
    return [review_view(store, review) for review in in_ledger_order(store, Review, target_id=target_id)]


def evaluator_view(criterion: Criterion) -> EvaluatorView:
    return {
        **copied(criterion.evaluator, PinView),
        **copied(criterion, _CriterionFields),
        "left_out": len(criterion.left_out),
    }


def _label_notes(leaderboard: Leaderboard, later: int) -> list[str]:
    """Says what the recommendation's reason does not say of people's labels."""
    standing = leaderboard.standing
    notes = [note for note in map(explained, standing.corrections) if note not in standing.reason]
    if later > 0:
        notes.append(f"People have given {counted(later, 'label')} since, which a new leaderboard would use.")
    return notes


def leaderboard_view(store: Store, leaderboard: Leaderboard) -> LeaderboardView:
    used = store.find(Criterion, id=leaderboard.criterion_ids)
    ranked = list({one.metrics[0].name: one for one in used if one.basis}.values())  # a later one takes over the name
    later = count_sampled_labels(store, leaderboard.experiment_id) - len(leaderboard.label_ids)
    return {
        "id": leaderboard.id if leaderboard.revision else None,
        **copied(leaderboard, _LeaderboardFields),
        "strategy": leaderboard.ranking.strategy,
        **copied(leaderboard.standing, _StandingFields),
        "evidence": copied(leaderboard, RankedRecords),
        "trial": trial_of(store, store.get(Experiment, leaderboard.experiment_id)),
        "incumbents": [_incumbent_view(store, one) for one in leaderboard.incumbents],
        **calibrations_for(store, leaderboard, ranked),
        "later_labels": later,
        "label_notes": _label_notes(leaderboard, later),
        "reviews": reviews_of(store, leaderboard.id),
        "evaluators": [evaluator_view(one) for one in ranked],
    }
