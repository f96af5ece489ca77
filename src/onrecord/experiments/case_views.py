"""The cases of an experiment or a comparison as JSON, a page at a time, with every candidate's whole answers."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from onrecord.domain.assets import Asset
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.filters import one_of
from onrecord.domain.limits import MAX_PAGE
from onrecord.domain.record import Record
from onrecord.domain.values import as_text, canonical
from onrecord.executions.case_names import question_columns, question_of
from onrecord.executions.views import execution_views
from onrecord.experiments.case_grid import CaseGrid, sides_of
from onrecord.experiments.design import names_apart
from onrecord.experiments.lifecycle import CANCELLED
from onrecord.store.assets import roles_of
from onrecord.store.store import Store, batches

Only = Literal["failed", "wrong_in_all", "differing"]
_ANSWERS_FOR_EACH_CASE = 8  # a page with more than these on average has fewer cases


class CaseAnswer(TypedDict):
    execution_id: str
    repeat: int
    status: Literal["RUNNING", "SUCCEEDED", "FAILED", "CANCELLED"]
    output: Any
    error: str | None
    scores: dict[str, float | None]
    same_as: Annotated[int | None, Field(description="The first of `candidates` with this very answer, if another.")]
    erased: bool


class CaseView(TypedDict):
    number: Annotated[int, Field(description="Its row in the dataset, counted from 1.")]
    case_id: Annotated[str | None, Field(description="Null if the dataset has no column of ids.")]
    question: Any
    context: Any
    expected: Any
    erased: bool
    answers: Annotated[list[list[CaseAnswer]], Field(description="Each repeat, for each of `candidates` in turn.")]


class CaseCandidate(TypedDict):
    id: str
    name: Annotated[str, Field(description="Marked as earlier or later, where two have one name.")]
    metrics: list[str]


class CasePage(TypedDict):
    id: str
    candidates: list[CaseCandidate]
    metrics: Annotated[list[str], Field(description="Those that every candidate has, which a filter can go by.")]
    repeats: int
    total: int
    matching: Annotated[int | None, Field(description="The cases that pass the filter. A search is not counted.")]
    items: list[CaseView]
    next: str | None


def case_page(
    store: Store,
    record: Record,
    only: str | None,
    metric: str | None,
    search: str | None,
    cursor: str | None,
    limit: int,
) -> CasePage:
    if not re.fullmatch("[0-9]{1,9}", cursor or "0") or not 1 <= limit <= MAX_PAGE:
        raise BadInput(f"Pass the `next` of the page before as the cursor, and a limit of 1 to {MAX_PAGE:,}.")
    grid = CaseGrid(store, sides_of(store, record))
    lines, words = _lines(grid, only, metric), (search or "").casefold().split()
    limit = max(1, min(limit, limit * _ANSWERS_FOR_EACH_CASE // sum(side.experiment.repeats for side in grid.sides)))
    cases = _cases(grid, lines[np.searchsorted(lines, int(cursor or 0)) :], 256 if words else limit + 1)
    found = list(islice((one for one in cases if _mentions(one[1], words)), limit + 1))
    _add_answers(grid, dict(found[:limit]))
    return {
        "id": record.id,
        "candidates": _candidates(grid),
        "metrics": [one.name for one in grid.shared_metrics],
        "repeats": max(side.experiment.repeats for side in grid.sides),
        "total": grid.numbers.shape[1],
        "matching": None if words else len(lines),
        "items": [case for _, case in found[:limit]],
        "next": str(found[limit][0]) if found[limit:] else None,
    }


def _candidates(grid: CaseGrid) -> list[CaseCandidate]:
    names = names_apart([side.candidate for side in grid.sides])
    return [
        {"id": side.candidate.id, "name": name, "metrics": list(side.metrics)}
        for side, name in zip(grid.sides, names, strict=True)
    ]


def _lines(grid: CaseGrid, only: str | None, metric: str | None) -> list[int]:
    shared = {one.name: one for one in grid.shared_metrics}
    if metric is not None and metric not in shared:
        raise BadInput(f"These candidates share no metric named {metric!r}. {suggestion(metric, shared)}")
    if only is None:
        return list(range(grid.numbers.shape[1]))
    only = one_of(only.replace("-", "_"), get_args(Only), "a filter of cases")
    if only == "failed":
        marked = grid.failed()
    elif not shared:
        raise BadInput("These candidates share no evaluator version, so their scores cannot be set against each other.")
    else:
        metrics = [shared[metric]] if metric else list(shared.values())
        marked = grid.differing(metrics) if only == "differing" else grid.wrong_in_all(metrics)
    lines: list[int] = np.flatnonzero(marked).tolist()
    return lines


def _cases(grid: CaseGrid, lines: list[int], at_once: int) -> Iterator[tuple[int, CaseView]]:
    """Yields each line with its case, still without answers."""
    store, firsts = grid.store, (grid.numbers >= 0).argmax(axis=0)
    asking: dict[str, list[str]] = {}
    for some in batches(lines, at_once):
        places = [grid.sides[firsts[line]].place(int(grid.numbers[firsts[line], line])) for line in some]
        pieces = store.at(places)
        for line, place in zip(some, places, strict=True):
            dataset, row = store.get(Asset, place[0]), pieces[place].value or {}
            if dataset.id not in asking:
                each = (name for side in grid.sides for name in question_columns(store, dataset, side.setup))
                asking[dataset.id] = list(dict.fromkeys(each))
            cells = {role: row.get(column) for role, column in roles_of(dataset).items()}
            case: CaseView = {
                "number": place[1] + 1,
                "case_id": as_text(cells.get("id")) or None,
                "question": question_of(row, asking[dataset.id]),
                "context": cells.get("context"),
                "expected": cells.get("expected"),
                "erased": not row,
                "answers": [[] for _ in grid.sides],
            }
            yield line, case


def _mentions(case: CaseView, words: list[str]) -> bool:
    parts = case["case_id"], case["question"], case["expected"]
    text = " ".join(map(as_text, parts)).casefold() if words else ""
    return all(word in text for word in words)


def _add_answers(grid: CaseGrid, cases: dict[int, CaseView]) -> None:
    first_with: dict[tuple[int, object], int] = {}
    for n, side in enumerate(grid.sides):
        line_of = {int(grid.numbers[n, line]): line for line in cases if grid.numbers[n, line] >= 0}
        ids = grid.store.ids_where(WorkflowExecution, "case_number", line_of, run_id=side.run.id)
        found = (one for some in batches(ids) for one in grid.store.find(WorkflowExecution, id=some))
        for one in sorted(execution_views(grid.store, found), key=lambda one: one["repeat"] or 0):
            line, answered = line_of[one["case_number"] or 0], one["status"] == "SUCCEEDED" and not one["erased"]
            first = first_with.setdefault((line, canonical(one["output"])), n) if answered else n
            cases[line]["answers"][n].append(
                {
                    "execution_id": one["id"],
                    "repeat": one["repeat"] or 0,
                    "status": "CANCELLED" if one["cause"] == CANCELLED else one["status"],
                    "output": one["output"],
                    "error": one["error"],
                    "scores": one["scores"],
                    "same_as": None if first == n else first,
                    "erased": one["erased"],
                }
            )
