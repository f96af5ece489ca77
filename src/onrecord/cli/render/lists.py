"""Records as rows."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from onrecord.cli.terminal import Page, clipped, status, when
from onrecord.domain.ids import short_id

View = dict[str, Any]


def _recommended(board: View | None) -> str:
    chosen = board and board["recommendation"]
    return f"{chosen['candidate']} ({chosen['confidence']})" if chosen else ""


def _version(asset: View) -> str:
    return f"{asset['name']}@{asset['version']}"


def _execution(one: View) -> list[Any]:
    about = ", ".join(one["subjects"]) or one["case_id"]
    result = one["error"] or one.get("decision") or one["output"]
    origin = one["candidate"] or one["workflow"]
    return [clipped(origin, 60), clipped(about, 24), status(one["status"]), clipped(result, 40)]


# For each kind: the columns after the id and the time, and how to fill them.
_COLUMNS: dict[str, tuple[list[str], Callable[[View], list[Any]]]] = {
    "experiments": (
        ["Name~", "Status", "Recommended~"],
        lambda one: [one["name"], status(one["status"]), _recommended(one["leaderboard"])],
    ),
    "executions": (["Of~", "About~", "Status", "Result~"], _execution),
    "leaderboards": (
        ["Experiment", "Strategy~", "Recommended~"],
        lambda one: [short_id(one["experiment_id"]), one["strategy"], _recommended(one)],
    ),
    "replays": (
        ["Source", "Result", "Reason~"],
        lambda one: [
            short_id(one["source_execution_id"]),
            status(one["result"] or one["status"]),
            clipped(one["reason"], 40),
        ],
    ),
    "studies": (
        [">Executions", "Verdict", "Reason~"],
        lambda one: [one["size"], status(one["verdict"] or one["status"]), clipped(one["reason"], 40)],
    ),
    "calibrations": (
        ["Evaluator~", "Metric~", "Labels~", "Status"],
        lambda one: [_version(one["evaluator"]), one["metric"], _version(one["dataset"]), status(one["status"])],
    ),
    "assets": (
        ["Kind", "Version~", "Registered"],
        lambda one: [one["kind"], _version(one), "yes" if one["registered"] else ""],
    ),
    "events": ([">#", "Event", "By~"], lambda one: [one["sequence"], one["type"], one["actor"]]),
}


def render_list(page: Page, records: Iterator[View], *, kind: str, most: int) -> None:
    shown = list(islice(records, most))
    if kind == "executions" and os.environ.get("ONRECORD_URL"):
        page.line("This is the workspace here. What was recorded to ONRECORD_URL is listed on that server.")
    if not shown:
        page.line(f"No {kind} found.")
        if kind == "experiments":
            page.next(["init"])
        return
    headers, cells = _COLUMNS[kind]
    ids = [short_id(one.get("id") or one["record_id"]) for one in shown]
    times = [when(one.get("started_at") or one.get("created_at") or one["at"]) for one in shown]
    rows = [[key, time, *cells(one)] for key, time, one in zip(ids, times, shown, strict=True)]
    page.table(["Id", "When (UTC)", *headers], rows)
    if next(records, None):
        page.line(f"These are the newest {most:,}. --limit shows more, and --json all.")
    page.next(["show", ids[0]])
