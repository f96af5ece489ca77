"""Figures in plain words, the same in every reason and table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onrecord.domain.labels import MAX_SAMPLE
from onrecord.domain.metrics import COST, LATENCY

CLASS_NOTE = (
    "Recall is the share of a class's cases that were given it. Precision is the share of the answers giving a class "
    "that were right."
)
WORST_PRECISION_NOTE = (
    "An unreadable or missing answer is a miss in recall. Precision at worst, which a requirement goes by, counts it "
    "against every other class too."
)


def figure(name: str, value: float | None) -> str:
    if value is None:
        return "unknown"
    if name == LATENCY:
        return f"{value:,.0f} ms" if abs(value) >= 10 else f"{value:.1f} ms"
    return dollars(value) if name == COST else f"{value:.3f}"


def signed(name: str, value: float | None) -> str:
    return "" if value is None else ("+" if value > 0 else "") + figure(name, value)


def span(name: str, interval: Sequence[float] | None, spell: Callable[[str, float], str] = figure) -> str:
    return " to ".join(spell(name, end) for end in interval or [])


def what_would_help(name: str, scorer_error: float, labels_needed: int | None) -> str:
    """Says that the scorer's own error stands in the way, and what takes its place."""
    why = (
        "More cases will not help with a gap this small, because the scorer itself can favour one candidate by "
        f"{figure(name, scorer_error)}."
    )
    if labels_needed and labels_needed > MAX_SAMPLE:
        return f"{why} A judge or people's labels could find a larger gap that the scorer misses"
    sample = f"about {counted(labels_needed, 'case')}" if labels_needed else "cases"
    return f"{why} A judge would, or people's labels on a random sample of {sample}"


def entry_notes(entry: Mapping[str, Any]) -> list[str]:
    """Returns what a leaderboard's reader should know of one entry, beyond its figures."""
    counts = entry["counts"]
    odd = [
        f"{counts[key]:,} {key.replace('_', ' ')}"
        for key in ("failed", "unscored", "left_out", "cut_off", "reused")
        if counts[key]
    ]
    notes = [f"{entry['candidate']} {why}." for why in entry["why_not"]]
    if stop := entry["stop"]:
        money = "" if stop["saved_usd"] is None else f" and about {dollars(stop['saved_usd'])}"
        saved = f"which saved {counted(stop['executions_saved'], 'execution')}{money}"
        if stop["lost_to"]:
            notes[0] = f"{notes[0][:-1]} and was stopped, {saved}."
        else:
            notes.insert(0, f"{entry['candidate']} was stopped after {counted(stop['cases'], 'case')}, {saved}.")
    return [f"{entry['candidate']}: {', '.join(odd)}.", *notes] if odd else notes


def confusions_in(rows: Sequence[Mapping[str, Any]]) -> list[tuple[str, str, int]]:
    """Lists a confusion matrix's mistakes as the expected class, what was given, and how often, the commonest first."""
    given = [*(row["label"] for row in rows), "(unreadable)", "(missing)"]
    cells = (
        (row["label"], given[column], count)
        for place, row in enumerate(rows)
        for column, count in enumerate([*row["given"], row["unreadable"], row["missing"]])
        if count and column != place
    )
    return sorted(cells, key=lambda cell: -cell[2])


def is_of_a_class(name: str, entries: Sequence[Mapping[str, Any]]) -> bool:
    """Tells whether a name in an entry's `metrics` is one class's figure, which is shown with its `classes`."""
    labels = {row["label"] for entry in entries for rows in entry["classes"].values() for row in rows}
    return any(name.endswith((f"recall[{label}]", f"precision[{label}]")) for label in labels)


def unit_of(strategy: str) -> str:
    return {"latency": LATENCY, "cost": COST}.get(strategy, strategy)


def dollars(value: float) -> str:
    digits = next((places for places in range(2, 12) if abs(value) >= 10 ** (2 - places)), 2)
    whole, _, cents = f"{abs(value):,.{digits}f}".partition(".")
    return f"{'-' if value < 0 else ''}${whole}.{cents.rstrip('0'):0<2}"


def p_text(p_value: float) -> str:
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {p_value:.4f}" if 0.045 < p_value < 0.055 else f"p = {p_value:.2g}"


def listed(names: list[str], most: int = 5) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def scale_of(metric: Mapping[str, Any]) -> str:
    worst, best = (metric["low"], metric["high"])[:: 1 if metric["direction"] == "higher" else -1]
    return f"{metric['name']} goes from {worst:g} (worst) to {best:g} (best)"
