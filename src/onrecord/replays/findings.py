"""What a replay found: its baseline, comparison, drift, cause and result."""

from collections.abc import Iterator, Sequence
from typing import Any

from onrecord.analysis.replays import (
    NoBaseline,
    Yardstick,
    answered_differently,
    causes_of,
    changed_effects,
    find_baseline,
    first_difference,
    movement,
    result_of,
)
from onrecord.domain.content import Content
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.ids import timestamp
from onrecord.domain.replays import DECISION, Drift, Movement, Replay, ReplayResult
from onrecord.domain.values import as_text
from onrecord.executions.comparing import compare_executions, results_of
from onrecord.replays.conditions import Conditions, Side
from onrecord.replays.traces import call_in, comparable
from onrecord.scoring.scorers import Scorer
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.workflows.journal import Summary

_CAUSES = {
    "model": "The model answered the same request differently.",
    "workflow": "The code did something else on the same input and answers, so it reads something unrecorded.",
    "environment": "The code did something else, and conditions had changed.",
    "evaluator": "The evaluator scores the same output differently now.",
}
_SCORE_IT_NOW = "Score the source now with `onrecord evaluate`, and replay again."
_TRACED_DECISION = "decision: A trace holds no code, so a replay cannot decide again."


def completed(
    replay: Replay, result: ReplayResult, explanation: str, said: dict[str, Any] | None = None, **fields: Any
) -> Write:
    done = replay.model_copy(update={"status": "COMPLETED", "finished_at": timestamp(), "result": result, **fields})
    findings = {"explanation": explanation, "changed_conditions": [], "not_compared": [], "changed_effects": []} | (
        said or {}
    )
    return Write("replay.completed", done, [Content.of("findings", findings)])


def baselines_for(
    store: Store, source: WorkflowExecution, scorers: Sequence[Scorer]
) -> dict[Scorer, EvaluationResult | NoBaseline]:
    results = results_of(store, source.id)
    return {
        one: find_baseline(results, source.id, store.tenant, Yardstick(one.type, one.version, one.evaluator.metrics))
        for one in scorers
    }


def _without_verdict(then: Side, now: Side, conditions: Conditions) -> tuple[ReplayResult, str] | None:
    cause, error = now.execution.cause, now.summary.error or ""
    if cause in ("not_allowed", "not_replayable", "erased"):
        return "not_replayable", error
    known = {step.name for step in then.steps if step.cause != "unknown_model"}
    if gone := next((step for step in now.steps if step.cause == "unknown_model" and step.name in known), None):
        return "not_replayable", f"The provider no longer serves {gone.name}, and nothing took its place: {gone.error}"
    if cause == "incomplete":
        return "incomplete", error
    if answered_differently(then.steps, now.steps) or then.summary.same_output(now.summary):
        return None
    # Neither says anything of the system that made the decision.
    if cause == "exception" and not then.execution.cause:
        return "not_replayable", f"The code raised where it had not, so it lacks something here: {error}"
    if conditions.redacted and not then.summary.same_decision(now.summary):
        return "not_replayable", "The code needs a secret that was left out of the record."
    return None


