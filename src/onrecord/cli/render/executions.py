"""One execution: what went in, what happened, what came out, and how it scored."""

from typing import Any

from onrecord.analysis.wording import figure
from onrecord.cli.render.experiments import configuration_fields
from onrecord.cli.render.intake import trace_fields
from onrecord.cli.terminal import Page, clipped, status, when
from onrecord.domain.ids import short_id
from onrecord.domain.metrics import COST, LATENCY


def scores_text(scores: dict[str, float | None]) -> str:
    return ", ".join(f"{name} {'unscored' if value is None else figure(name, value)}" for name, value in scores.items())


def render_execution(page: Page, execution: dict[str, Any]) -> None:
    name = short_id(execution["id"])
    title = execution["candidate"] or execution["workflow"] or "Execution"
    page.title(title, name, execution["origin"], status(execution["status"]))
    source, experiment = execution["source_execution_id"], execution["experiment_id"]
    attempts = [attempt.get("cause") or attempt["outcome"] for attempt in execution["attempts"]]
    page.fields(
        [
            ("started", f"{when(execution['started_at'])} UTC by {execution['created_by']}"),
            ("experiment", experiment and short_id(experiment)),
            ("source", source and short_id(source)),
            ("made by", execution["replay_id"] and short_id(execution["replay_id"])),
            ("replays", ", ".join(f"{short_id(one['id'])} {one['result'] or ''}" for one in execution["replays"][-5:])),
            *trace_fields(execution),
            ("case", execution["case_id"]),
            ("subjects", ", ".join(execution["subjects"])),
            ("input", execution["input"]),
            ("output", execution["output"]),
            ("decision", execution["decision"]),
            *((f"state {one['name']}", one.get("error") or one["value"]) for one in execution["state"]),
            ("artifacts", ", ".join(one["name"] for one in execution["artifacts"])),
            *((f"assumed {one['assume']}", f"{one['by']}: {one['reason']}") for one in execution["assumptions"]),
            ("error", execution["error"]),
            ("served by", ", ".join(execution["served_models"])),
            (
                "latency",
                figure(LATENCY, execution["latency_ms"]) + (" (reused)" if execution["reused"] else ""),
            ),
            ("cost", figure(COST, execution["cost_usd"])),
            ("attempts", ", ".join(attempts) if len(attempts) > 1 else None),
            *configuration_fields(execution["configuration"]),
            ("config_hash", execution["config_hash"] and execution["config_hash"][:23] + "…"),
            ("replayable", "yes" if execution["replayable"] else f"no. {' '.join(execution['lacking'])}"),
        ]
    )
    if execution["steps"]:
        page.heading("Steps")
        page.table([">#", "Kind", "Name~", "How", "Result~"], map(_step_row, enumerate(execution["steps"], 1)))
    if execution["evaluations"]:
        page.heading("Scores")
    for result in execution["evaluations"]:
        page.indented(scores_text(result["scores"]) + (" (retrospective)" if result["retrospective"] else ""))
        if result["reason"]:
            page.indented("  " + clipped(result["reason"], 400), "dim")
    page.next(
        ["replay", name, "--reason", "WHY"] if execution["replayable"] else None,
        ["retry", short_id(experiment or execution["replay_id"] or name)] if execution["status"] == "RUNNING" else None,
        ["show", name, "--json"],
    )


def _step_row(numbered: tuple[int, dict[str, Any]]) -> list[Any]:
    number, step = numbered
    result = step.get("error") or step.get("text" if step["kind"] == "model" else "response")
    return [number, step["kind"], step["name"], step["source"], clipped(result, 120)]
