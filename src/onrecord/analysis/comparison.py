"""Two candidates side by side, on the cases that they share."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from onrecord.analysis.corrections import Corrected, explained
from onrecord.analysis.leads import judge_lead, paired_for_a_lead
from onrecord.analysis.measurements import Measurements
from onrecord.analysis.measures import Measure, OneMetric, UsageMeasure, overall
from onrecord.analysis.statistics import ALPHA, Floats, tidy
from onrecord.analysis.stopping import lead_at_any_time
from onrecord.analysis.wording import figure, what_would_help
from onrecord.domain.comparisons import FieldChange, MetricChange
from onrecord.domain.leaderboards import Ranking, Rival
from onrecord.domain.metrics import COST, LATENCY
from onrecord.domain.values import encode


def field_changes(a: dict[str, Any], b: dict[str, Any], path: str = "") -> Iterator[FieldChange]:
    for key in a | b:
        left, right = a.get(key), b.get(key)
        if isinstance(left, dict) and isinstance(right, dict):
            inner = list(field_changes(left, right, f"{path}{key}."))
            yield from inner
            if inner or not path.startswith("params."):  # there the order of keys reaches the model
                continue
        if encode(left) != encode(right):
            yield FieldChange(field=path + key, a=left, b=right)


def shared_measures(a: Measurements, b: Measurements, ranking: Ranking) -> list[Measure]:
    """Lists `overall` first, where both sides have the same evaluator versions, and then each metric that compares."""
    shared = [
        own.metric for name, own in a.scores.items() if name in b.scores and b.scores[name].version == own.version
    ]
    measures: list[Measure] = [OneMetric.of(metric) for metric in shared]
    if len(shared) == len(a.scores) == len(b.scores) > 1 and ranking.weights.keys() <= a.scores.keys():
        measures.insert(0, overall(shared, ranking))
    return measures


def metric_changes(a: Measurements, b: Measurements, measures: list[Measure]) -> list[MetricChange]:
    usage = [UsageMeasure.of(name, [a, b]) for name in (LATENCY, COST)]
    changes = [metric_change(measure, a, b) for measure in measures]
    for name, own in (a.scores | b.scores).items():
        if all(measure.name != name for measure in measures):
            left, right = (
                OneMetric.of(side.scores[name].metric).score(side)[0] if name in side.scores else None
                for side in (a, b)
            )
            why = "the evaluator versions differ" if name in a.scores and name in b.scores else "only one side has it"
            changes.append(
                MetricChange(
                    metric=name,
                    direction=own.metric.direction,
                    a=left,
                    b=right,
                    note=f"not comparable: {why}",
                )
            )
    return [with_caveat(change) for change in changes + [metric_change(measure, a, b) for measure in usage]]


def metric_change(measure: Measure, a: Measurements, b: Measurements) -> MetricChange:
    """Compares two candidates on one measure.

    As on a leaderboard, the side ahead has its missing cases at the worst, and the other's unscored are left out.
    """
    score_a, score_b = measure.score(a)[0], measure.score(b)[0]
    change = MetricChange(metric=measure.name, direction=measure.direction, a=score_a, b=score_b)
    if score_a is None or score_b is None or measure.low == measure.high:
        return change
    upward = 1 if measure.direction == "higher" else -1
    b_leads = (score_b - score_a) * upward > 0
    leader, other = (b, a) if b_leads else (a, b)
    paired = paired_for_a_lead(measure, leader, other)
    if not len(paired.differences):
        return change
    sample, tested = paired.sample(measure.scorer_error(leader, other)), judge_lead(measure, leader, other)
    sign = upward * (1 if b_leads else -1)
    left_out = int((~np.isnan(measure.by_case(other).values)).sum()) - len(paired.differences)
    notes = [f"{left_out:,} unscored left out of the test" if left_out else None, _scorer_note(measure, tested)]
    interval = sample.interval()
    if a.horizon and not isinstance(measure, UsageMeasure):
        p_value, ends = lead_at_any_time(paired, a.horizon)
        interval, p_value = (min(*interval, *ends), max(*interval, *ends)), max(p_value, tested.p_value)
        if tested.beaten and p_value >= ALPHA:
            notes.append("the test allows for the early stop, which came when the gap happened to look large")
        tested = tested.model_copy(update={"p_value": p_value, "beaten": tested.beaten and p_value < ALPHA})
    return change.model_copy(
        update={
            "difference": tidy(sign * sample.mean),
            "interval": tuple(sorted(tidy(sign * end) for end in interval)),
            "p_value": tested.p_value,
            "cases": len(paired.differences),
            "better": ("b" if b_leads else "a") if tested.beaten else None,
            "scorer_error": tested.scorer_error,
            "note": "; ".join(filter(None, notes)) or None,
        }
    )


def corrected_change(measure: Corrected, a: Measurements, b: Measurements) -> MetricChange:
    """Compares two candidates by people's labels, and says what the evaluators alone gave."""
    change = with_caveat(metric_change(measure, a, b))
    notes = [explained(one).removesuffix(".") for one in measure.corrections]
    if measure.is_complete:
        own_a, own_b = (figure(measure.name, measure.measure.score(side)[0]) for side in (a, b))
        notes.append(f"the evaluators alone give {own_a} and {own_b}")
    note = "; ".join(filter(None, [*notes, change.note]))
    return change.model_copy(update={"note": note, "corrected": measure.is_complete})


def _scorer_note(measure: Measure, tested: Rival) -> str | None:
    if tested.labels_needed:
        return f"too close to call. {what_would_help(measure.name, tested.scorer_error, tested.labels_needed)}"
    if tested.scorer_error and tested.cases_needed and tested.p_value < ALPHA:
        error = figure(measure.name, tested.scorer_error)
        return (
            f"too close to call with a scorer's error of {error}; about {tested.cases_needed:,} cases would settle it"
        )
    return None


def with_caveat(change: MetricChange) -> MetricChange:
    """Adds a note where the verdict and the interval disagree.

    The verdict is the leaderboard's test, and the interval is built another way.
    """
    if change.interval is None or bool(change.better) != (change.interval[0] <= 0 <= change.interval[1]):
        return change
    if change.better:
        extreme = {LATENCY: "as slow as the slowest", COST: "as dear as the dearest"}.get(change.metric)
        caveat = (
            f"{change.better.upper()} is better by more than chance. The interval still includes zero, because it "
            f"allows for a few unseen cases {extreme or 'at the ends of the scale'}"
        )
    else:
        caveat = "the interval leaves out zero, but the test, which decides, does not rule out chance"
    return change.model_copy(update={"note": "; ".join(filter(None, [change.note, caveat]))})


def gains(measure: Measure, a: Measurements, b: Measurements) -> Floats:
    """Returns how much better b did on each case, or zero where either is unscored."""
    change = measure.by_case(b, "omit").values - measure.by_case(a, "omit").values
    return np.nan_to_num(change).round(9) * (1 if measure.direction == "higher" else -1)