def conclude(
    store: Store, replay: Replay, source: WorkflowExecution, produced: WorkflowExecution, scorers: Sequence[Scorer]
) -> list[Write]:
    then, now = Side.of(store, source), Side.of(store, produced)
    conditions = Conditions.of(store, replay, then, now)
    said = {
        "changed_conditions": conditions.lines,
        "not_compared": [],
        "changed_effects": changed_effects(then.steps, now.steps),
    }
    if source.trace_id:  # its other spans are not run again, so their absence is no difference
        said |= {"not_compared": [] if then.summary.decision is None else [_TRACED_DECISION], "changed_effects": []}
        then = Side(source, comparable(then.summary, then.steps), [call_in(then.steps)])
    fields: dict[str, Any] = {"served_model_changed": bool(conditions.served)}
    if stopped := _without_verdict(then, now, conditions):
        return [completed(replay, *stopped, said | {"changed_effects": []}, **fields)]

    output_changed, same = not then.summary.same_output(now.summary), then.summary.same_decision(now.summary)
    changes: dict[str, Any] = {"output_changed": output_changed, "decision_changed": None if same is None else not same}
    found = baselines_for(store, source, scorers)
    baselines = {scorer: one for scorer, one in found.items() if isinstance(one, EvaluationResult)}
    failures = {scorer: one for scorer, one in found.items() if isinstance(one, NoBaseline)}
    if not baselines or (failures and replay.evaluators_chosen):
        failure = next(iter(failures.values()), NoBaseline("source", "No evaluation scored this source."))
        forward = "The source failed, so it cannot be scored." if source.cause else _SCORE_IT_NOW
        explanation = f"{failure.explanation} The output {'changed' if output_changed else 'is the same'}. {forward}"
        return [
            completed(
                replay, "no_compatible_baseline", explanation, said, failed_check=failure.check, **fields, **changes
            )
        ]

    results = results_of(store, produced.id)
    rechecks = list(store.find(EvaluationResult, execution_id=source.id, check_for=replay.id))
    # A declared decision is compared as itself, not by its score.
    scored = {scorer: one for scorer, one in baselines.items() if scorer.type != DECISION or same is None}
    movements = list(_movements(scored, results, rechecks))
    result, differs = result_of(movements, **changes), first_difference(then.steps, now.steps)
    causes = causes_of(then.steps, now.steps, movements, environment_changed=bool(conditions.environment), **changes)
    drift = store.new(
        Drift,
        replay_id=replay.id,
        decision_changed=changes["decision_changed"],
        movements=movements,
        causes=causes if result == "diverged" else [],
        first_differing_step=differs,
    )
    comparison = compare_executions(store, source, produced, list(baselines.values()), results)
    comparison = comparison.model_copy(update={"output_changed": output_changed, "first_differing_step": differs})
    said["not_compared"] += [f"{scorer.evaluator.name}: {failure.explanation}" for scorer, failure in failures.items()]
    fields |= changes | {
        "baseline_evaluation_ids": [one.id for one in baselines.values()],
        "baseline_retrospective": any(one.retrospective for one in baselines.values()),
        "comparison_id": comparison.id,
        "drift_id": drift.id,
        "causes": drift.causes,
    }
    explanation = " ".join(_explain(replay, result, drift, then.summary, now.summary, said["changed_effects"]))
    return [
        Write("comparison.created", comparison),
        Write("drift.created", drift),
        completed(replay, result, explanation, said, **fields),
    ]


def _movements(
    baselines: dict[Scorer, EvaluationResult], results: list[EvaluationResult], rechecks: list[EvaluationResult]
) -> Iterator[Movement]:
    for scorer, baseline in baselines.items():
        new, again = (
            next((one.scores for one in some if one.evaluator_id == scorer.asset.id), {})
            for some in (results, rechecks)
        )
        for metric in scorer.evaluator.metrics:
            if (old := baseline.scores.get(metric.name)) is not None:
                yield movement(metric, scorer.version, old, new.get(metric.name), again.get(metric.name))


def _explain(
    replay: Replay, result: ReplayResult, drift: Drift, then: Summary, now: Summary, effects: list[str]
) -> Iterator[str]:
    if now.error:
        yield f"The replay failed: {now.error[:300]}"
    elif drift.decision_changed:
        yield f"The decision changed from {as_text(then.decision)[:200]} to {as_text(now.decision)[:200] or 'none'}."
    elif then.same_output(now):
        yield "The output is the same."
    else:
        yield (
            "The output changed."
            if drift.decision_changed is None
            else "The decision is the same, though the output changed."
        )
    if effects:
        yield f"Its side effects, which were not run, differ: it called {'; '.join(effects)}."
    for moved in (one for one in drift.movements if one.beyond_tolerance):
        yield f"{moved.metric.name} got {moved.direction}, from {moved.baseline:.3f} to {moved.replay:.3f}."
    yield from (_CAUSES[cause] for cause in drift.causes)
    if result == "diverged":
        yield "One replay cannot tell drift from noise; a drift study can."
    elif drift.movements:
        yield "The scores held."
    if replay.mode == "playback":
        yield "The model's answers came from the record, so this tests the code alone."
