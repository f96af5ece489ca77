"""The outline of how well an evaluator agrees with labels, and where it does not."""

from onrecord.analysis.wording import counted, dollars, figure, span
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
    View,
    Word,
    clip,
    figures,
    one_line,
    pin,
    prose,
    tally,
)

_FIGURES = {"auroc": "AUROC", "balanced_accuracy": "Balanced accuracy", "kappa": "Kappa"}
_NOT_COUNTED = {
    "blank_label": "with a blank label",
    "left_out": "that it cannot apply to",
    "unscored": "unscored",
    "erased": "erased",
}


def calibration(view: View) -> Outline:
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
    if view["status"] == "COMPLETED":
        finding = Finding("Finding", None, f"AUROC {figure('', view['auroc']['value'])}", view["summary"])
        parts += [_agreement(view), finding, _disagreements(view["disagreements"])]
        commands = [["report", name, "-o", "calibration.html"], scores]
    else:
        reason = "\n".join([*view.get("unfinished", []), view["summary"]])
        parts.append(Finding("Finding", Word(view["status"]), "There are no figures.", reason))
        commands = [["retry", name] if view["status"] == "RUNNING" else scores]
    record = [("Rows", tally(counts)), ("Evaluator version", view["evaluator_version"])]
    example = unscored and f"Case {_case(unscored)}: {one_line(unscored['reason'], 300)}"
    parts.append(Section("Unscored, by example", [example], Depth.DETAIL))
    parts.append(Section("On the record", [Facts(record)], Depth.APPENDIX))
    return Outline(f"Calibration of {pin(view['evaluator'])}", parts, commands, "Calibration", view)


def _agreement(view: View) -> Section:
    table = Table(
        ["Agreement", *figures("Value", "95% interval")],
        [[title, figure("", view[key]["value"]), span("", view[key]["interval"])] for key, title in _FIGURES.items()],
        Plot([Mark(view[key]["value"], view[key]["interval"]) for key in _FIGURES], "", after=0),
    )
    return Section("Agreement with the labels", [table, *view["notes"]])


def _disagreements(found: View) -> Section:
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
    headers = [Column("Case"), Column("Label"), *figures("Score"), prose("Answer"), prose("Reason")]
    title = f"{counted(found['count'], 'disagreement')} with the labels, the worst first"
    return Section(title, [Table(headers, rows, total=found["count"], brief=range(5))], Depth.DETAIL)


def _case(row: View) -> str:
    return clip(row["row"] if row["case_id"] is None else row["case_id"], 80)
