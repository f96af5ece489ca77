"""The outline of a review, and the reviews' place in what they sign off."""

from __future__ import annotations

from typing import TYPE_CHECKING

from onrecord.domain.ids import short_id
from onrecord.present.outline import Command, Outline, Section, View, Word, clip, made

if TYPE_CHECKING:
    from onrecord.experiments.leaderboard_views import ReviewView


def review(view: ReviewView) -> Outline:
    target = short_id(view["target_id"])
    tags = [f"of {target}", Word(view["decision"])]
    return Outline("Review", next=[["show", target]], record=view, tags=tags, lede=f"{made(view)}: {_reason(view)}")


def reviews(view: View) -> Section:
    lines = [f"{one['decision'].capitalize()}ed {made(one)}: {clip(_reason(one), 2000)}" for one in view["reviews"]]
    return Section("Reviews", lines)


def sign_off(view: View) -> Command:
    name = short_id(view["id"])
    return ["retry", name] if view.get("status") == "RUNNING" else ["review", name, "--accept", "--reason", "WHY"]


def with_more_budget(name: str, budget_usd: float | None) -> Command | None:
    return None if budget_usd is None else ["retry", name, "--budget-usd", "USD"]


def _reason(view: ReviewView) -> str:
    return str(view["reason"] or "The reason was erased.")
