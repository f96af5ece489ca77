"""The outline of a leaderboard: the ranks, every metric, and the recommendation with its reason."""

from __future__ import annotations

from typing import TYPE_CHECKING

from onrecord.analysis.wording import entry_notes, figure, is_of_a_class, p_text, signed, span, unit_of
from onrecord.domain.ids import short_id
from onrecord.domain.labels import MAX_SAMPLE
from onrecord.domain.metrics import COST, LATENCY
from onrecord.present.outline import (
    Column,
    Command,
    Depth,
    Finding,
    Mark,
    Note,
    Outline,
    Plot,
    Section,
    Table,
    View,
    Word,
    figures,
    when,
    wrapping,
)
from onrecord.present.outlines.classes import by_class
from onrecord.present.outlines.reviews import reviews, sign_off

if TYPE_CHECKING:
    from onrecord.experiments.leaderboard_views import LeaderboardView

_CONFIDENCES = {
    "clear": "{} is recommended, and its lead is more than chance.",
    "too_close": "{} ranks first, but its lead is too close to call.",
}


def leaderboard(board: LeaderboardView) -> Outline:
    tag = f"published {when(board['created_at'])} UTC" if board["id"] else "a preview, not stored"
    return Outline("Leaderboard", standing(board), after_ranking(board), "Leaderboard", board, [tag])


def after_ranking(board: LeaderboardView) -> list[Command | None]:
    entries = board["entries"]
    return [
        ["compare", *(short_id(entry["candidate_id"]) for entry in entries[1::-1])] if entries[1:] else None,
        _to_labels(board),
        ["follow-up", short_id(board["experiment_id"])] if board["trial"] else None,
        ["cases", short_id(board["experiment_id"])],
        ["report", short_id(board["id"]), "-o", "report.html"] if board["id"] else None,
        sign_off(board) if board["id"] else None,
    ]


def _to_labels(board: LeaderboardView) -> Command | None:
    """Returns the command that brings people's labels in, where a lead is within a scorer's error."""
    experiment, chosen = short_id(board["experiment_id"]), board["recommendation"]
    if board["later_labels"] > 0:
        return ["leaderboard", experiment, "--publish"]
    if not (needed := max((one["labels_needed"] or 0 for one in chosen["rivals"]), default=0) if chosen else 0):
        return None
    labelled = {one["metric"] for one in board["corrections"] if one["state"] == "corrected"}
    approximate = [one["name"] for some in board["evaluators"] for one in some["metrics"] if one.get("error")]
    names = [name for name in approximate if name not in labelled] or ["METRIC"]
    metric = board["strategy"] if board["strategy"] in names else names[0]
    cases = str(min(needed, MAX_SAMPLE, chosen["rivals"][0]["cases"] if chosen else needed))
    return ["sample", experiment, "--metric", metric, "--cases", cases, "-o", "labels.csv"]


def standing(board: LeaderboardView) -> list[Finding | Section]:
    chosen, gate = board["recommendation"], board["gate"]
    parts: list[Finding | Section] = [_ranks(board), _metrics(board)]
    parts += by_class(
        [
            (entry["candidate"], entry["classes"])
            for entry in sorted(board["entries"], key=lambda one: not one["eligible"])
        ]
    )
    if chosen:
        headline = _CONFIDENCES.get(chosen["confidence"], "{} is recommended, as the only eligible candidate.")
        word = Word(chosen["confidence"])
        parts += [
            _rivals(board),
            Finding("Recommendation", word, headline.format(chosen["candidate"]), board["reason"]),
        ]
    else:
        parts.append(Finding("Recommendation", Word("none"), "Nothing is recommended.", board["reason"]))
    if gate:
        sides = f"{gate['candidate'] or 'The recommended'} against {gate['against']}"
        parts.append(Finding("Gate", Word(gate["result"]), sides, gate["reason"]))
    fewer = [Note(one["caution"]) for one in board["incumbents"] if one["caution"]]
    caution = Note("This is a recommendation. Deploying is a separate decision.")
    trial = board["trial"] and board["trial"]["caution"]
    return [*parts, Section("", [trial, *fewer, caution if chosen else None]), reviews(board)]


