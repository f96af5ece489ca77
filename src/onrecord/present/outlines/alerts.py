"""The outlines of an alert, and of a tenant's monitors."""

from onrecord.analysis.wording import dollars
from onrecord.domain.ids import short_id
from onrecord.domain.monitors import BUDGET_DAYS
from onrecord.monitors.wording import level_in_words
from onrecord.present.outline import (
    Command,
    Depth,
    Facts,
    Finding,
    Note,
    Outline,
    Section,
    Table,
    View,
    Word,
    figures,
    message,
    one_line,
    pin,
    when,
    wrapping,
)
from onrecord.present.outlines.channels import delivery_of
from onrecord.present.outlines.reviews import reviews

_ESTIMATES = (
    "The start is an estimate. An alert comes as soon as the evidence suffices, so After tends to overstate a change."
)
_AFFECTED = (
    "These show the change, but some would have come out the same without it. A .csv report lists all of them so far."
)
_SAMPLED = " For a score, only the executions that were scored can be listed."


def alert(view: View) -> Outline:
    cause, name = view["cause"], short_id(view["id"])
    problem = view["problem"] and "It had said: " * view["has_ended"] + view["problem"]
    finding = Finding("Alert", Word(view["status"]), view["summary"], problem or (cause and cause["text"]))
    affected = Table(
        [wrapping("About"), "Execution", "When (UTC)", wrapping("Decision")],
        [
            [
                ", ".join(one["subjects"]),
                short_id(one["execution_id"]),
                when(one["started_at"]),
                one_line(one["decision"] or ""),
            ]
            for one in view["affected"]
        ],
        brief=range(10),
    )
    is_of_scores = any(one["signal"] in ("score", "unscored") for one in view["findings"])
    parts = [
        Section("", [Facts(_facts(view))]),
        Section("What changed", _changes(view["findings"]) if view["kind"] == "change" else []),
        Section(
            "First executions affected",
            [affected, Note(_AFFECTED + _SAMPLED * is_of_scores)] if affected else [],
            Depth.DETAIL,
        ),
        reviews(view),
    ]
    review = ["review", name, "--accept", "--reason", "WHY"] if view["status"] == "open" else None
    listing = ["report", name, "--output", "affected.csv"] if affected else None
    commands = [listing, *_ways_to_a_cause(view), review]
    return Outline(f"Alert on {view['workflow']}", [finding, *parts], commands, "Alert", view)


def _facts(view: View) -> list[tuple[str, object]]:
    live = [
        f"{pin(one)}, {when(one['made_live_at'])} UTC by {one['made_live_by']}"
        for one in (view["cause"] or {}).get("versions", [])
        if one["made_live_at"]
    ]
    sent = [f"{one['channel']}: {delivery_of(one)}" for one in view["notifications"]]
    return [
        ("Raised", f"{when(view['created_at'])} UTC by the monitor {pin(view['monitor'])}"),
        ("Made live", "\n".join(live)),
        ("Notified", "\n".join(dict.fromkeys(sent))),
    ]


def _changes(findings: list[View]) -> list[Table | Note]:
    rows = []
    for finding in findings:
        signal = finding["signal"].replace("_", " ")
        for move in finding["moves"] or [None]:
            name = (move and move["name"]) or finding["name"]
            levels = [_level(finding, move, side) if move else "" for side in ("before", "after")]
            label = one_line(f"{signal}: {name}" if name else signal) + " (back)" * finding["is_return"]
            rows.append([label, when(finding["since"]), *levels])
    table = Table([wrapping("Signal"), "Since (UTC)", *figures("Before", "After")], rows)
    return [table, *[Note(_ESTIMATES)] * any(one["moves"] for one in findings)]


def _level(finding: View, move: View, side: str) -> str:
    value = level_in_words(finding["signal"], finding["name"], move[side])
    return f"{value} of {count:,}" if (count := move[f"{side}_count"]) else f"up to {value}"


def _ways_to_a_cause(view: View) -> list[Command]:
    if not (cause := view["cause"]):
        return []
    if cause["study_id"]:
        return [["show", short_id(cause["study_id"])]]
    if not (filters := view["study_filters"]) or view["status"] != "open":
        return [["show", short_id(one["id"])] for one in cause["versions"][:1]]
    earlier = [word for name, value in filters.items() for word in (f"--{name}", value)]
    return [["drift", *earlier, "--limit", "200", "--reason", "WHY"]]


def monitoring(view: View) -> Outline:
    if not view["monitors"] and not view["alerts"]:
        return message("This tenant has no monitors.", next=[["register", "monitor", "NAME", "FILE"]])
    alerts = [
        Section(
            f"Open alert {short_id(one['id'])} on {one['workflow']}, {when(one['created_at'])} UTC",
            [one["summary"], one["cause"] and one["cause"]["text"]],
        )
        for one in view["alerts"]
    ]
    parts = [*map(_monitor, view["monitors"]), *(alerts or [Section("", ["No alert is open."])])]
    return Outline("", parts, [["show", short_id(one["id"])] for one in view["alerts"][:1]])


def _monitor(view: View) -> Section:
    title = f"Monitor {pin(view)} of {view['workflow']}"
    if not view["enabled"]:
        return Section(title, ["It is switched off."])
    facts = [
        ("Checked", view["checked_at"] and f"{when(view['checked_at'])} UTC"),
        ("Executions", f"{view['reference_size']:,} before it started, and {view['watched']:,} since"),
        ("Watches", ", ".join(view["watching"])),
        ("Spent", _spent(view["spent_usd"], view["settings"]["budget_usd"])),
    ]
    return Section(title, [Facts(facts), *map(Note, view["notes"])])


def _spent(usd: float, budget: float | None) -> str | None:
    if budget is None and not usd:
        return None
    return f"{dollars(usd)}{'' if budget is None else f' of {dollars(budget)}'} in {BUDGET_DAYS} days"
