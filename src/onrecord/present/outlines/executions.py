"""The outline of one execution: what went in, what happened, what came out, and how it scored."""

from onrecord.analysis.wording import counted, figure
from onrecord.domain.conversations import conversation_in, from_cell, shown
from onrecord.domain.ids import short_id
from onrecord.domain.metrics import COST, LATENCY
from onrecord.domain.values import as_text
from onrecord.present.outline import (
    Depth,
    Facts,
    Note,
    Outline,
    Section,
    Table,
    View,
    Word,
    figures,
    made,
    message,
    one_line,
    when,
    wrapping,
)
from onrecord.present.outlines import labels
from onrecord.present.outlines.assets import configuration_facts

_STEPS_SHOWN = 200
_ORIGINS = {
    "production": "A real decision",
    "experiment": "A test in an experiment, with no effect on anyone",
    "replay": "A replay, with no effect on anyone",
    "backtest": "A backtest, with no effect on anyone",
}


def execution(view: View) -> Outline:
    name, attempts = short_id(view["id"]), [one.get("cause") or one["outcome"] for one in view["attempts"]]
    seen = [
        *((f"State {one['name']}", one.get("error") or one["value"]) for one in view["state"]),
        ("Artifacts", ", ".join(one["name"] for one in view["artifacts"])),
        *((f"Assumed {one['assume']}", f"{one['by']}: {one['reason']}") for one in view["assumptions"]),
        ("Latency", figure(LATENCY, view["latency_ms"]) + (" (reused)" if view["reused"] else "")),
        ("Cost", figure(COST, view["cost_usd"])),
        ("Interrupted", "Its process is gone." if view["interrupted"] else None),
        *(("Begun, outcome unknown", f"{one['name']} {as_text(one['request'])}") for one in view["begun"]),
        ("Attempts", ", ".join(attempts) if len(attempts) > 1 else None),
    ]
    only_steps, lacking = view["replayable_stepwise"] and not view["replayable"], " ".join(view["lacking"])
    frozen = [
        *configuration_facts(view["configuration"]),
        ("Hash", view["config_hash"] and view["config_hash"][:23] + "…"),
        ("Replayable", "yes" if view["replayable"] else f"{'only stepwise' if only_steps else 'no'}. {lacking}"),
        ("Caution", " ".join(view["may_lack"]) if view["replayable"] else None),
    ]
    parts = [
        Section("", [Facts([*what_happened(view), *_links(view), *seen])], Depth.DETAIL),
        Section("Frozen configuration", [Facts(frozen)], Depth.DETAIL),
        Section("Steps", [_steps(view["steps"])], Depth.DETAIL),
        Section("Scores", [line for result in view["evaluations"] for line in _scored(result)], Depth.DETAIL),
        Section("Labels", [f"{labels.said(one)} ({made(one)})" for one in view["labels"]], Depth.DETAIL),
        *(_step(number, step) for number, step in enumerate(view["steps"][:_STEPS_SHOWN], 1)),
    ]
    if view["steps"][_STEPS_SHOWN:]:
        parts.append(Section("", [Note(f"Only the first {_STEPS_SHOWN} steps are given in full.")], Depth.APPENDIX))
    unfinished = view["experiment_id"] or view["replay_id"] or name
    is_stuck = view["status"] == "RUNNING" and view["origin"] == "production" and view["error"]
    commands = [
        ["replay", name, "--reason", "WHY"] if view["replayable"] else None,
        ["replay", name, "--steps", "--reason", "WHY"] if only_steps else None,
        ["retry", short_id(unfinished)] if view["status"] == "RUNNING" else None,
        ["retry", name, "--assume", "ASSUMPTION", "--reason", "WHY"] if is_stuck else None,
        ["show", name, "--json"],
    ]
    title, tags = view["candidate"] or view["workflow"] or "Execution", [view["origin"], Word(view["status"])]
    return Outline(title, parts, commands, "Execution", view, tags)