def _has_lost(entry: View) -> bool:
    return bool(entry["stop"] and entry["stop"]["lost_to"])


def _ranks(board: LeaderboardView) -> Section:
    entries, unit, package = board["entries"], unit_of(board["strategy"]), board["strategy_package"]

    def mark(entry: View) -> Mark | None:
        if entry["score"] is None:
            return None
        first = entry["candidate"] == (board["recommendation"] or {}).get("candidate")
        is_fine = entry["eligible"] or _has_lost(entry)
        return Mark(entry["score"], entry["interval"] or [], "good" if first else "plain" if is_fine else "bad")

    score = Column(unit, figures=True, wraps=True)
    table = Table(
        [*figures("#"), wrapping("Candidate"), score, *figures("95% interval", "Scored"), "Eligible"],
        [
            [
                str(entry["rank"] or "–"),
                entry["candidate"],
                figure(unit, entry["score"]) if entry["comparable"] else "–",
                span(unit, entry["interval"]),
                f"{entry['counts']['scored']:,} of {entry['counts']['total']:,}",
                "yes" if entry["eligible"] else Word("stopped" if _has_lost(entry) else "no"),
            ]
            for entry in entries
        ],
        Plot([mark(entry) for entry in entries], unit, after=1),
    )
    notes = [
        f"{board['direction'].capitalize()} is better. Failed and unscored cases count at the worst value.",
        package and f"Ranked by {board['strategy']}, from {package['name']} {package['version']}.",
        *board["calibration_notes"],
        *board["label_notes"],
    ]
    remarks = [note for entry in entries for note in entry_notes(entry)]
    return Section(f"Ranking by {board['strategy']}", [table, *remarks, *(Note(note) for note in notes if note)])


def _metrics(board: LeaderboardView) -> Section:
    entries = board["entries"]
    known = dict.fromkeys(name for entry in entries for name, value in entry["metrics"].items() if value is not None)
    names = [name for name in known if name != unit_of(board["strategy"]) or name in entries[0]["corrected"]]
    names = [name for name in names if not is_of_a_class(name, entries[:1])]
    rows = [
        [one["candidate"], *(figure(name, one["metrics"][name]) if name in one["metrics"] else "–" for name in names)]
        for one in entries
    ]
    corrected = list(dict.fromkeys(name for entry in entries for name in entry["corrected"]))
    for row, one in zip(rows, entries, strict=True):
        row += [figure(name, one["corrected"][name]) if name in one["corrected"] else "–" for name in corrected]
    names += [f"{name} by people" for name in corrected]
    unknown = [f"{name} is unknown for every candidate." for name in (LATENCY, COST) if name not in known]
    return Section("Metrics", [Table([wrapping("Candidate"), *figures(*names)], rows if names else []), *unknown])


def _rivals(board: View) -> Section:
    rows = [
        [
            one["candidate"],
            signed(unit_of(board["strategy"]), one["lead"]),
            f"{one['cases']:,}",
            p_text(one["p_value"]),
            figure(unit_of(board["strategy"]), one["scorer_error"]) if one["scorer_error"] else "–",
            "yes" if one["beaten"] else "no",
        ]
        for one in board["recommendation"]["rivals"]
    ]
    table = Table(["Against", *figures("Lead", "Cases", "Paired test", "Scorer's error"), "Beaten"], rows)
    note = Note(
        "With other cases of the same kind, a score would probably fall within its 95% interval. "
        "Intervals can overlap while a lead is clear: the test compares the two case by case."
    )
    return Section("The recommended candidate against each rival", [table, note] if rows else [], Depth.APPENDIX)
