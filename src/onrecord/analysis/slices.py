"""Two candidates on each kind of case, tested as one family so that many slices do not manufacture a finding."""

from collections.abc import Sequence

import numpy as np

from onrecord.analysis.comparison import metric_change
from onrecord.analysis.measurements import Measurements
from onrecord.analysis.measures import Measure
from onrecord.analysis.statistics import ALPHA, holm, tidy
from onrecord.domain.comparisons import MetricChange
from onrecord.domain.errors import BadInput

MAX_SLICES = 200
_NEARLY_ALL = 0.75


def check_slices(column: str, values: int, cases: int) -> None:
    if values > max(1, _NEARLY_ALL * cases):
        raise BadInput(
            f"{column!r} has {values:,} different values in {cases:,} cases, so nearly every slice would be one case. "
            "Slice by a column that groups the cases, such as a category or a language."
        )
    if values > MAX_SLICES:
        raise BadInput(
            f"{column!r} has {values:,} different values, and the limit is {MAX_SLICES} slices. "
            "Slice by a column with broader groups."
        )


def slice_changes(
    measure: Measure, a: Measurements, b: Measurements, slices: Sequence[Sequence[int]]
) -> list[MetricChange]:
    """Compares the candidates on each list of cases. P-values are Holm-adjusted, and `better` goes by those."""
    members = [np.array(cases, np.intp) for cases in slices]
    changes = [metric_change(measure, a.subset(cases), b.subset(cases)) for cases in members]
    tested = {index: change.p_value for index, change in enumerate(changes) if change.p_value is not None}
    for index, p_value in zip(tested, holm(list(tested.values())), strict=True):
        better = changes[index].better if p_value < ALPHA else None
        changes[index] = changes[index].model_copy(update={"p_value": tidy(p_value), "better": better})
    return changes


def worst_first(change: MetricChange) -> tuple[bool, bool, float]:
    """Returns a key that sorts b's worst slices first.

    A loss that is more than chance goes before a larger one in a handful of cases.
    """
    gain = (change.difference or 0) * (1 if change.direction == "higher" else -1)
    return change.difference is None, change.better != "a", gain
