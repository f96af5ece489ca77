"""Reads what people have said of executions."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field

from onrecord.domain.labels import Label
from onrecord.domain.views import RecordView, copied
from onrecord.store.store import Store, batches


class _LabelFields(RecordView):
    execution_id: str
    number: int
    metric: str | None
    value: float | None
    experiment_id: str | None
    sample_id: Annotated[str | None, Field(description="Only a label that a sample asked for corrects a figure.")]


class LabelView(_LabelFields):
    expected: Annotated[Any, Field(description="The corrected answer, or null.")]
    erased: bool


def label_view(store: Store, label: Label) -> LabelView:
    expected = store.value(label.id, "expected") if label.content_count else None
    return {
        **copied(label, _LabelFields),
        "expected": expected,
        "erased": bool(label.content_count) and expected is None,
    }


def labels_of(store: Store, executions: Iterable[str]) -> list[Label]:
    """Returns the labels of these executions, oldest first for each."""
    found = (one for page in batches(executions) for one in store.find(Label, execution_id=page))
    return sorted(found, key=lambda one: one.number)


def corrections_of(store: Store, executions: Iterable[str]) -> dict[str, Any]:
    """Maps each execution that has been corrected to the last answer that a person expected, unless that is erased."""
    last = {one.execution_id: one.id for one in labels_of(store, executions) if one.content_count}
    pieces = store.contents(last.values())
    return {key: pieces[label_id][0].value for key, label_id in last.items() if not pieces[label_id][0].erased}
