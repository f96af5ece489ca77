"""A comparison as JSON, with its diffs and cases filled in."""

import difflib
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.analysis.wording import counted, listed
from onrecord.domain.classes import ClassFigures
from onrecord.domain.comparisons import CaseList, Comparison
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import ExperimentCandidate
from onrecord.domain.field_paths import cell_at
from onrecord.domain.values import as_text
from onrecord.domain.views import RecordView, View, copied, dump_of
from onrecord.executions.views import ExecutionRow, execution_views
from onrecord.experiments.design import names_apart
from onrecord.experiments.slicing import values_in
from onrecord.experiments.views import CandidateFields
from onrecord.store.store import Store


class FieldChangeView(TypedDict):
    field: str
    a: Any
    b: Any
    diff: NotRequired[list[str]]


class MetricChangeView(TypedDict):
    metric: str
    direction: Literal["higher", "lower"]
    a: float | None
    b: float | None
    difference: float | None
    interval: list[float] | None
    p_value: float | None
    cases: int
    better: Literal["a", "b"] | None
    scorer_error: float
    note: str | None
    corrected: bool


class SliceView(MetricChangeView):
    value: str | None
    name: str
    erased: bool
    size: int


class CaseSide(TypedDict):
    id: str
    input: Any
    output: Any
    error: str | None
    scores: dict[str, float | None]


class CasePairView(TypedDict):
    case_id: str | None
    case_name: str | None
    difference: float | None
    a: CaseSide
    b: CaseSide


class CaseListView(TypedDict):
    count: int
    shown: list[CasePairView]


class _ComparisonFields(RecordView):
    configuration: list[FieldChangeView]
    metrics: list[MetricChangeView]
    label_ids: list[str]
    classes: dict[Literal["a", "b"], dict[str, list[Annotated[View, dump_of(ClassFigures)]]]]
    flipped_on: str | None
    relabelled: int
    only_a: int
    only_b: int
    sliced_by: str | None
    output_changed: bool | None
    input_changed: bool | None
    first_differing_step: int | None


class _Differences(_ComparisonFields):
    worse: CaseListView
    better: CaseListView
    edited: CaseListView
    slices: list[SliceView]


class CandidateComparisonView(_Differences):
    kind: Literal["candidates"]
    a: CandidateFields
    b: CandidateFields
    names: Annotated[dict[str, str], Field(description="What `a` and `b` are called, told apart if they share a name.")]
    slices_summary: str | None


class ExecutionComparisonView(_Differences):
    kind: Literal["executions"]
    a: ExecutionRow
    b: ExecutionRow
    output_diff: list[str]


ComparisonView = CandidateComparisonView | ExecutionComparisonView


def text_diff(a: str, b: str) -> list[str]:
    """Gives the changed lines with a little around them, each marked "-", "+" or " "."""
    lines = difflib.unified_diff(a.split("\n"), b.split("\n"), lineterm="", n=2)
    return ["…" if line.startswith("@@") else line for line in list(lines)[3:]]


def comparison_view(store: Store, comparison: Comparison) -> ComparisonView:
    differences, (a, b) = _differences(store, comparison), (store.resolve(comparison.a), store.resolve(comparison.b))
    if isinstance(a, WorkflowExecution) and isinstance(b, WorkflowExecution):
        first, second = execution_views(store, [a, b])
        diff = text_diff(*(as_text(side["error"] or side["output"]) for side in (first, second)))
        return {**differences, "kind": "executions", "a": first, "b": second, "output_diff": diff}
    assert isinstance(a, ExperimentCandidate) and isinstance(b, ExperimentCandidate)
    one, other = copied(a, CandidateFields), copied(b, CandidateFields)
    names = dict(zip("ab", names_apart([a, b]), strict=True))
    summary = _slices_summary(differences, names) if comparison.slices else None
    return {**differences, "kind": "candidates", "a": one, "b": other, "names": names, "slices_summary": summary}


def _differences(store: Store, comparison: Comparison) -> _Differences:
    fields = copied(comparison, _ComparisonFields)
    for change in fields["configuration"]:
        texts = isinstance(change["a"], str) and isinstance(change["b"], str)
        if texts and ("\n" in change["a"] + change["b"] or change["field"].startswith(("prompt", "policies"))):
            change["diff"] = text_diff(change["a"], change["b"])
    return {
        **fields,
        "worse": _cases_view(store, comparison.worse),
        "better": _cases_view(store, comparison.better),
        "edited": _cases_view(store, comparison.edited),
        "slices": _slices_view(store, comparison),
    }


def _slices_view(store: Store, comparison: Comparison) -> list[SliceView]:
    rows = store.at((one.dataset_id, one.row) for one in comparison.slices)
    views: list[SliceView] = []
    for one in comparison.slices:
        row = rows[one.dataset_id, one.row]
        value = None if row.erased else values_in(cell_at(row.value, comparison.sliced_by or ""))[one.item]
        name = "(erased)" if row.erased else value or "(blank)"
        figures = copied(one.change, MetricChangeView)
        views.append({"value": value, "name": name, "erased": row.erased, "size": one.size, **figures})
    return views


def _slices_summary(differences: _Differences, names: dict[str, str]) -> str:
    """Says on which slices the side that is ahead overall loses, or else wins."""
    slices, whole = differences["slices"], differences["metrics"][0]
    gain = (whole["difference"] or 0) * (1 if whole["direction"] == "higher" else -1)
    ahead, behind = "ba" if gain >= 0 else "ab"

    def won_by(side: str) -> str:
        won = [one["name"][:60] for one in slices if one["better"] == side]
        return listed(won) if won else ""

    leader, allowing = names[ahead], f"allowing for {counted(len(slices), 'slice')}"
    if lost := won_by(behind):
        standing = "is ahead overall, but" if gain else "ties overall, but"
        return f"{leader} {standing} is worse on {lost} by more than chance, {allowing}."
    if won := won_by(ahead):
        return f"{leader} is better on {won} by more than chance, {allowing}. It is not shown to be worse on any."
    doubt = "chance and the scorer's own error" if any(one["scorer_error"] for one in slices) else "chance"
    return f"No slice differs by more than {doubt}, {allowing}. A small slice can still hide a real difference."


def _cases_view(store: Store, cases: CaseList) -> CaseListView:
    ids = [execution_id for pair in cases.shown for execution_id in (pair.a, pair.b)]
    rows = {row["id"]: row for row in execution_views(store, store.find(WorkflowExecution, id=ids) if ids else [])}

    def side(key: str) -> CaseSide:
        row = rows[key]
        return {
            "id": key,
            "input": row["input"],
            "output": row["output"],
            "error": row["error"],
            "scores": row["scores"],
        }

    shown: list[CasePairView] = [
        {
            "case_id": rows[pair.a]["case_id"],
            "case_name": rows[pair.a]["case_name"] or rows[pair.b]["case_name"],
            "difference": pair.difference,
            "a": side(pair.a),
            "b": side(pair.b),
        }
        for pair in cases.shown
    ]
    return {"count": cases.count, "shown": shown}
