"""Checks that evaluators can use a dataset's labels, so that no ranking rests on scores that nobody could earn."""

import reprlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from onrecord.assets.design import Part
from onrecord.domain.assertions import assertion_in, assertions_in
from onrecord.domain.cases import Case
from onrecord.domain.errors import BadInput
from onrecord.domain.field_paths import structure_in
from onrecord.domain.metrics import Verdict
from onrecord.domain.values import as_text, encode, is_blank
from onrecord.domain.ways_out import WayOut
from onrecord.evaluators import Evaluator, load_evaluator
from onrecord.evaluators.assertions import objection_to
from onrecord.evaluators.catalog import BUILT_IN
from onrecord.evaluators.reading import Said
from onrecord.readers.promptfoo import ASSERTIONS
from onrecord.store.store import Store

# The types that set an answer's own text or value against the label.
COMPARING = ("exact_match", "contains", "token_f1", "decision", "correctness", "json_match")
_OTHER_COLUMN = WayOut("give_column", role="expected", column="NAME")
_USE_ASSERTIONS = "Use the evaluator `assertions`, or take the labels from another column."
_REMEMBERED = 100_000


def check_labels(store: Store, dataset: Part, size: int, evaluators: Iterable[Part]) -> None:
    """Refuses a label that would not get full marks as an answer, and an assertion that nothing would apply.

    The user's own code and a plug-in may mean anything by a label, so they are not tried.
    """
    built_in = [(part, load_evaluator(part.spec)) for part in evaluators if part.spec["type"] in BUILT_IN]
    using = [
        (part.spec["type"], evaluator)
        for part, evaluator in built_in
        if part.spec["type"] == "decision" or (part.spec["type"] != "python" and "expected" in evaluator.needs)
    ]
    if not using or (column := dataset.roles.get("expected")) is None:
        return
    source = " (made from `__expected` or `assert`)" if column == ASSERTIONS else ""

    def refusal(evaluator: Evaluator, number: int, problem: str) -> BadInput:
        return BadInput(
            f"The evaluator {evaluator.name} cannot use the column {column!r}{source}, in case {number}. {problem}",
            _OTHER_COLUMN,
        )

    unnamed = None  # it waits, since a later case may have an assertion that explains more than `equals` does
    for number, case in _distinct_labels(store, dataset, size):
        for kind, evaluator in using:
            if problem := _about_assertions(kind, case.expected, column):
                raise refusal(evaluator, number, problem)
            if kind == "assertions":
                continue
            if assertions_in(case.expected):
                unnamed = unnamed or refusal(evaluator, number, f"It holds promptfoo's assertions. {_USE_ASSERTIONS}")
            elif not evaluator.models and (problem := _short_of_full_marks(evaluator, case)):
                raise refusal(evaluator, number, problem)
    if unnamed:
        raise unnamed


def _distinct_labels(store: Store, dataset: Part, size: int) -> Iterator[tuple[int, Case]]:
    seen: set[int] = set()
    for number, row in enumerate(islice(dataset.rows(store), size), 1):
        label, question, context = (
            row.get(dataset.roles.get(role, "")) for role in ("expected", "question", "context")
        )
        if not is_blank(label) and (key := hash(encode(label))) not in seen:
            if len(seen) < _REMEMBERED:
                seen.add(key)
            yield number, Case(row, None, label, question, context)


def _about_assertions(kind: str, label: Any, column: str) -> str | None:
    if column.lower().startswith("__expected") and (stated := assertion_in(label)).get("value") != label:
        return (
            f"It holds the assertion `{stated['type']}`, and was stored as text. Read the dataset from its file again."
        )
    for one in assertions_in(label) or []:
        if objection := objection_to(one):
            return f"The assertion `{one['type']}` {objection}. Remove it, or take the labels from another column."
        if kind != "assertions" and one["type"] != "equals":
            return f"It holds promptfoo's assertion `{one['type']}`, which is no answer. {_USE_ASSERTIONS}"
    return None


def _short_of_full_marks(evaluator: Evaluator, case: Case) -> str | None:
    """Tries the label as a model would write it, as a workflow would return it, and by each of its alternatives."""
    label, metric = case.expected, evaluator.metrics[0]
    alternatives = [as_text(one) for one in label[:20]] if isinstance(label, list) else []
    verdicts: list[Verdict] = []
    for answer in [*alternatives, as_text(label), label]:
        verdicts += evaluator.evaluate_batch([Case(case.input, answer, label, case.question, case.context)])
        if verdicts[-1].scores[metric.name] == metric.best:
            return None
    score, reason = verdicts[0].scores[metric.name], verdicts[0].reason
    outcome = "cannot be scored" if score is None else f"scores {score:.3g}"
    return (
        f"Given as the answer, its label {reprlib.repr(as_text(label))} {outcome}, so no answer could get full marks. "
        f"{f'{reason} ' if reason else ''}Correct the label or leave it blank, use another evaluator, or take the "
        "labels from another column."
    )


def positions_against_words(cases: Iterable[Case], column: str) -> str | None:
    """Says so if each label is a position among its case's `choices`, and no answer holds a number."""
    is_read = False
    for case in (case for case in cases if not is_blank(case.expected)):
        choices, label = structure_in(case.input.get("choices", case.input.get("options"))), as_text(case.expected)
        if not isinstance(choices, list) or label not in map(str, range(len(choices) + 1)):
            return None
        if label in map(as_text, choices) or any(map(str.isdigit, (said := Said(case.output)).final or said.text)):
            return None
        is_read = True
    if not is_read:
        return None
    return (
        f"The labels in {column!r} are positions among the choices, and no answer gives a number. Ask for that number "
        "in the prompt, or write each label as its choice's letter or text."
    )


def objects_against_text(cases: Iterable[Case], column: str) -> str | None:
    """Says so if each label is an object and no answer holds an object with any of its fields."""
    common: list[str] | None = None
    for case in cases:
        if is_blank(case.expected):
            continue
        if not isinstance(label := structure_in(case.expected), dict) or not label:
            return None
        if any(isinstance(one, dict) and one.keys() & label.keys() for one in Said(case.output).values):
            return None
        common = [key for key in (label if common is None else common) if key in label]
    if common is None:
        return None
    # A field that every label has is part of their layout, and names nobody.
    return (
        f"The labels in {column!r} are objects, and no answer has their shape. Ask for that JSON in the prompt, or "
        f"make one field the label, such as `{column}.{common[0][:40] if common else 'FIELD'}` in `columns`."
    )
