"""Tells drift from noise. If nothing changed, a source is just one more of its own replays."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from onrecord.analysis.statistics import ALPHA, Floats, Sample, holm, tidy
from onrecord.analysis.wording import counted, p_text
from onrecord.domain.metrics import Metric
from onrecord.domain.replays import ACTIONS, DECISION, TOLERANCE, DriftTest, Observation, Selection, StudyFindings

# Raise this with any change that could alter a stored study's figures.
ANALYSIS_REVISION = 2
# Bundles are verified by this wording, so it keeps its option.
ONE_REPLAY = "One replay cannot show how much a decision or action varies by chance. Use --repeats 2."
_STEPWISE = "The study is stepwise: it sent the recorded requests again, and says nothing about the code."
_IN_DOUBT = (
    "But the requests of {} may lack a parameter that their tracer leaves out, which would look the same. "
    "Trace the client's own requests, or record the workflow."
)
_MAX_MISSING = 0.05
_SHUFFLES, _SHUFFLE_UP_TO = 9999, 500
_DISAGREEMENT = Metric(name=DECISION, direction="lower")
_SHARE = Metric(name="decision_share")  # of the most common decision
_ACTIONS = Metric(name=ACTIONS, direction="lower")
_ACTION_SHARE = Metric(name="action_share")  # of the trait in which actions differ most often


def shuffled_p_value(effects: Floats) -> float:
    """Gives a two-sided p-value. Column j is each case's effect were its j-th sample the source, which is 0."""
    effects = effects[np.abs(effects).max(axis=1) > 1e-12]
    count, width = effects.shape
    if count == 0:
        return 1.0
    units = np.rint(effects / np.abs(effects).max() * 2**36)  # whole numbers add up the same in any order
    if count > _SHUFFLE_UP_TO:
        return tidy(math.erfc(abs(math.fsum(units[:, 0])) / math.sqrt(2 * math.fsum(units.ravel() ** 2) / width)))
    noise = np.frombuffer(hashlib.shake_256(b"onrecord shuffles").digest(2 * _SHUFFLES * count), "<u2")
    sums = np.zeros(_SHUFFLES)
    for row, picks in zip(units, noise.reshape(count, _SHUFFLES), strict=True):
        sums += row[picks % width]
    return (int((np.abs(sums) >= abs(units[:, 0].sum()) - count).sum()) + 1) / (_SHUFFLES + 1)


def _score_sides(samples: Floats) -> tuple[Floats, Floats]:
    """Gives each sample's score, and the mean of the others."""
    return samples, (samples.sum(axis=1, keepdims=True) - samples) / (samples.shape[1] - 1)


def _decision_sides(samples: Floats) -> tuple[Floats, Floats]:
    """Gives, for each sample, how often the others disagree among themselves, and with it."""
    others = samples.shape[1] - 1
    differs = (samples[:, :, None] != samples[:, None, :]).sum(axis=2)
    among = (differs.sum(axis=1, keepdims=True) - 2 * differs) / (others * (others - 1))
    return among, differs / others


def _test(metric: Metric, then: Floats, now: Floats, p_value: float, *, biased: bool) -> DriftTest:
    span = metric.high - metric.low
    sample, tolerance = Sample.of((now - then)[:, 0], np.ones(len(now)), -span, span), tidy(TOLERANCE * span)

    def inside(interval: tuple[float, float]) -> bool:
        return -tolerance <= interval[0] and interval[1] <= tolerance

    def settled(interval: tuple[float, float]) -> bool:
        return inside(interval) or interval[0] > 0 or interval[1] < 0

    verdict: Literal["drifted", "stable", "inconclusive"] = "inconclusive"
    if not biased:
        verdict = "stable" if inside(sample.interval()) else "drifted" if p_value < ALPHA else "inconclusive"
    better = (sample.mean > 0) == (metric.direction == "higher")
    return DriftTest(
        metric=metric.name,
        cases=len(now),
        then=tidy(math.fsum(then[:, 0]) / len(then)),
        now=tidy(math.fsum(now[:, 0]) / len(now)),
        difference=sample.mean,
        interval=sample.interval(),
        tolerance=tolerance,
        p_value=tidy(p_value),
        verdict=verdict,
        direction=None
        if metric in (_DISAGREEMENT, _SHARE, _ACTIONS, _ACTION_SHARE) or not sample.mean
        else "better"
        if better
        else "worse",
        executions_needed=sample.cases_until(settled) if verdict == "inconclusive" and not biased else None,
    )


