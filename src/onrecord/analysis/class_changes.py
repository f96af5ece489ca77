"""Compares two classifiers class by class."""

import math

import numpy as np

from onrecord.analysis.comparison import metric_change
from onrecord.analysis.confusion import Classes, ClassFigure
from onrecord.analysis.measurements import Measurements
from onrecord.analysis.measures import Recall
from onrecord.analysis.statistics import ALPHA, Floats, holm, paired_p_value, tidy
from onrecord.analysis.stopping import p_value_at_any_time
from onrecord.domain.classes import ClassFigures
from onrecord.domain.comparisons import MetricChange


def class_changes(a: Measurements, b: Measurements) -> list[MetricChange]:
    """Compares each class's recall and precision. The tests form one Holm family."""
    shared = [
        own.metric
        for name, own in a.scores.items()
        if own.classes and name in b.scores and b.scores[name].version == own.version
    ]
    left, right, changes = a.confusions(), b.confusions(), []
    for metric in shared:
        for position, rows in enumerate(zip(left[metric.name], right[metric.name], strict=True)):
            recall, precision = ClassFigure(metric, "recall", position), ClassFigure(metric, "precision", position)
            changes.append(metric_change(Recall.of(recall, recall.name(shared)), a, b))
            changes.append(_precision_change(precision, precision.name(shared), a, b, *rows))
    adjusted = iter(holm([one.p_value for one in changes if one.p_value is not None]))
    return [one if one.p_value is None else _with_p_value(one, tidy(next(adjusted))) for one in changes]


def _with_p_value(change: MetricChange, p_value: float) -> MetricChange:
    better, note = change.better if p_value < ALPHA else None, change.note
    if not better and change.interval and not change.interval[0] <= 0 <= change.interval[1]:
        note = "the interval leaves out zero, but the test also allows for the other classes and for missing answers"
    return change.model_copy(update={"p_value": p_value, "better": better, "note": note})


def _precision_change(
    figure: ClassFigure, name: str, a: Measurements, b: Measurements, row_a: ClassFigures, row_b: ClassFigures
) -> MetricChange:
    """Compares two precisions, with Newcombe's interval.

    The test flips the sign of each case's share in the difference, and takes the side ahead at its worst.
    """
    change = MetricChange(metric=name, direction="higher", a=row_a.precision, b=row_b.precision)
    if change.a is None or change.b is None or not row_a.precision_interval or not row_b.precision_interval:
        return change
    (low_a, high_a), (low_b, high_b) = row_a.precision_interval, row_b.precision_interval
    difference = change.b - change.a
    low = difference - math.hypot(change.b - low_b, high_a - change.a)
    high = difference + math.hypot(high_b - change.b, change.a - low_a)
    leader, other = (side.scores[figure.metric.name].classes for side in ((b, a) if difference > 0 else (a, b)))
    assert leader and other
    (right, chosen), (other_right, other_chosen) = _choices(leader, figure, True), _choices(other, figure, False)
    pooled = math.fsum(right + other_right) / math.fsum(chosen + other_chosen)
    shares = (right - pooled * chosen) - (other_right - pooled * other_chosen)
    is_ahead = difference != 0 and math.fsum(shares) > 1e-9
    p_value = p_value_at_any_time(shares, a.horizon) if a.horizon else paired_p_value(shares)
    return change.model_copy(
        update={
            "difference": tidy(difference),
            "interval": (tidy(low), tidy(high)),
            "p_value": p_value if is_ahead else 1.0,
            "cases": int((chosen + other_chosen > 0).sum()),
            "better": ("b" if difference > 0 else "a") if is_ahead else None,
        }
    )


def _choices(classes: Classes, figure: ClassFigure, at_worst: bool) -> tuple[Floats, Floats]:
    """Returns for each case the share of its repeats that gave the class rightly, and the share that gave it at all."""
    is_of_class, counts = (classes.expected == figure.position)[:, None], (classes.expected >= 0)[:, None]
    chosen = counts & ((classes.given == figure.position) | (at_worst & (classes.given < 0) & ~is_of_class))
    return np.mean(chosen & is_of_class, axis=1), np.mean(chosen, axis=1)
