"""Judges one replay: whether it has a baseline, what moved, and why."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from onrecord.analysis.statistics import tidy
from onrecord.domain.errors import BadInput
from onrecord.domain.executions import EvaluationResult, Step
from onrecord.domain.metrics import Metric
from onrecord.domain.replays import TOLERANCE, BaselineCheck, DriftCause, Movement, ReplayResult
from onrecord.domain.values import canonical, decode

_ISSUED = ("id", "call_id", "tool_call_id", "tool_use_id", "previous_response_id", "signature", "encrypted_content")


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
    """The earliest result that passes all four checks."""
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


def result_of(movements: Sequence[Movement], output_changed: bool, decision_changed: bool | None) -> ReplayResult:
    if decision_changed or any(one.beyond_tolerance for one in movements):
        return "diverged"
    return "within_tolerance" if output_changed and decision_changed is None else "reproduced"


def asked(step: Step) -> bytes:
    """What a step asked for. A replay may name the model by its version, which is the same question."""
    request: Any = step.request
    if step.kind == "model":
        with suppress(ValueError, RecursionError, TypeError, BadInput):
            return canonical([step.name, _without_ids(decode(request) | {"model": None})])
    return canonical([step.kind, step.name, request])


def _without_ids(value: Any) -> Any:
    """An agent sends back what the provider issued, which is new each time."""
    if isinstance(value, dict):
        issued = _ISSUED if value.keys() & {"type", "role", "model"} else ()
        own = value.get("type") == "tool_use"  # its `input` is the model's own arguments
        return {key: item if own else _without_ids(item) for key, item in value.items() if key not in issued}
    return [_without_ids(item) for item in value] if isinstance(value, list) else value


def _essence(step: Step) -> bytes:
    """A model's answer is its text: the id and time in its response differ on every call."""
    return asked(step) + canonical([step.text if step.kind == "model" else step.response, step.cause])


def first_difference(a: Sequence[Step], b: Sequence[Step]) -> int | None:
    """The position in b. Order alone is no difference, since parallel steps end in any order."""
    unmatched = Counter(_essence(step) for step in a if step.decisive)
    for index, step in enumerate(b):
        if step.decisive:
            if not unmatched[essence := _essence(step)]:
                return index
            unmatched[essence] -= 1
    return len(b) if unmatched.total() else None


def answered_differently(source: Sequence[Step], replay: Sequence[Step]) -> bool:
    """Whether the first step that differs is a request that the source sent too."""
    if (index := first_difference(source, replay)) is None or index == len(replay):
        return False
    return replay[index].kind == "model" and asked(replay[index]) in set(map(asked, source))


def causes_of(
    source: Sequence[Step],
    replay: Sequence[Step],
    movements: Sequence[Movement],
    *,
    output_changed: bool,
    decision_changed: bool | None,
    environment_changed: bool,
) -> list[DriftCause]:
    """Why a replay diverged."""
    moved = [one for one in movements if one.beyond_tolerance]
    rescored = [
        one for one in moved if one.recheck is not None and beyond_tolerance(one.metric, one.baseline, one.recheck)
    ]
    judge_alone = [one for one in rescored if not beyond_tolerance(one.metric, one.recheck or 0, one.replay)]
    if not output_changed or (not decision_changed and len(judge_alone) == len(moved)):
        return ["evaluator"]
    other: DriftCause = "environment" if environment_changed else "workflow"
    cause = "model" if answered_differently(source, replay) else other
    return [cause, "evaluator"] if rescored else [cause]


def changed_effects(source: Sequence[Step], replay: Sequence[Step]) -> list[str]:
    """How the side effects that the replay called for differ from the source's. The output may not show it."""
    then, now = (
        Counter(
            (step.name, asked(step)) for step in steps if step.kind == "tool" and not step.read_only and step.decisive
        )
        for steps in (source, replay)
    )
    gone, new = ({name for name, _ in some} for some in (then - now, now - then))
    return [
        *(f"{name} with other arguments" for name in sorted(gone & new)),
        *(f"{name}, which the source did not" for name in sorted(new - gone)),
        *(f"no {name}, which the source did" for name in sorted(gone - new)),
    ]
