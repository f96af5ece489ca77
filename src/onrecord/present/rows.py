"""A record's rows, streamed as CSV or JSON Lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from onrecord.domain.assets import Asset
from onrecord.domain.calibrations import Calibration
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Criterion
from onrecord.domain.ids import short_id
from onrecord.domain.labels import Sample
from onrecord.domain.monitors import Alert
from onrecord.domain.values import as_text, encode, printable
from onrecord.domain.views import View
from onrecord.executions.views import execution_views
from onrecord.labels.views import BlindAnswer, blind_answers
from onrecord.monitors.views import all_affected
from onrecord.scoring.views import labelled_rows, verdicts_of
from onrecord.store.store import Store

Columns = dict[str, tuple[str | int, ...]]  # each header, and the path to its value in an item
_LONGEST_CELL = 32_000
_CUT = " [Cut here, at the limit of a spreadsheet. Read the rest in Studio before you label it.]"
_FORMULA = re.compile(r"\t|\s*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Rows:
    """A report's rows. JSON Lines gives the items as they are, and CSV gives the columns."""

    items: Iterable[Mapping[str, Any]]
    columns: Columns
    to_fill_in: bool = False  # people will save the CSV again, so no cell may be longer than a spreadsheet's


def json_lines(rows: Rows) -> Iterator[bytes]:
    return (encode(item) + b"\n" for item in rows.items)


def csv_lines(rows: Rows) -> Iterator[bytes]:
    yield "\ufeff".encode()  # or Excel reads it in the local code page
    values = ([_at(item, path) for path in rows.columns.values()] for item in rows.items)
    for row in chain([list(rows.columns)], values):
        line = io.StringIO()
        csv.writer(line, quoting=csv.QUOTE_ALL).writerow(
            _fitted(_cell(one)) if rows.to_fill_in else _cell(one) for one in row
        )
        yield line.getvalue().encode()


def _at(value: Any, path: tuple[str | int, ...]) -> Any:
    for key in path:
        value = None if not value else value.get(key) if isinstance(value, dict) else value[key]
    return value


def _cell(value: Any) -> str:
    """Returns a cell's text, after an apostrophe if a spreadsheet could take it for a formula."""
    text = "\r\n".join(map(printable, as_text(value).split("\r\n")))
    return "'" + text if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def _fitted(text: str) -> str:
    """Cuts what a spreadsheet would spill into further rows. It counts in UTF-16, as they do."""
    units = text.encode("utf-16-le")
    return text if len(units) <= 2 * _LONGEST_CELL else units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore") + _CUT


def _plain(names: str) -> Columns:
    return {name: (name,) for name in names.split()}


def _with(columns: Columns, key: str, names: Iterable[str]) -> Columns:
    """Adds columns for the values under `key`, which go by their own names where those are free."""
    return columns | {f"{key}.{name}" if name in columns else name: (key, name) for name in dict.fromkeys(names)}


_INTERVAL: Columns = {"interval_low": ("interval", 0), "interval_high": ("interval", 1)}
_THEN_AND_NOW = _plain("subject then now")
_CHANGE = _plain("metric direction a b difference") | _INTERVAL | _plain("p_value cases better note")


def of_experiment(store: Store, view: View) -> Rows:
    datasets = [one["id"] for candidate in view["candidates"] if (one := candidate["configuration"]["dataset"])]
    inputs = (name for key in dict.fromkeys(datasets) for name in store.get(Asset, key).spec["columns"])
    metrics = (metric.name for one in store.find(Criterion, experiment_id=view["id"]) for metric in one.metrics)
    columns = _plain("id candidate case_id repeat status output error latency_ms cost_usd cut_off reused")
    columns = _with(columns, "scores", metrics) | {f"input.{name}": ("input", name) for name in inputs}
    return Rows(execution_views(store, store.find(WorkflowExecution, experiment_id=view["id"])), columns)


def of_leaderboard(store: Store, view: View) -> Rows:
    chosen = view["recommendation"] or {"candidate": None}
    entries = [
        entry | {"recommended": chosen["confidence"] if entry["candidate"] == chosen["candidate"] else None}
        for entry in view["entries"]
    ]
    columns = _plain("rank candidate score") | _INTERVAL | _plain("eligible recommended why_not")
    if any(entry["stop"] for entry in entries):
        columns = columns | {
            "stopped_after": ("stop", "cases"),
            "lost_to": ("stop", "lost_to"),
            "saved_usd": ("stop", "saved_usd"),
        }
    columns = _with(columns, "counts", entries[0]["counts"])
    columns = _with(columns, "metrics", (name for entry in entries for name in entry["metrics"]))
    return Rows(entries, _with(columns, "corrected", (name for entry in entries for name in entry["corrected"])))


def of_comparison(store: Store, view: View) -> Rows:
    slices = [one | {"sliced_by": view["sliced_by"]} for one in view["slices"]]
    return Rows([*view["metrics"], *slices], _CHANGE | (_plain("sliced_by value size") if slices else {}))


def of_replay(store: Store, view: View) -> Rows:
    columns = _plain("id source_execution_id subjects mode result causes changed_conditions explanation")
    outcomes = {f"{side}.{key}": (side, key) for side in ("then", "now") for key in ("decision", "output", "error")}
    return Rows([view], {**columns, **outcomes})


def of_study(store: Store, view: View) -> Rows:
    columns = _THEN_AND_NOW | _plain("result diverged explanation execution_id replay_id subjects case_id causes")
    return Rows(map(_with_subject, [*view["affected"], *view["not_compared"]]), columns)


def of_backtest(store: Store, view: View) -> Rows:
    details = "changed error changed_effects source_execution_id execution_id subjects live_reads"
    return Rows(map(_with_subject, view["backtest"]["cases"]), _THEN_AND_NOW | _plain(details))


def changed_in_backtest(view: View) -> Rows:
    """Gives only the cases that came out differently, in columns for someone who has to follow each one up."""
    changed = (case for case in view["backtest"]["cases"] if case["changed"])
    items = (_with_subject(case) | {"side_effects": "; ".join(case["changed_effects"])} for case in changed)
    return Rows(items, _THEN_AND_NOW | _plain("side_effects source_execution_id"))


def _with_subject(case: View) -> View:
    """Adds what a person knows the case by, as plain text."""
    key = case.get("source_execution_id") or case["execution_id"]
    return {"subject": ", ".join(case["subjects"]) or case.get("case_name") or short_id(key), **case}


def of_calibration(store: Store, view: View) -> Rows:
    calibration = store.get(Calibration, view["id"])
    items = labelled_rows(store, calibration, (one.position for one in verdicts_of(store, calibration)))
    return Rows(items, _plain("row case_id label good score reason question output"))


def of_sample(store: Store, view: View) -> Rows:
    columns = _plain(" ".join(BlindAnswer.__annotations__))
    return Rows(blind_answers(store, store.get(Sample, view["id"])), columns, to_fill_in=True)


def of_alert(store: Store, view: View) -> Rows:
    items = (
        {"subject": ", ".join(one["subjects"]), **one} for one in all_affected(store, store.get(Alert, view["id"]))
    )
    return Rows(items, _plain("subject decision started_at execution_id"))
