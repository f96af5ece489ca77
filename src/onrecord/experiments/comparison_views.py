"""A comparison as JSON, with its diffs and cases filled in."""

import difflib

from onrecord.analysis.wording import counted, listed
from onrecord.domain.comparisons import CaseList, Comparison
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import ExperimentCandidate
from onrecord.domain.values import as_text
from onrecord.domain.views import View, plain
from onrecord.executions.views import execution_views
from onrecord.experiments.slicing import values_in
from onrecord.store.store import Store


def text_diff(a: str, b: str) -> list[str]:
    """Changed lines with a little around them, each marked "-", "+" or " "."""
    lines = difflib.unified_diff(a.split("\n"), b.split("\n"), lineterm="", n=2)
    return ["…" if line.startswith("@@") else line for line in list(lines)[3:]]


def comparison_view(store: Store, comparison: Comparison) -> View:
    view = plain(comparison)
    for change in view["configuration"]:
        texts = isinstance(change["a"], str) and isinstance(change["b"], str)
        if texts and ("\n" in change["a"] + change["b"] or change["field"].startswith(("prompt", "policies"))):
            change["diff"] = text_diff(change["a"], change["b"])
    sides = [store.resolve(comparison.a), store.resolve(comparison.b)]
    if candidates := [side for side in sides if isinstance(side, ExperimentCandidate)]:
        view["kind"] = "candidates"
        view["a"], view["b"] = (plain(one, "number", "setup_id") for one in candidates)
        for key in ("worse", "better", "edited"):
            view[key] = _cases_view(store, getattr(comparison, key))
        view["slices"] = _slices_view(store, comparison)
        view["slices_summary"] = _slices_summary(view) if comparison.slices else None
    else:
        view["kind"] = "executions"
        view["a"], view["b"] = execution_views(store, [side for side in sides if isinstance(side, WorkflowExecution)])
        outputs = [as_text(view[side]["error"] or view[side]["output"]) for side in "ab"]
        view["output_diff"] = text_diff(*outputs)
    return view


def _slices_view(store: Store, comparison: Comparison) -> list[View]:
    rows = store.at((one.dataset_id, one.row) for one in comparison.slices)
    views = []
    for one in comparison.slices:
        row = rows[one.dataset_id, one.row]
        value = None if row.erased else values_in(row.value.get(comparison.sliced_by))[one.item]
        name = "(erased)" if row.erased else value or "(blank)"
        figures = one.change.model_dump(mode="json")
        views.append({"value": value, "name": name, "erased": row.erased, "size": one.size, **figures})
    return views


def _slices_summary(view: View) -> str:
    """Whichever side is ahead overall, its losses are named."""
    slices, whole = view["slices"], view["metrics"][0]
    gain = (whole["difference"] or 0) * (1 if whole["direction"] == "higher" else -1)
    ahead, behind = "ba" if gain >= 0 else "ab"

    def won_by(side: str) -> str:
        names = [one["name"][:60] for one in slices if one["better"] == side]
        return listed(names) if names else ""

    leader, allowing = view[ahead]["name"], f"allowing for {counted(len(slices), 'slice')}"
    if lost := won_by(behind):
        standing = "is ahead overall, but" if gain else "ties overall, but"
        return f"{leader} {standing} is worse on {lost} by more than chance, {allowing}."
    if won := won_by(ahead):
        return f"{leader} is better on {won} by more than chance, {allowing}. It is not shown to be worse on any."
    return f"No slice differs by more than chance, {allowing}. A small slice can still hide a real difference."


def _cases_view(store: Store, cases: CaseList) -> View:
    ids = [execution_id for pair in cases.shown for execution_id in (pair.a, pair.b)]
    views = {view["id"]: view for view in execution_views(store, store.find(WorkflowExecution, id=ids))}

    def side(execution_id: str) -> View:
        return {key: views[execution_id][key] for key in ("id", "input", "output", "error", "scores")}

    shown = [
        {
            "case_id": views[pair.a]["case_id"],
            "difference": pair.difference,
            "a": side(pair.a),
            "b": side(pair.b),
        }
        for pair in cases.shown
    ]
    return {"count": cases.count, "shown": shown}
