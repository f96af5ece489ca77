"""A classifier's confusion matrix, with each class's precision and recall."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from onrecord.analysis.statistics import tidy, wilson
from onrecord.domain.classes import ClassFigures, Confusion, class_of
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.leaderboards import Interval
from onrecord.domain.metrics import Metric

Positions = NDArray[np.int16]
NO_CLASS = -1
ANY_CLASS = -2  # of a case that a stored incumbent never had
_FIGURE = re.compile(r"(?:(.+)\.)?(precision|recall)\[(.+)\]")


@dataclass(frozen=True)
class Classes:
    """Positions in a metric's `classes`: the expected one by case, and the given one by case and repeat."""

    expected: Positions
    given: Positions

    def of_cases(self, cases: NDArray[np.intp], present: NDArray[np.bool_] | bool = True) -> "Classes":
        given = np.where(np.reshape(present, (-1, 1)), self.given[cases], NO_CLASS)
        return Classes(np.where(present, self.expected[cases], ANY_CLASS), given)


@dataclass(frozen=True)
class ClassFigure:
    """Names one class's precision or recall."""

    metric: Metric
    kind: Literal["precision", "recall"]
    position: int

    def name(self, among: list[Metric]) -> str:
        """Returns a name such as `recall[deny]`, which begins with the metric's own if several have classes."""
        is_alone = sum(bool(metric.classes) for metric in among) == 1
        return f"{'' if is_alone else f'{self.metric.name}.'}{self.kind}[{self.metric.classes[self.position]}]"


def class_figure_named(name: str, metrics: list[Metric]) -> ClassFigure | None:
    """Returns the figure that a name such as `recall[deny]` stands for, or None for a name of another form."""
    if not (found := _FIGURE.fullmatch(name)) or any(metric.name == name for metric in metrics):
        return None
    owners = [metric for metric in metrics if metric.classes and found[1] in (None, metric.name)]
    if not owners:
        raise BadInput(f"{name!r} needs a `classification` evaluator{f' named {found[1]}' * bool(found[1])}. Add it.")
    if len(owners) > 1:
        raise BadInput(f"Several evaluators have classes. Say whose {name!r} is meant, as in {owners[0].name}.{name}.")
    if (position := class_of(found[3], owners[0].classes)) is None:
        raise BadInput(f"{name!r} names no class of {owners[0].name}. {suggestion(found[3], owners[0].classes)}")
    return ClassFigure(owners[0], "precision" if found[2] == "precision" else "recall", position)


def confusion(metric: Metric, classes: Classes, is_missing: NDArray[np.bool_]) -> Confusion:
    """Counts the answers by expected and given class. One that is unreadable or missing is a miss for its class."""
    size, counts = len(metric.classes), classes.expected >= 0
    expected, given = classes.expected[counts].astype(int), classes.given[counts].astype(int)
    columns = np.where(is_missing[counts], size + 1, np.where(given < 0, size, given))
    cells = (expected[:, None] * (size + 2) + columns).ravel()
    matrix = np.bincount(cells, minlength=size * (size + 2)).reshape(size, size + 2)
    unanswered, repeats = matrix[:, size:].sum(axis=1), given.shape[1]

    def share(right: int, total: int) -> tuple[float | None, Interval | None]:
        """The case is the unit, so repeats narrow no interval."""
        return (tidy(right / total), wilson(right / total, total / repeats)) if total else (None, None)

    def figures(position: int) -> ClassFigures:
        row, chosen = matrix[position].tolist(), int(matrix[:, position].sum())
        right, support = row[position], sum(row)
        (recall, recall_interval), (precision, precision_interval) = share(right, support), share(right, chosen)
        return ClassFigures(
            label=metric.classes[position],
            support=support,
            given=row[:size],
            unreadable=row[size],
            missing=row[size + 1],
            recall=recall,
            recall_interval=recall_interval,
            precision=precision,
            precision_interval=precision_interval,
            precision_at_worst=share(right, chosen + int(unanswered.sum() - unanswered[position]))[0],
            f1=share(2 * right, support + chosen)[0],
        )

    return list(map(figures, range(size)))


def figures_by_name(confusions: dict[str, Confusion], metrics: list[Metric]) -> dict[str, float | None]:
    """Returns each class's precision and recall, under the names that `require` takes."""
    return {
        ClassFigure(metric, kind, position).name(metrics): getattr(row, kind)
        for metric in metrics
        for position, row in enumerate(confusions.get(metric.name, []))
        for kind in ("precision", "recall")
    }
