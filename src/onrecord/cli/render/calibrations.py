"""How well an evaluator agrees with labels, and where it does not."""

from typing import Any

from onrecord.analysis.wording import counted, dollars, figure
from onrecord.cli.terminal import Page, clipped, status, text
from onrecord.domain.ids import short_id

_SHOWN = 5
_FIGURES = {"auroc": "AUROC", "balanced_accuracy": "Balanced accuracy", "kappa": "Kappa"}
_NOT_COUNTED = {
    "blank_label": "with a blank label",
    "left_out": "that it cannot apply to",
    "unscored": "unscored",
    "erased": "erased",
}


def render_calibration(page: Page, view: dict[str, Any]) -> None:
    name, counts = short_id(view["id"]), view["counts"]
    evaluator, dataset = (f"{view[key]['name']}@{view[key]['version']}" for key in ("evaluator", "dataset"))
    labels, not_counted = f"{view['label_column']} in {dataset}", None
    if counts:
        labels += f": {counts['good']:,} good, {counts['bad']:,} bad"
        not_counted = ", ".join(f"{counts[key]:,} {why}" for key, why in _NOT_COUNTED.items() if counts[key])
    page.title(f"Calibration of {evaluator}", name)
    page.fields(
        [
            ("status", None if view["status"] == "COMPLETED" else status(view["status"])),
            ("metric", f"{view['metric']} ({view['direction']} is better)"),
            ("labels", labels),
            ("not counted", not_counted),
            ("known spend", dollars(view["known_spend_usd"]) if view["known_spend_usd"] else None),
        ]
    )
    page.line()
    if view["status"] != "COMPLETED":
        page.line("\n".join([*view.get("unfinished", []), view["summary"]]))
        _unscored(page, view)
        page.next(["retry", name] if view["status"] == "RUNNING" else ["report", name, "-o", "scores.csv"])
        return
    page.table(
        ["Agreement", ">Value", "95% interval"],
        (
            [title, figure("", view[key]["value"]), " to ".join(figure("", end) for end in view[key]["interval"])]
            for key, title in _FIGURES.items()
        ),
    )
    page.line()
    for note in view["notes"]:
        page.line(note)
    _unscored(page, view)
    if count := view["disagreements"]["count"]:
        page.heading(f"{counted(count, 'disagreement')} with the labels, the worst first")
    for one in view["disagreements"]["shown"][:_SHOWN]:
        page.line(f"{_case(one)}  labelled {clipped(one['label'], 20)}, scored {figure('', one['score'])}")
        page.indented(clipped(one["output"], 150) or "(an empty answer)")
        if one["reason"]:
            page.indented(text(clipped(one["reason"], 150), "dim"))
    page.next(["report", name, "-o", "calibration.html"], ["report", name, "-o", "scores.csv"])


def _unscored(page: Page, view: dict[str, Any]) -> None:
    if one := view["sample_unscored"]:
        page.line(f"Unscored, by example: {_case(one)}. {clipped(one['reason'], 300)}")


def _case(row: dict[str, Any]) -> str:
    return f"case {row['row'] if row['case_id'] is None else clipped(row['case_id'], 40)}"
