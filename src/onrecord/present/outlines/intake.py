"""The outlines of an import and of an outbox."""

from collections import Counter

from onrecord.analysis.wording import counted
from onrecord.domain.ids import short_id
from onrecord.present.outline import Block, Facts, Outline, Section, Table, View, Word, when, wrapping

_SHOWN = 20
_OUTCOMES = {
    "created": "new executions",
    "amended": "amended with late spans",
    "unchanged": "here already",
    "erased": "left out, as erased",
    "waiting": "log events without spans",
    "ignored": "left out, as not of AI",
}


def imported(view: View) -> Outline:
    traces = view["traces"]
    counts = Facts((words, f"{view[name]:,}") for name, words in _OUTCOMES.items() if view[name])
    waiting = "Log events wait a day for their spans. Import those next." if view["waiting"] else None
    newest = next((one["execution_id"] for one in reversed(traces) if one["execution_id"]), None)
    return Outline(
        "Imported",
        [Section("", [counts, waiting])],
        [newest and ["show", short_id(newest)], ["list", "executions", "--origin", "production"]],
        tags=[f"{counted(view['spans'], 'span')} of {counted(len(traces), 'trace')}"],
    )


def outbox(view: View) -> Outline:
    executions, experiments = view["executions"], [short_id(one) for one in view["experiments"]]
    counts = Counter(one["state"] for one in executions)
    shown = sorted(executions, key=lambda one: one["state"] == "waiting")[:_SHOWN]
    running = next((one for one in executions if one["state"] == "running"), None)
    facts = [("folder", view["folder"]), ("delivered", view["delivered"] or None), ("problem", view["problem"])]
    rows = [[short_id(one["id"]), one["workflow"], when(one["started_at"]), Word(one["state"])] for one in shown]
    blocks: list[Block | None] = [
        Facts([*facts, *counts.items()]),
        Table(["Execution", wrapping("Workflow"), "Started (UTC)", "State"], rows, total=len(executions))
        or (None if experiments else "Nothing waits."),
        *(f"The experiment {one} is not delivered yet." for one in experiments),
        *dict.fromkeys(f"Rejected: {one['detail']}" for one in shown if one["detail"]),
        running and "A running execution is sent when it ends. If its process has died, retry it.",
    ]
    commands = [
        ["outbox", "--send"] if counts["waiting"] or counts["rejected"] else None,
        ["retry", short_id(running["id"])] if running else None,
        *(["retry", one] for one in experiments),
    ]
    return Outline("Outbox", [Section("", blocks)], commands, tags=[view["url"]])
