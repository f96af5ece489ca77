"""A leaderboard: the ranks, every metric, and the recommendation with its reason."""

from typing import Any

from onrecord.analysis.wording import entry_notes, figure, unit_of
from onrecord.cli.terminal import Page, status, text, when
from onrecord.domain.ids import short_id
from onrecord.domain.metrics import COST, LATENCY

_NAME_ROOM = 30


def render_leaderboard(page: Page, board: dict[str, Any]) -> None:
    made = f"published {when(board['created_at'])} UTC" if board["id"] else "a preview, not stored"
    page.title(f"Leaderboard by {board['strategy']}", short_id(board["id"]) if board["id"] else "", made)
    render_standing(page, board)
    page.next(*next_steps(board))


def next_steps(board: dict[str, Any]) -> list[list[str] | None]:
    experiment, entries = short_id(board["experiment_id"]), board["entries"]
    return [
        ["compare", *(short_id(entry["candidate_id"]) for entry in entries[1::-1])] if entries[1:] else None,
        ["list", "executions", "--experiment", experiment],
        ["report", short_id(board["id"]), "-o", "report.html"] if board["id"] else None,
        ["review", short_id(board["id"]), "--accept", "--reason", "WHY"] if board["id"] else None,
    ]


def render_standing(page: Page, board: dict[str, Any]) -> None:
    entries, unit = board["entries"], unit_of(board["strategy"])
    page.line()
    page.table(
        [">#", "Candidate~", f">{unit}~", "95% interval", ">Scored", "Eligible"],
        [
            [
                entry["rank"] or "-",
                entry["candidate"],
                figure(unit, entry["score"]) if entry["comparable"] else "-",
                " to ".join(figure(unit, end) for end in entry["interval"] or []),
                f"{entry['counts']['scored']:,} of {entry['counts']['total']:,}",
                "yes" if entry["eligible"] else text("no", "red"),
            ]
            for entry in entries
        ],
    )
    _render_metrics(page, entries, unit)
    unknown = [name for name in (LATENCY, COST) if all(entry["metrics"][name] is None for entry in entries)]
    notes = [note for entry in entries for note in entry_notes(entry)]
    if notes := notes + [f"{name} is unknown for every candidate." for name in unknown]:
        page.line()
        for note in notes:
            page.line(note)
    if package := board["strategy_package"]:
        page.line(text(f"Ranked by {board['strategy']}, from {package['name']} {package['version']}.", "dim"))
    for note in board["calibration_notes"]:
        page.line(text(note, "dim"))
    page.line()
    if chosen := board["recommendation"]:
        page.title(f"Recommended: {chosen['candidate']}", status(chosen["confidence"]))
    else:
        page.title("Nothing is recommended.")
    page.line(board["reason"])
    if gate := board["gate"]:
        page.line()
        page.title("Gate", status(gate["result"]))
        page.line(gate["reason"])
    if chosen:
        page.line(text("This is a recommendation. Deploying is a separate decision.", "dim"))
    render_reviews(page, board["reviews"])


def render_reviews(page: Page, reviews: list[dict[str, Any]]) -> None:
    if reviews:
        page.heading("Reviews")
    for one in reviews:
        page.line(status(one["decision"]), f" {when(one['created_at'])} UTC by {one['created_by']}: ", one["reason"])


def _render_metrics(page: Page, entries: list[dict[str, Any]], ranked_by: str) -> None:
    """In as many tables as the width calls for."""
    known = [name for entry in entries for name, value in entry["metrics"].items() if value is not None]
    names = dict.fromkeys(name for name in known if name != ranked_by)
    room = page.console.width - min(_NAME_ROOM, max(9, *(len(entry["candidate"]) for entry in entries)))
    groups: list[dict[str, list[str]]] = [{}]
    used = 0
    for name in names:
        cells = [figure(name, one["metrics"][name]) if name in one["metrics"] else "-" for one in entries]
        width = 2 + max(map(len, [name, *cells]))
        if groups[-1] and used + width > room:
            groups.append({})
            used = 0
        groups[-1][name], used = cells, used + width
    for group in filter(None, groups):
        page.line()
        columns = [[entry["candidate"] for entry in entries], *group.values()]
        page.table(["Candidate~", *(f">{name}" for name in group)], zip(*columns, strict=True))