def judge_study(
    observations: Sequence[Observation],
    metrics: dict[str, Metric],
    selection: Selection,
    revision: int = ANALYSIS_REVISION,
    stepwise: bool = False,
) -> StudyFindings:
    """Tests every score, decision and action as one family. `metrics` has the keys that the observations use.

    Revision 1 differs only in that its observations have neither actions nor a number of model calls.
    """
    usable = [one for one in observations if not one.missing]
    sides = [
        (metric, *_score_sides(np.array(rows)))
        for key, metric in metrics.items()
        if (rows := [one.scores[key] for one in usable if key in one.scores])
    ]
    decisions = [one.decisions for one in usable if one.decisions]
    actions = [one.actions for one in observations if one.actions]  # these need no baseline
    untestable = any(len(rows[0]) < 3 for rows in (decisions, actions) if rows)
    marked = [one.marked for one in observations if one.actions]
    for numbers, marks, disagreement, share in (
        (np.array(actions, float), np.array(marked, float), _ACTIONS, _ACTION_SHARE),
        (np.array(decisions, float), (np.array(decisions) == 0) * 1.0, _DISAGREEMENT, _SHARE),
    ):
        if len(numbers):
            # A model that began to toss a coin disagrees with the record just as often as with itself.
            sides.insert(0, (share, *_score_sides(marks)))
        if len(numbers) and not untestable:
            sides.insert(0, (disagreement, *_decision_sides(numbers)))
    p_values = holm([shuffled_p_value(now - then) for _, then, now in sides])
    tests = [_test(*side, p_value, biased=selection != "cohort") for side, p_value in zip(sides, p_values, strict=True)]

    missing = Counter(one.missing for one in observations)
    counts = {"executions": len(observations), "compared": len(usable)}
    counts |= {"diverged": sum(one.diverged > 0 for one in observations)}
    counts |= {key: missing[key] for key in ("not_replayable", "incomplete", "no_compatible_baseline")}
    verdict, explanation = _conclude(tests, counts, selection, untestable)
    known_calls = [one.model_calls for one in observations if one.model_calls is not None]
    model_calls = sum(known_calls) if known_calls else None
    if model_calls == 0:
        left_out = f" {len(observations) - len(usable):,} could not be compared." * (len(usable) < len(observations))
        verdict, explanation = "inconclusive", f"No model was called, so the study says nothing about one.{left_out}"
    partly_tested = sum(one.has_untested_calls for one in usable)
    if verdict == "stable" and partly_tested + len(observations) - len(usable) > _MAX_MISSING * len(observations):
        verdict, explanation = "inconclusive", _partly_tested(counted(partly_tested, "execution"), stepwise)
    if verdict == "drifted" and (doubted := sum(one.may_lack_parameters for one in observations if one.model_calls)):
        verdict, explanation = "inconclusive", f"{explanation} {_IN_DOUBT.format(counted(doubted, 'execution'))}"
    needed = [test.executions_needed for test in tests if test.executions_needed]
    return StudyFindings(
        analysis_revision=revision,
        verdict=verdict,
        explanation=f"{explanation} {_STEPWISE}" if stepwise else explanation,
        counts=counts,
        tests=tests,
        executions_needed=max(needed) if needed and verdict == "inconclusive" and model_calls != 0 else None,
        model_calls=model_calls,
    )


def _partly_tested(executions: str, stepwise: bool) -> str:
    if stepwise:
        return f"What could be judged held. But in {executions} an answer changed, and only the code could judge it."
    return (
        f"The model calls that were made again held. But {executions} also called a model inside a tool, whose result "
        "came from the record. Call it outside any tool, or backtest."
    )


def _conclude(
    tests: list[DriftTest], counts: dict[str, int], selection: Selection, untestable: bool
) -> tuple[Literal["drifted", "stable", "inconclusive"], str]:
    compared, missing = counted(counts["compared"], "execution"), counts["executions"] - counts["compared"]
    if selection != "cohort":
        return "inconclusive", (
            f"{counts['diverged']:,} of {compared} diverged in a replay. They were picked by {selection}, and such "
            "a group moves toward the average by itself. For a verdict, pick by workflow, date or asset."
        )
    if drifted := [test for test in tests if test.verdict == "drifted"]:
        return "drifted", " ".join(map(_moved, drifted))
    if untestable:
        return "inconclusive", ONE_REPLAY
    if missing > _MAX_MISSING * counts["executions"] or not tests:
        return "inconclusive", (
            f"{missing:,} of {counted(counts['executions'], 'execution')} could not be compared, "
            "which is too many to rule drift out."
        )
    if open_tests := [test for test in tests if test.verdict == "inconclusive"]:
        needed = max(test.executions_needed or 0 for test in open_tests)
        return "inconclusive", (
            f"With {compared}, drift in {', '.join(test.metric for test in open_tests)} is neither shown nor "
            "ruled out." + (f" About {needed:,} would settle it." if needed else "")
        )
    slight = [f" {_moved(test)} That is within tolerance." for test in tests if test.p_value < ALPHA]
    return "stable", f"With {compared}, every interval lies within its tolerance." + "".join(slight)


def _moved(test: DriftTest) -> str:
    evidence = f"({counted(test.cases, 'execution')}, {p_text(test.p_value)})"
    if test.metric in (DECISION, ACTIONS):
        rates = f"{test.now:.1%} of the time, and from each other {test.then:.1%}"
        return f"Replays differ from the recorded {test.metric} {rates} {evidence}."
    if test.metric == _ACTION_SHARE.name:
        return f"The share of the action that varies most went from {test.then:.1%} to {test.now:.1%} {evidence}."
    if test.metric == _SHARE.name:
        return f"The most common decision's share went from {test.then:.1%} to {test.now:.1%} {evidence}."
    return f"{test.metric} got {test.direction}, from {test.then:.3f} to {test.now:.3f} {evidence}."
