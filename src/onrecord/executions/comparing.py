"""Sets two executions side by side."""

from typing import Any

from onrecord.analysis.comparison import field_changes
from onrecord.analysis.statistics import tidy
from onrecord.assets.design import StoredParts
from onrecord.domain.assets import Pin
from onrecord.domain.comparisons import Comparison, MetricChange
from onrecord.domain.conversations import transcript
from onrecord.domain.errors import Forbidden
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.ids import short_id
from onrecord.domain.metrics import COST, LATENCY, Metric
from onrecord.domain.ways_out import WayOut
from onrecord.executions.recorded import steps_in
from onrecord.store.store import Store
from onrecord.workflows.journal import Summary
from onrecord.workflows.packages import other_versions
from onrecord.workflows.tape import first_difference


def describe(parts: StoredParts, setup: Setup) -> dict[str, Any]:
    """A set-up as the fields that a person would compare: content, not what it is called."""
    frozen = setup.configuration

    def named(singular: str, plural: str, pins: dict[str, Pin], view: Any) -> dict[str, Any]:
        views = {name: view(parts[pin.id].spec) for name, pin in pins.items()}
        return {singular: views.pop("", None), plural: views}

    models = named("model", "models", frozen.models, dict)
    declared = (models["model"] or {}).pop("params", {}) | frozen.params
    return {
        "adapter": frozen.adapter,
        "column": frozen.column,
        "code": frozen.code and parts[frozen.code.id].spec,
        "packages": frozen.packages,
        "installed": frozen.installed and other_versions(parts[frozen.installed.id].spec, frozen.packages),
        **named("prompt", "prompts", frozen.prompts, lambda spec: transcript(spec["messages"], "\n")),
        **models,
        "params": declared,
        **({"replaces": by_name} if (by_name := sorted(filter(None, frozen.replaces or ()))) else {}),
        "policies": {name: parts[pin.id].spec["text"] for name, pin in frozen.policies.items()},
        "dataset": frozen.dataset and str(frozen.dataset),
        "evaluators": {pin.name: parts[pin.id].spec for pin in setup.evaluators},
    }


def results_of(store: Store, execution_id: str) -> list[EvaluationResult]:
    return store.having(EvaluationResult, execution_id=execution_id, check_for="")


def compare_executions(
    store: Store,
    a: WorkflowExecution,
    b: WorkflowExecution,
    results_a: list[EvaluationResult],
    results_b: list[EvaluationResult],
) -> Comparison:
    """One execution is one sample, so there are differences here and no tests."""
    for execution in (a, b):
        if not execution.sealed:
            raise Forbidden(
                f"{short_id(execution.id)} has not ended.",
                WayOut("retry", id=short_id(execution.experiment_id or execution.id)),
            )
    parts = StoredParts(store)
    described = [
        describe(parts, store.get(Setup, one.setup_id)) | {"served_models": one.served_models} for one in (a, b)
    ]
    names = dict.fromkeys(name for result in results_a + results_b for name in result.scores)
    changes = [_score_change(name, results_a, results_b) for name in names]
    changes += [
        _change(Metric(name=name, direction="lower"), getattr(a, name), getattr(b, name)) for name in (LATENCY, COST)
    ]
    summary_a, summary_b = (Summary.read(store.value(one.id, "summary")) for one in (a, b))
    seen = [
        [piece.data for piece in store.seen(one.saw) if piece.slot not in ("start", "environment")] for one in (a, b)
    ]
    return store.new(
        Comparison,
        a=a.id,
        b=b.id,
        configuration=list(field_changes(described[0], described[1])),
        metrics=changes,
        output_changed=not summary_a.same_output(summary_b),
        input_changed=seen[0] != seen[1],
        first_differing_step=first_difference(*(steps_in(store.pieces(one.id, "step")) for one in (a, b))),
    )


def _score_change(name: str, results_a: list[EvaluationResult], results_b: list[EvaluationResult]) -> MetricChange:
    a, b = ([result for result in reversed(results) if name in result.scores] for results in (results_a, results_b))
    metric = next(metric for metric in (a or b)[0].metrics if metric.name == name)
    for left in a:
        for right in b:
            if (left.evaluator_type, left.evaluator_version) == (
                right.evaluator_type,
                right.evaluator_version,
            ):
                return _change(metric, left.scores[name], right.scores[name])
    why = "the evaluator versions differ" if a and b else "only one side has it"
    score_a, score_b = (side[0].scores[name] if side else None for side in (a, b))
    return MetricChange(metric=name, direction=metric.direction, a=score_a, b=score_b, note=f"not comparable: {why}")


def _change(metric: Metric, a: float | None, b: float | None) -> MetricChange:
    difference = None if a is None or b is None else tidy(b - a)
    return MetricChange(metric=metric.name, direction=metric.direction, a=a, b=b, difference=difference)
