"""What changed between two candidates or executions, beside what it did to quality."""

from typing import Any

from onrecord.analysis.wording import counted, figure, p_text, signed
from onrecord.cli.terminal import Page, clipped, text
from onrecord.domain.ids import short_id

__all__ = ["render_comparison", "render_differences", "render_metrics", "signed"]

_CASES_SHOWN = 3
_SLICES_SHOWN = 20


def render_comparison(page: Page, comparison: dict[str, Any]) -> None:
    a, b = comparison["a"], comparison["b"]
    page.title("Comparison", short_id(comparison["id"]))
    page.fields([(key, f"{side.get('name', '')} {short_id(side['id'])}".strip()) for key, side in (("A", a), ("B", b))])
    page.heading("Configuration")
    for change in comparison["configuration"]:
        page.line(change["field"])
        page.diff(change.get("diff") or [f"-{clipped(change['a'], 200)}", f"+{clipped(change['b'], 200)}"])
    if not comparison["configuration"]:
        page.line("The same.")
    if comparison["kind"] == "executions":
        render_differences(page, comparison)
        page.next(["show", short_id(a["id"])], ["show", short_id(b["id"])])
        return
    render_metrics(page, comparison["metrics"])
    if comparison["slices"]:
        _render_slices(page, comparison)
    _render_cases(page, comparison)
    first = (comparison["worse"]["shown"] or comparison["better"]["shown"])[:1]
    page.next(
        *(["compare", short_id(case["a"]["id"]), short_id(case["b"]["id"])] for case in first),
        ["show", short_id(comparison["id"]), "--json"],
    )


def render_differences(page: Page, comparison: dict[str, Any], sides: tuple[str, str] = ("A", "B")) -> None:
    page.heading("Output")
    erased = comparison["a"]["erased"] or comparison["b"]["erased"]
    page.diff(["It was erased."] if erased else comparison["output_diff"] or ["The same."])
    if comparison["input_changed"]:
        page.line("The two did not see the same input and state.")
    if comparison["first_differing_step"] is not None:
        page.line(f"Step {comparison['first_differing_step'] + 1} is the first that differs.")
    render_metrics(page, comparison["metrics"], sides)


def render_metrics(page: Page, changes: list[dict[str, Any]], sides: tuple[str, str] = ("A", "B")) -> None:
    tested = any(change["p_value"] is not None for change in changes)

    def row(change: dict[str, Any]) -> list[str]:
        name = change["metric"]
        cells = [
            name,
            figure(name, change["a"]),
            figure(name, change["b"]),
            signed(name, change["difference"]),
        ]
        if change["p_value"] is not None:
            cells += [
                " to ".join(signed(name, end) for end in change["interval"]),
                (change["better"] or "-").upper(),
            ]
        return cells

    page.heading("Metrics")
    headers = [
        "Metric~",
        *(f">{side}" for side in sides),
        ">Change",
        *(["95% interval~", "Better"] if tested else []),
    ]
    page.table(headers, map(row, changes))
    if tested:
        lead = next(change for change in changes if change["p_value"] is not None)
        page.line(
            f"Better names a side only where a paired test rules out chance. {lead['metric']}: "
            f"{p_text(lead['p_value'])} on {counted(lead['cases'], 'case')}."
        )
    for change in changes:
        if change["note"]:
            page.line(f"{change['metric']}: {change['note']}.")


def _render_slices(page: Page, comparison: dict[str, Any]) -> None:
    slices, name = comparison["slices"], comparison["flipped_on"]
    shown = [one for place, one in enumerate(slices) if place < _SLICES_SHOWN or one["better"]]
    page.heading(f"{name} by {comparison['sliced_by']}, the worst for B first")
    page.table(
        ["Slice~", ">Cases", ">A", ">B", ">Change", "95% interval", "Better"],
        (
            [
                clipped(one["name"], 40),
                f"{one['size']:,}",
                *(figure(name, one[side]) for side in "ab"),
                signed(name, one["difference"]),
                " to ".join(signed(name, end) for end in one["interval"] or []),
                (one["better"] or "-").upper(),
            ]
            for one in shown
        ),
    )
    if hidden := len(slices) - len(shown):
        page.line(f"{hidden:,} more are in --json.")
    page.line(comparison["slices_summary"])
    page.line(text("Each interval is for its slice alone. Better is the test, adjusted for them all.", "dim"))


def _render_cases(page: Page, comparison: dict[str, Any]) -> None:
    for key, title in (("worse", "B did worse"), ("better", "B did better")):
        if count := comparison[key]["count"]:
            page.heading(f"{title} on {counted(count, 'case')}, by {comparison['flipped_on']}")
        for case in comparison[key]["shown"][:_CASES_SHOWN]:
            page.line(f"case {case['case_id']}  {case['difference']:+.3f}")
            for side in "ab":
                page.indented(f"{side.upper()}: {_said(case[side])}")
    if count := comparison["edited"]["count"]:
        page.heading(f"{counted(count, 'case')} with another row on each side")
        page.line(", ".join(str(case["case_id"]) for case in comparison["edited"]["shown"][:10]))
    if comparison["relabelled"]:
        page.line(f"Left out of the figures for a changed question or label: {comparison['relabelled']:,}.")
    for side in "ab":
        if count := comparison[f"only_{side}"]:
            page.line(f"Left out because only {side.upper()} has them: {counted(count, 'case')}.")


def _said(side: dict[str, Any]) -> str:
    return clipped(f"(failed) {side['error']}" if side["error"] else side["output"], 72)
