"""The outline of what changed between two candidates or executions, beside what it did to quality."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from onrecord.analysis.wording import counted, figure, p_text, signed, span
from onrecord.domain.ids import short_id
from onrecord.present.outline import (
    Column,
    Depth,
    Facts,
    Finding,
    Listing,
    Mark,
    Note,
    Outline,
    Plot,
    Section,
    Table,
    Tone,
    View,
    clip,
    figures,
    prose,
    wrapping,
)
from onrecord.present.outlines.classes import by_class

if TYPE_CHECKING:
    from onrecord.experiments.comparison_views import (
        CandidateComparisonView,
        CaseSide,
        ComparisonView,
        ExecutionComparisonView,
        MetricChangeView,
    )

_CASES_SHOWN = 20
_TONES: dict[str | None, Tone] = {"a": "bad", "b": "good", None: "plain"}


def comparison(view: ComparisonView) -> Outline:
    both: dict[str, View] = {"A": view["a"], "B": view["b"]}
    a, b = (side.get("name") or short_id(side["id"]) for side in both.values())
    sides = Facts((key, f"{side.get('name', '')} {short_id(side['id'])}".strip()) for key, side in both.items())
    parts: list[Finding | Section] = [Section("", [sides]), _configuration(view)]
    if view["kind"] == "executions":
        erased = view["a"]["erased"] or view["b"]["erased"]
        same = "was erased" if erased else "differs" if view["output_changed"] else "is the same"
        finding = Finding("Finding", None, f"The output {same}.", "Each execution is one sample, so nothing is tested.")
        parts += [output(view), metrics(view["metrics"], "A", "B"), finding]
        commands = [["show", short_id(side["id"])] for side in both.values()]
    else:
        a, b = view["names"].values()
        parts += [metrics(view["metrics"], "A", "B"), _lead(view["metrics"][0], a, b)]
        parts += by_class([({"a": a, "b": b}[side], classes) for side, classes in view["classes"].items()])
        if view["slices"]:
            parts += [_slices(view), Finding("Slices", None, f"By {view['sliced_by']}", view["slices_summary"])]
        parts += [_flipped(view, "worse"), _flipped(view, "better"), *_set_aside(view)]
        first = (view["worse"]["shown"] or view["better"]["shown"])[:1]
        commands = [["compare", short_id(case["a"]["id"]), short_id(case["b"]["id"])] for case in first]
        commands.append(["cases", short_id(view["id"]), "--only", "differing"])
        commands.append(["show", short_id(view["id"]), "--json"])
    return Outline(f"Comparison of {a} and {b}", parts, commands, "Comparison", view)


def _lead(change: MetricChangeView, a: str, b: str) -> Finding:
    name, winner = change["metric"], {"a": a, "b": b}.get(change["better"] or "")
    headline = f"{winner} is better on {name}." if winner else f"Neither is shown better on {name}."
    test = "" if change["p_value"] is None else f", on {counted(change['cases'], 'case')} ({p_text(change['p_value'])})"
    reason = f"{a} has {figure(name, change['a'])} and {b} has {figure(name, change['b'])}{test}."
    return Finding("Finding", None, headline, reason)


def _configuration(view: ComparisonView) -> Section:
    diffs = [
        Listing(change.get("diff") or [f"-{clip(change['a'])}", f"+{clip(change['b'])}"], change["field"], diff=True)
        for change in view["configuration"]
    ]
    return Section("Configuration", diffs or ["The same."], Depth.DETAIL)


def output(view: ExecutionComparisonView) -> Section:
    """Shows how the outputs of two executions differ."""
    step, lines = view["first_differing_step"], view["output_diff"]
    erased = view["a"]["erased"] or view["b"]["erased"]
    blocks: list[Listing | str | None] = [
        "It was erased." if erased else Listing(lines, diff=True) if lines else "The same.",
        "The two did not see the same input and state." if view["input_changed"] else None,
        None if step is None else f"Step {step + 1} is the first that differs.",
    ]
    return Section("Output", blocks, Depth.DETAIL)


def _change_columns(a: str, b: str) -> list[Column | str]:
    return [*figures(a, b, "Change"), Column("95% interval", figures=True, wraps=True), "Better"]


def _change_cells(change: MetricChangeView, a: str, b: str) -> list[str]:
    name = change["metric"]
    return [
        figure(name, change["a"]),
        figure(name, change["b"]),
        signed(name, change["difference"]),
        span(name, change["interval"], signed),
        {"a": a, "b": b}.get(change["better"] or "", "–"),
    ]


def metrics(changes: list[MetricChangeView], a: str, b: str) -> Section:
    tested = any(change["p_value"] is not None for change in changes)
    width = 6 if tested else 4
    rows = [[change["metric"], *_change_cells(change, a, b)][:width] for change in changes]
    beyond = ", and the change exceeds the scorer's own error" * any(change["scorer_error"] for change in changes)
    notes = [f"Better names a side only where a paired test rules out chance{beyond}."] * tested
    notes += [f"{change['metric']}: {change['note']}." for change in changes if change["note"]]
    return Section("Metrics", [Table([wrapping("Metric"), *_change_columns(a, b)][:width], rows), *map(Note, notes)])


def _slices(view: CandidateComparisonView) -> Section:
    slices = view["slices"]
    marks = [
        Mark(one["difference"] or 0, one["interval"], _TONES[one["better"]]) if one["interval"] else None
        for one in slices
    ]
    table = Table(
        [wrapping(view["sliced_by"] or ""), *figures("Cases"), *_change_columns("A", "B")],
        [[clip(one["name"], 80), f"{one['size']:,}", *_change_cells(one, "A", "B")] for one in slices],
        Plot(marks, view["flipped_on"] or "", after=0, zero=True),
        brief={place for place, one in enumerate(slices) if place < 20 or one["better"]},
    )
    note = Note("Each interval is for its slice alone. Better is the paired test, adjusted for them all.")
    return Section(f"{view['flipped_on']} by {view['sliced_by']}, the worst for B first", [table, note])


def _flipped(view: CandidateComparisonView, how: Literal["worse", "better"]) -> Section:
    def said(side: CaseSide) -> str:
        return clip(f"(failed) {side['error']}" if side["error"] else side["output"])

    rows = [
        [clip(one["case_name"] or "(erased)", 120), signed("", one["difference"]), said(one["a"]), said(one["b"])]
        for one in view[how]["shown"][:_CASES_SHOWN]
    ]
    count = view[how]["count"]
    table = Table([wrapping("Case"), *figures("Gain"), prose("A"), prose("B")], rows, total=count, brief=range(3))
    return Section(f"B did {how} on {counted(count, 'case')}, by {view['flipped_on']}", [table], Depth.DETAIL)


def _set_aside(view: CandidateComparisonView) -> list[Section]:
    edited = [case["case_name"] or "(erased)" for case in view["edited"]["shown"][:10]]
    reasons = {
        "a changed question or label": view["relabelled"],
        "being only in A": view["only_a"],
        "being only in B": view["only_b"],
    }
    left_out = [f"{counted(count, 'case')} for {why}." for why, count in reasons.items() if count]
    return [
        Section(f"{counted(view['edited']['count'], 'case')} with another row on each side", edited, Depth.DETAIL),
        Section("Left out of the figures", left_out),
    ]
