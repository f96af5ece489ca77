"""The outline of how well an evaluator agrees with labels, and where it does not."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from onrecord.analysis.wording import counted, dollars, figure, span
from onrecord.domain.conversations import question_in
from onrecord.domain.ids import short_id
from onrecord.present.outline import (
    Column,
    Depth,
    Facts,
    Finding,
    Mark,
    Outline,
    Plot,
    Section,
    Table,
    Word,
    clip,
    figures,
    one_line,
    pin,
    prose,
    tally,
)

if TYPE_CHECKING:
    from onrecord.scoring.views import CalibrationView, Disagreements, LabelledVerdict

_NOT_COUNTED = {
    "blank_label": "with a blank label",
    "left_out": "that it cannot apply to",
    "unscored": "unscored",
    "erased": "erased",
}


def calibration(view: CalibrationView) -> Outline:
    name, counts, unscored = short_id(view["id"]), view["counts"], view["sample_unscored"]
    labels = f": {counts['good']:,} good, {counts['bad']:,} bad" if counts else ""
    facts = [
        ("Metric", f"{view['metric']} ({view['direction']} is better)"),
        ("Labels", f"{view['label_column']} in {pin(view['dataset'])}{labels}"),
        (
            "Not counted",
            counts and ", ".join(f"{counts[key]:,} {why}" for key, why in _NOT_COUNTED.items() if counts[key]),
        ),
        ("Known spend", dollars(view["known_spend_usd"]) if view["known_spend_usd"] else None),
    ]
    parts: list[Finding | Section] = [Section("", [Facts(facts)], Depth.DETAIL)]
    scores = ["report", name, "-o", "scores.csv"]
    if auroc := view["auroc"]:
        finding = Finding("Finding", None, f"AUROC {figure('', auroc['value'])}", view["summary"])
        parts += [_agreement(view), finding, _disagreements(view["disagreements"])]
        commands = [["report", name, "-o", "calibration.html"], scores]
    else:
        unfinished = cast(list[str], view.get("unfinished", []))  # only the pass that has just ended says this
        reason = "\n".join([*unfinished, view["summary"]])
        parts.append(Finding("Finding", Word(view["status"]), "There are no figures.", reason))
        commands = [["retry", name] if view["status"] == "RUNNING" else scores]
    record = [("Rows", tally(counts)), ("Evaluator version", view["evaluator_version"])]
    example = unscored and f"Case {_case(unscored)}: {one_line(unscored['reason'], 300)}"
    parts.append(Section("Unscored, by example", [example], Depth.DETAIL))
    parts.append(Section("On the record", [Facts(record)], Depth.APPENDIX))
    return Outline(f"Calibration of {pin(view['evaluator'])}", parts, commands, "Calibration", view)


def _agreement(view: CalibrationView) -> Section:
    every = {"AUROC": view["auroc"], "Balanced accuracy": view["balanced_accuracy"], "Kappa": view["kappa"]}
    known = {title: one for title, one in every.items() if one}
    table = Table(
        ["Agreement", *figures("Value", "95% interval")],
        [[title, figure("", one["value"]), span("", one["interval"])] for title, one in known.items()],
        Plot([Mark(one["value"], one["interval"]) for one in known.values()], "", after=0),
    )
    return Section("Agreement with the labels", [table, *view["notes"]])


def _disagreements(found: Disagreements) -> Section:
    rows = [
        [
            _case(one),
            clip(one["label"]),
            figure("", one["score"]),
            clip(one["output"]) or "(an empty answer)",
            clip(one["reason"]),
        ]
        for one in found["shown"]
    ]
    headers = [Column("Case", wraps=True), Column("Label"), *figures("Score"), prose("Answer"), prose("Reason")]
    title = f"{counted(found['count'], 'disagreement')} with the labels, the worst first"
    return Section(title, [Table(headers, rows, total=found["count"], brief=range(5))], Depth.DETAIL)


def _case(row: LabelledVerdict) -> str:
    return clip(question_in(row["question"]), 120) or clip(row["row"] if row["case_id"] is None else row["case_id"], 80)
