"""The outline of a list of records."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from onrecord.domain.ids import short_id
from onrecord.present.outline import Column, Outline, Table, View, Word, figures, message, one_line, pin, when, wrapping
from onrecord.present.outlines.channels import delivery_of, state_of
from onrecord.present.outlines.experiments import status_of
from onrecord.present.outlines.labels import said


def _recommended(board: View | None) -> str:
    chosen = board and board["recommendation"]
    return f"{chosen['candidate']} ({chosen['confidence']})" if chosen else ""


def _standing(experiment: View) -> str:
    """Gives the recommendation that a person accepted, or else the latest."""
    if accepted := experiment["accepted"]:
        return f"{_recommended(accepted) or 'none'}, accepted"
    return _recommended(experiment["leaderboard"])


def _execution(one: View) -> list[str]:
    about = ", ".join(one["subjects"]) or one["case_name"]
    result = one["error"] or one.get("decision") or one["output"]
    return [
        one_line(one["candidate"] or one["workflow"]),
        one_line(about, 24),
        Word(one["status"]),
        one_line(result, 40),
    ]


# For each kind: the columns after the id and the time, and how to fill them.
_COLUMNS: dict[str, tuple[list[Column | str], Callable[[Any], list[str]]]] = {
    "experiments": (
        [wrapping("Name"), "Status", wrapping("Recommended")],
        lambda one: [one["name"], status_of(one), _standing(one)],
    ),
    "executions": ([wrapping("Of"), wrapping("About"), "Status", wrapping("Result")], _execution),
    "leaderboards": (
        ["Experiment", wrapping("Strategy"), wrapping("Recommended")],
        lambda one: [short_id(one["experiment_id"]), one["strategy"], _recommended(one)],
    ),
    "replays": (
        ["Source", "Result", "Mode", wrapping("Reason")],
        lambda one: [
            short_id(one["source_execution_id"]),
            Word(one["result"] or one["status"]),
            "stepwise" if one["mode"] == "steps" else one["mode"],
            one_line(one["reason"], 40),
        ],
    ),
    "studies": (
        [*figures("Executions"), "Verdict", "Mode", wrapping("Reason")],
        lambda one: [
            str(one["size"]),
            Word(one["verdict"] or one["status"]),
            "stepwise" if one["stepwise"] else "live",
            one_line(one["reason"], 40),
        ],
    ),
    "alerts": (
        [wrapping("Workflow"), "Status", wrapping("What")],
        lambda one: [one["workflow"], Word(one["status"]), one["summary"]],
    ),
    "calibrations": (
        [*map(wrapping, ["Evaluator", "Metric", "Labels"]), "Status"],
        lambda one: [pin(one["evaluator"]), one["metric"], pin(one["dataset"]), Word(one["status"])],
    ),
    "samples": (
        ["Experiment", wrapping("Metric"), *figures("Cases", "Labelled")],
        lambda one: [
            short_id(one["experiment_id"]),
            one["metric"]["name"],
            f"{len(one['cases']):,}",
            f"{one['labelled']:,} of {one['answers']:,}",
        ],
    ),
    "labels": (
        ["Execution", wrapping("Says"), wrapping("By")],
        lambda one: [short_id(one["execution_id"]), one_line(said(one)), one["created_by"]],
    ),
    "assets": (
        ["Kind", wrapping("Version"), "Registered"],
        lambda one: [one["kind"], pin(one), "yes" if one["registered"] else ""],
    ),
    "channels": (
        [*map(wrapping, ["Name", "Service"]), *figures("Waiting"), wrapping("State")],
        lambda one: [one["name"], one["service"], f"{one['waiting']:,}", state_of(one)],
    ),
    "notifications": (
        [wrapping("Channel"), "Event", "About", wrapping("State")],
        lambda one: [one["channel"], one["type"], short_id(one["record_id"]), delivery_of(one)],
    ),
    "events": ([*figures("#"), "Event", wrapping("By")], lambda one: [str(one["sequence"]), one["type"], one["actor"]]),
}


def records(found: Iterator[View], *, kind: str, most: int) -> Outline:
    if not (shown := list(islice(found, most))):
        return message(f"No {kind} found.", next=[["init"] if kind == "experiments" else None])
    headers, cells = _COLUMNS.get(kind, ([wrapping("By")], lambda one: [one["created_by"]]))
    ids = [short_id(one.get("id") or one["record_id"]) for one in shown]
    times = [when(one.get("started_at") or one.get("created_at") or one["at"]) for one in shown]
    rows = [[key, time, *cells(one)] for key, time, one in zip(ids, times, shown, strict=True)]
    more = f"These are the newest {most:,}. --limit shows more, and --json all." if next(found, None) else None
    return message(Table(["Id", "When (UTC)", *headers], rows), more, next=[["show", ids[0]]])


def audit(page: View) -> Outline:
    rows = [
        [str(one["sequence"]), when(one["at"]), one["text"], one_line(one["reason"] or "", 200)]
        for one in page["items"]
    ]
    table = Table([*figures("#"), "When (UTC)", wrapping("What happened"), wrapping("Reason")], rows)
    return message(table or "No entry matches.", page["next"] and f"--cursor {page['next']} shows earlier ones.")
