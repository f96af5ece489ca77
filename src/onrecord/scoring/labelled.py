"""A dataset with a column of answers, and a column that says which of them are good."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from onrecord.assets.design import Part
from onrecord.domain.cases import Case, Role
from onrecord.domain.errors import BadInput
from onrecord.domain.ways_out import WayOut
from onrecord.evaluators import Evaluator
from onrecord.readers.labels import column_named, is_good, label_meanings
from onrecord.scoring.answers import Answer
from onrecord.store.store import Store


class LabelledRow(NamedTuple):
    number: int
    good: bool
    answer: Answer


@dataclass(frozen=True)
class Labelled:
    dataset: Part
    output: str
    label: str
    meanings: dict[str, bool]

    @classmethod
    def of(cls, store: Store, dataset: Part, output: str, label: str, positive: str | None) -> "Labelled":
        columns = dataset.spec["columns"]
        output = column_named(output, columns, "for the answers")
        label = column_named(label, columns, "for the labels")
        if output == label:
            raise BadInput(
                f"The answers and the labels are two columns, and {label!r} is named for both.",
                WayOut("give_two_columns"),
            )
        cells = (row.get(label) for row in dataset.rows(store))
        return cls(dataset, output, label, label_meanings(cells, label, positive))

    def answers(self, store: Store, evaluator: Evaluator) -> Iterator[LabelledRow]:
        """Yields each row that has a label and all that the evaluator needs. The evaluator never sees the label."""
        roles: list[Role] = ["expected", "question", "context"]
        for number, row in enumerate(self.dataset.rows(store)):
            if (good := is_good(row.get(self.label), self.meanings)) is not None:
                del row[self.label]
                output = "" if row.get(self.output) is None else row[self.output]
                expected, question, context = (row.get(self.dataset.roles.get(role, "")) for role in roles)
                case = Case(row, output, expected, question, context)
                if not any(evaluator.finds_blank(getattr(case, role)) for role in evaluator.needs):
                    yield LabelledRow(number, good, Answer(case, output, expected))