def what_happened(view: View) -> list[tuple[str, object]]:
    """Returns the facts that an execution's brief view holds too."""
    return [
        ("Erased", "Its content was erased. That it took place, and its scores, remain." if view["erased"] else None),
        ("What it was", _ORIGINS[view["origin"]]),
        ("Started", f"{when(view['started_at'])} UTC by {view['created_by']}"),
        ("Case", view["case_name"]),
        ("Case id", view["case_id"]),
        ("Subjects", ", ".join(view["subjects"])),
        *_input(view["input"]),
        *((key.capitalize(), view[key]) for key in ("output", "decision", "error")),
        ("Served by", ", ".join(view["served_models"])),
    ]


def _links(view: View) -> list[tuple[str, object]]:
    records = {"Experiment": "experiment_id", "Source": "source_execution_id", "Made by": "replay_id"}
    by_arrival = view["trace"] and view["trace"]["dated_by"] == "arrival"
    late = [f"{short_id(one['id'])} ({counted(one['span_count'], 'span')})" for one in view["amendments"]]
    imported = [
        f"{one['name']} {one_line(one['label'] if one['value'] is None else one['value'])}"
        for one in view["imported_scores"]
    ]
    return [
        *((title, view[key] and short_id(view[key])) for title, key in records.items()),
        ("Replays", ", ".join(map(_replayed, view["replays"][-5:]))),
        ("Trace", view["trace_id"]),
        ("Dated by", "its arrival, since its own times cannot be right" if by_arrival else None),
        ("Amendments", ", ".join(late)),
        ("Imported scores", imported and f"{', '.join(imported)} (no evaluator version, so no baseline)"),
    ]


def _replayed(replay: View) -> str:
    return f"{short_id(replay['id'])} {replay['result'] or ''}{' (stepwise)' if replay['mode'] == 'steps' else ''}"


def _input(given: object) -> list[tuple[str, object]]:
    """Gives an execution's input, with each conversation in it apart, as a transcript."""
    if not isinstance(given, dict):
        return [("Input", shown(given))]
    talks = {name: shown(value) for name, value in given.items() if conversation_in(from_cell(value))}
    others = shown({name: value for name, value in given.items() if name not in talks})
    return [
        ("Input", (others or None) if talks else others),
        *((f"Input {name}", text) for name, text in talks.items()),
    ]


def _answer(step: View) -> object:
    return step.get("text") or step.get("response")


def _steps(steps: list[View]) -> Table:
    rows = [
        [str(number), step["kind"], step["name"], step["source"], one_line(step.get("error") or _answer(step), 120)]
        for number, step in enumerate(steps, 1)
    ]
    return Table([*figures("#"), "Kind", wrapping("Name"), "How", wrapping("Result")], rows)


def _step(number: int, step: View) -> Section:
    facts = Facts([("Request", shown(step["request"])), ("Answer", _answer(step)), ("Error", step.get("error"))])
    did = "It asked the model" if step["kind"] == "model" else "It used"
    return Section(f"Step {number}. {did} {step['name']}", [facts], Depth.APPENDIX)


def scores(values: View) -> str:
    return ", ".join(f"{name} {'unscored' if value is None else figure(name, value)}" for name, value in values.items())


def _scored(result: View) -> list[str | Note | None]:
    said = scores(result["scores"]) + (" (retrospective)" if result["retrospective"] else "")
    return [said, Note(one_line(result["reason"], 400)) if result["reason"] else None]


def evaluated(view: View) -> Outline:
    """Returns the outline of what `evaluate` did to an execution or an experiment."""
    if view["unfinished"]:
        return message(*view["unfinished"], "What was scored is saved. The same command continues from there.")
    if "evaluations" in view:
        return execution(view)
    name, names = short_id(view["id"]), ", ".join(dict.fromkeys(one["name"] for one in view["evaluators"]))
    ranked = view["origin"] == "experiment"
    return message(
        f"{name} now has scores by {names}. Its published leaderboards stay as they were.",
        next=[["leaderboard", name, "--publish"] if ranked else ["list", "executions", "--experiment", name]],
    )
