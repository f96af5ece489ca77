"""An import, connections, an outbox, and what a trace adds to an execution's page."""

from collections import Counter
from typing import Any

from onrecord.analysis.wording import counted
from onrecord.cli.terminal import Page, clipped, status, when
from onrecord.domain.ids import short_id

_SHOWN = 20
_OUTCOMES = {
    "created": "new executions",
    "amended": "amended with late spans",
    "unchanged": "here already",
    "erased": "left out, as erased",
    "waiting": "log events without spans",
}


def render_import(page: Page, result: dict[str, Any]) -> None:
    traces = result["traces"]
    page.title("Imported", f"{counted(result['spans'], 'span')} of {counted(len(traces), 'trace')}")
    page.fields((words, f"{result[name]:,}") for name, words in _OUTCOMES.items() if result[name])
    if result["waiting"]:
        page.line("Log events wait a day for their spans. Import those next.")
    newest = next((one["execution_id"] for one in reversed(traces) if one["execution_id"]), None)
    page.next(newest and ["show", short_id(newest)], ["list", "executions", "--origin", "production"])


def render_connections(page: Page, connections: list[dict[str, Any]]) -> None:
    if not connections:
        page.line("This tenant has no connections.")
        page.next(["connection", "add", "NAME", "--provider", "openai", "--model", "MODEL"])
        return
    rows = ([one[key] for key in ("name", "provider", "model", "base_url", "api_key_env")] for one in connections)
    page.table(["Name~", "Provider", "Model~", "Address~", "Key from~"], rows)
    page.next(["show", short_id(connections[0]["asset_id"])])


def render_outbox(page: Page, outbox: dict[str, Any]) -> None:
    executions = outbox["executions"]
    counts = Counter(one["state"] for one in executions)
    page.title("Outbox", outbox["url"])
    said = [("folder", outbox["folder"]), ("delivered", outbox["delivered"] or None), ("problem", outbox["problem"])]
    page.fields([*said, *counts.items()])
    page.line()
    if not executions:
        page.line("Nothing waits.")
        return
    shown = sorted(executions, key=lambda one: one["state"] == "waiting")[:_SHOWN]
    page.table(
        ["Execution", "Workflow~", "Started (UTC)", "State"],
        ([short_id(one["id"]), one["workflow"], when(one["started_at"]), status(one["state"])] for one in shown),
    )
    if len(executions) > _SHOWN:
        page.line(f"… {len(executions) - _SHOWN:,} more (--json has them all)")
    for detail in dict.fromkeys(one["detail"] for one in shown if one["detail"]):
        page.line("Rejected: ", detail)
    if running := next((one for one in executions if one["state"] == "running"), None):
        page.line("A running execution is sent when it ends. If its process has died, retry it.")
    page.next(
        ["outbox", "--send"] if counts["waiting"] or counts["rejected"] else None,
        ["retry", short_id(running["id"])] if running else None,
    )


def trace_fields(execution: dict[str, Any]) -> list[tuple[str, Any]]:
    late = [f"{short_id(one['id'])} ({counted(one['span_count'], 'span')})" for one in execution["amendments"]]
    scores = [
        f"{one['name']} {clipped(one['label'] if one['value'] is None else one['value'])}"
        for one in execution["imported_scores"]
    ]
    imported = scores and f"{', '.join(scores)} (no evaluator version, so no baseline)"
    return [("trace", execution["trace_id"]), ("amendments", ", ".join(late)), ("imported scores", imported)]
