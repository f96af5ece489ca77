"""Takes a classifier's classes from a dataset, for an evaluator that does not list them."""

from onrecord.assets.design import Part
from onrecord.domain.classes import MAX_CLASS_LENGTH, MAX_CLASSES, class_key
from onrecord.domain.errors import BadInput
from onrecord.domain.values import as_text, is_blank, subjects_in
from onrecord.domain.ways_out import WayOut
from onrecord.evaluators import settings_of
from onrecord.store.store import Store

CLASSIFICATION = "classification"
_FEW = 10  # so many classes are believed of any dataset; more must each occur twice on average


def with_classes(store: Store, evaluator: Part, dataset: Part) -> Part:
    """Returns the evaluator with the dataset's labels as its classes, if it is a classifier without any.

    The classes become part of the evaluator, which no erasure reaches, so free text and subjects are refused.
    """
    column = dataset.roles.get("expected")
    if evaluator.spec["type"] != CLASSIFICATION or evaluator.spec["labels"] or column is None:
        return evaluator

    def refusal(problem: str) -> BadInput:
        return BadInput(
            f"The evaluator {evaluator.name} needs classes, and the column {column!r} {problem}. List the classes in "
            "its `labels`, use another evaluator, or take the labels from another column.",
            WayOut("give_column", role="expected", column="NAME"),
        )

    spellings: dict[str, str] = {}
    count = 0
    for number, row in enumerate(dataset.rows(store), 1):
        if is_blank(label := row.get(column)):
            continue
        label = label[0] if isinstance(label, list) and len(label) == 1 else label
        name, count = as_text(label).strip(), count + 1
        if isinstance(label, dict | list):
            raise refusal(f"holds {'an object' if isinstance(label, dict) else 'several labels'} in case {number}")
        if len(name) > MAX_CLASS_LENGTH or not name.isprintable():
            raise refusal(f"holds more than a name in case {number}")
        if name in subjects_in(row.get(dataset.roles.get("subject", ""))):
            raise refusal(f"holds the subject of case {number}")
        key = class_key(name)
        spellings[key] = max(name, spellings.get(key, name))  # the same in any order of rows
        if len(spellings) > MAX_CLASSES:
            raise refusal(f"has more than {MAX_CLASSES} different values")
    if len(spellings) > max(_FEW, count / 2):
        raise refusal(f"has {len(spellings)} different values in {count} cases")
    labels = [spellings[key] for key in sorted(spellings)]
    return Part("evaluator", evaluator.name, settings_of(evaluator.spec | {"labels": labels}))
