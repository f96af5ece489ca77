"""Judges one replay: whether it has a baseline, what moved, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onrecord.analysis.statistics import tidy
from onrecord.domain.executions import EvaluationResult
from onrecord.domain.metrics import Metric
from onrecord.domain.replays import TOLERANCE, BaselineCheck, DriftCause, Movement, ReplayResult


@dataclass(frozen=True)
class Yardstick:
    """An evaluator of the replay."""

    type: str
    version: str
    metrics: Sequence[Metric]


@dataclass(frozen=True)
class NoBaseline:
    check: BaselineCheck
    explanation: str


def find_baseline(
    results: Sequence[EvaluationResult], source_id: str, tenant: str, yardstick: Yardstick | None
) -> EvaluationResult | NoBaseline:
    """Gives the earliest result that passes all four checks."""
    ours = [result for result in results if result.tenant == tenant]
    if results and not ours:
        return NoBaseline("tenant", "No evaluation of the source belongs to this tenant.")
    scored = [result for result in ours if result.execution_id == source_id]
    if not scored or yardstick is None:
        return NoBaseline("source", "No evaluation scored this source.")
    alike = [
        one for one in scored if (one.evaluator_type, one.evaluator_version) == (yardstick.type, yardstick.version)
    ]
    if not alike:
        had = ", ".join(dict.fromkeys(_label(one.evaluator_type, one.evaluator_version) for one in scored))
        return NoBaseline(
            "evaluator",
            f"The evaluator type or version differs: the replay has {_label(yardstick.type, yardstick.version)}, "
            f"and the source was scored by {had}.",
        )
    for result in alike:
        if any(result.scores.get(metric.name) is not None for metric in yardstick.metrics):
            return result
    wanted = ", ".join(metric.name for metric in yardstick.metrics)
    return NoBaseline("metric", f"The two have no metric in common: the source has no score for {wanted}.")


def _label(evaluator_type: str, version: str) -> str:
    return f"{evaluator_type} (version {version.removeprefix('sha256:')[:8]})"


def beyond_tolerance(metric: Metric, a: float, b: float) -> bool:
    return tidy(abs(a - b) / (metric.high - metric.low)) > TOLERANCE


def movement(metric: Metric, version: str, baseline: float, replay: float | None, recheck: float | None) -> Movement:
    replay = metric.worst if replay is None else replay
    better = (replay > baseline) == (metric.direction == "higher")
    return Movement(
        metric=metric,
        version=version,
        baseline=baseline,
        replay=replay,
        recheck=recheck,
        beyond_tolerance=beyond_tolerance(metric, baseline, replay),
        direction="same" if replay == baseline else "better" if better else "worse",
    )


def result_of(movements: Sequence[Movement], changes: Mapping[str, Any]) -> ReplayResult:
    """Judges what changed, which comes under the names of a Replay's fields."""
    if changes["decision_changed"] or changes["actions_changed"] or any(one.beyond_tolerance for one in movements):
        return "diverged"
    if any(one.change != "same" for one in changes.get("step_outcomes", ())):
        return "within_tolerance"  # the code would have gone on from another answer
    return "within_tolerance" if changes["output_changed"] and changes["decision_changed"] is None else "reproduced"


def causes_of(movements: Sequence[Movement], *, output_changed: bool, acted_otherwise: bool) -> list[DriftCause]:
    """Says why a replay diverged. The code was shown to do as it did, so what is not the evaluator is the model."""
    moved = [one for one in movements if one.beyond_tolerance]
    rescored = [
        one for one in moved if one.recheck is not None and beyond_tolerance(one.metric, one.baseline, one.recheck)
    ]
    judge_alone = [one for one in rescored if not beyond_tolerance(one.metric, one.recheck or 0, one.replay)]
    if not acted_otherwise and (not output_changed or len(judge_alone) == len(moved)):
        return ["evaluator"]
    return ["model", "evaluator"] if rescored else ["model"]
