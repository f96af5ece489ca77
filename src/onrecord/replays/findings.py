"""What a replay found: its baseline, comparison, drift, cause and result."""

from collections.abc import Iterator, Sequence
from typing import Any

from onrecord.analysis.actions import ActionChanges
from onrecord.analysis.replays import (
    NoBaseline,
    Yardstick,
    causes_of,
    find_baseline,
    movement,
    result_of,
)
from onrecord.analysis.wording import listed
from onrecord.domain.content import Content
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.ids import timestamp
from onrecord.domain.replays import DECISION, Drift, DriftCause, Movement, Replay, ReplayResult
from onrecord.domain.secrets import REDACTED
from onrecord.domain.thinking import as_compared
from onrecord.domain.values import as_text
from onrecord.executions.comparing import compare_executions, results_of
from onrecord.executions.departures import Side, answered_differently, changed_actions, changed_decision, departure
from onrecord.executions.recorded_requests import doubts_in
from onrecord.replays.conditions import ChangedConditions
from onrecord.replays.execution import is_scored
from onrecord.replays.last_answer import LastAnswer
from onrecord.replays.stepwise import STEPWISE, Stepwise
from onrecord.replays.traces import as_replayed
from onrecord.scoring.scorers import Scorer
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.workflows.journal import Summary
from onrecord.workflows.obstacles import calls_inside_tools, tools_hiding_the_model
from onrecord.workflows.packages import Runtime
from onrecord.workflows.sandbox import assurance
from onrecord.workflows.tape import first_difference

_CAUSES = {
    "model": "The model answered the same request differently.",
    "evaluator": "The evaluator scores the same output differently now.",
}
_SCORE_IT_NOW = "Score the source now, and replay again."
_NO_SCORE = "A missing score says nothing about the workflow, so there is no verdict."
_TRACED_DECISION = "decision: A trace holds no code, so a replay cannot decide again."
_UNRECORDED = (
    "The likely reason is something that the record does not hold, such as an earlier turn that the process kept in "
    "memory, a cache, a random number, a measured time or the order of a set. Read that with onrecord.state."
)


def completed(
    replay: Replay, result: ReplayResult, explanation: str, said: dict[str, Any] | None = None, **fields: Any
) -> Write:
    fields = {"status": "COMPLETED", "finished_at": timestamp(), "result": result, "model_calls": 0, **fields}
    explanation = (
        f"{explanation} {STEPWISE}" if replay.mode == "steps" and replay.produced_execution_id else explanation
    )
    findings = {"explanation": explanation, "changed_conditions": [], "not_compared": [], "changed_effects": []}
    return Write(
        "replay.completed", replay.model_copy(update=fields), [Content.of("findings", findings | (said or {}))]
    )


def baselines_for(
    store: Store, replay: Replay, scorers: Sequence[Scorer], last: LastAnswer | None
) -> dict[Scorer, EvaluationResult | NoBaseline]:
    """Finds each scorer's baseline. Where a last answer stands in for the output, that is the score of this answer."""
    source_id = replay.source_execution_id
    results = results_of(store, source_id)
    if last and last.reading is None:
        results = [one for one in results if one.evaluator_type == DECISION]
        results += store.find(EvaluationResult, execution_id=source_id, check_for=replay.id)
    return {
        one: find_baseline(results, source_id, store.tenant, Yardstick(one.type, one.version, one.evaluator.metrics))
        for one in scorers
    }


def _without_verdict(
    replay: Replay, then: Side, now: Side, conditions: ChangedConditions, *, is_scored: bool
) -> tuple[ReplayResult, str, list[DriftCause]] | None:
    """Gives the result, explanation and causes of a replay that did not test what its source did."""
    error = now.summary.error or ""
    if now.cause in ("not_allowed", "not_replayable", "erased"):
        return "not_replayable", error, []
    if replay.mode == "steps":
        return None
    if answered_differently(then, now):
        return (
            ("incomplete", f"The model answered differently. {error}", ["model"]) if now.cause == "incomplete" else None
        )
    if now.cause == "exception" and not then.cause:
        likely = " ".join(conditions.environment[:3])
        return (
            "not_replayable",
            f"The code raised where it had not, so it lacks something here: {error}. {likely}".strip(),
            [],
        )
    if now.conditions and (
        departed := error if now.cause == "incomplete" else departure(then, now, is_scored=is_scored)
    ):
        if conditions.redacted:
            return "not_replayable", f"The code needs a secret that was left out of the record. {departed}", []
        if REDACTED in departed and now.conditions["secrets"]:
            return "not_replayable", f"{departed} Set {listed(now.conditions['secrets'])}, as the application had.", []
        if not conditions.environment:
            return "incomplete", f"{departed} {_UNRECORDED}", ["workflow"]
        likely = " ".join(line.rstrip(".") + "." for line in conditions.environment[:3])
        return "incomplete", f"{departed} The likely reason: {likely}", ["environment"]
    if replay.mode == "live" and (tools := tools_hiding_the_model(then.steps)):
        why = f"The source called its model only inside {listed(tools)}, whose result comes from the record."
        return "incomplete", f"No model was called. {why} Call it outside any tool, or backtest.", []
    return None


def _tools_with_models(source: Side) -> list[str]:
    return list(dict.fromkeys(step.within for step in source.steps if step.kind == "model" and step.within))


def changes_in(replay: Replay, source: WorkflowExecution, then: Side, now: Side) -> dict[str, Any]:
    """Says whether the output, the decision and the actions changed, under the names of a Replay's fields."""
    if replay.mode == "steps":
        return Stepwise(source, then).changes_in(now)
    then = as_replayed(then) if source.trace_id else then
    actions = changed_actions(then, now)
    return {
        "output_changed": not then.summary.same_output(now.summary),
        "decision_changed": changed_decision(then, now),
        "actions_changed": actions and actions.material,
    }


def conclude(
    store: Store,
    replay: Replay,
    source: WorkflowExecution,
    produced: WorkflowExecution,
    scorers: Sequence[Scorer],
    allow: Sequence[str],
    rebuilt: Runtime | None,
) -> list[Write]:
    whole = then = Side.of(store, source)
    now, stepwise = Side.of(store, produced), Stepwise(source, then) if replay.mode == "steps" else None
    conditions = ChangedConditions.of(store, source, then, now, allow, rebuilt, stepwise=bool(stepwise))
    skipped = [f"The model calls inside {tool}: its result came from the record." for tool in _tools_with_models(then)]
    if stepwise:
        skipped, then = list(stepwise.not_compared()), stepwise.then
    elif source.trace_id:
        skipped, then = [] if then.summary.decision is None else [_TRACED_DECISION], as_replayed(then)
    said: dict[str, Any] = {
        "changed_conditions": conditions.lines,
        "not_compared": skipped,
        "guard": now.conditions and assurance(now.conditions["sandbox"]),
        "rebuilt": rebuilt and rebuilt.summary,
        "has_other_packages": conditions.has_other_packages,
    }
    fields: dict[str, Any] = {"served_model_changed": bool(conditions.served), "model_calls": now.calls_made}
    fields["untested_calls"] = len(calls_inside_tools(then.steps)) if replay.mode == "live" else 0
    if stopped := _without_verdict(replay, then, now, conditions, is_scored=is_scored(store, replay)):
        return [completed(replay, *stopped[:2], said, causes=stopped[2], **fields)]

    changes, actions = changes_in(replay, source, whole, now), None if stepwise else changed_actions(then, now)
    fields |= changes
    by_step = list(stepwise.explained(now)) if stepwise else []
    output_changed, said["changed_effects"] = changes["output_changed"], actions.lines if actions else []
    found = baselines_for(store, replay, scorers, stepwise.last if stepwise else None)
    baselines = {scorer: one for scorer, one in found.items() if isinstance(one, EvaluationResult)}
    failures = {scorer: one for scorer, one in found.items() if isinstance(one, NoBaseline)}
    # An action that changed is a finding by itself, unless the replay was asked about certain evaluators.
    if (failures and replay.evaluators_chosen) or not (baselines or changes["actions_changed"]):
        unscored = "No evaluation scored this source" + (", apart from its decision." if replay.evaluators else ".")
        failure = next(iter(failures.values()), NoBaseline("source", unscored))
        forward = "The source failed, so it cannot be scored." if source.cause else _SCORE_IT_NOW
        seen = by_step or [f"The output {'changed' if output_changed else 'is the same'}."]
        decided = list(_new_decision(changes["decision_changed"], then.summary, now.summary))
        acted = [f"It called {'; '.join(actions.lines)}."] if actions and actions.material else []
        explanation = " ".join([*decided, *acted, failure.explanation, *(by_step if decided else seen), forward])
        return [completed(replay, "no_compatible_baseline", explanation, said, failed_check=failure.check, **fields)]

    results = results_of(store, produced.id)
    has_rechecks = stepwise or any(scorer.evaluator.models for scorer in scorers)
    rechecks = list(store.find(EvaluationResult, execution_id=source.id, check_for=replay.id)) if has_rechecks else []
    # A declared decision is compared as itself, not by its score.
    scored = {
        scorer: one
        for scorer, one in baselines.items()
        if scorer.type != DECISION or changes["decision_changed"] is None
    }
    if not produced.cause and (unscored_now := list(_missing_scores(store, scored, results, output_changed))):
        decided = list(_new_decision(changes["decision_changed"], then.summary, now.summary))
        return [completed(replay, "incomplete", " ".join([*decided, *unscored_now, _NO_SCORE]), said, **fields)]
    movements = list(_movements(scored, results, rechecks))
    result, differs = result_of(movements, changes), first_difference(then.steps, now.steps)
    if stepwise:
        differs = next((one.step - 1 for one in changes["step_outcomes"] if one.change != "same"), None)
    causes = causes_of(
        movements,
        output_changed=output_changed and (bool(stepwise) or answered_differently(then, now)),
        acted_otherwise=bool(changes["decision_changed"] or changes["actions_changed"]),
    )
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
    fields |= {
        "baseline_evaluation_ids": [one.id for one in baselines.values()],
        "baseline_retrospective": any(one.retrospective for one in baselines.values()),
        "comparison_id": comparison.id,
        "drift_id": drift.id,
        "causes": drift.causes,
    }
    seen = (
        [*by_step, *_new_decision(drift.decision_changed, then.summary, now.summary)]
        if stepwise
        else list(_seen(drift, then.summary, now.summary, actions))
    )
    explanation = " ".join([*seen, *_judged(replay, result, drift, now)])
    if "model" in drift.causes and doubts_in(then.steps):
        explanation += " A parameter that the trace left out may be the reason, rather than a change in the model."
    if fields["untested_calls"] and not stepwise:
        tools = listed(list(dict.fromkeys(step.within or "" for step in calls_inside_tools(then.steps))))
        explanation += f" The model inside {tools} was not asked again, so this says nothing about it."
    return [
        Write("comparison.created", comparison),
        Write("drift.created", drift),
        completed(replay, result, explanation, said, **fields),
    ]


def _missing_scores(
    store: Store, baselines: dict[Scorer, EvaluationResult], results: list[EvaluationResult], output_changed: bool
) -> Iterator[str]:
    """Says which evaluators gave the replay no score. Where a rule cannot read a new output, the output is at fault."""
    for scorer, baseline in baselines.items():
        result = next((one for one in results if one.evaluator_id == scorer.asset.id), None)
        had = [name for name, score in baseline.scores.items() if score is not None]
        has_failed = result and any(result.scores.get(name) is None for name in had)
        if result and has_failed and (scorer.evaluator.models or not output_changed):
            reason = (store.value(result.id, "verdict") or {}).get("reason") or ""
            yield f"The evaluator {scorer.evaluator.name} gave the replay no score. {reason[:300]}".strip()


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


def _new_decision(has_changed: bool | None, then: Summary, now: Summary) -> Iterator[str]:
    if has_changed:
        old, new = (as_text(as_compared(one.decision))[:200] for one in (then, now))
        yield f"The decision changed from {old} to {new or 'none'}."


def _seen(drift: Drift, then: Summary, now: Summary, actions: ActionChanges | None) -> Iterator[str]:
    acts_otherwise = actions and actions.material and not drift.decision_changed and not now.error
    if actions and acts_otherwise:
        yield f"It would have acted differently: it called {'; '.join(actions.lines)}."
    if now.error:
        yield f"The replay failed: {now.error[:300]}"
    elif drift.decision_changed:
        yield from _new_decision(True, then, now)
    elif then.same_output(now):
        same = "The output is the same" + ("." if then.output == now.output else ", apart from the model's thinking.")
        yield "What it returned does not show that." if acts_otherwise else same
    else:
        yield (
            "The output changed."
            if drift.decision_changed is None
            else "The decision is the same, though the output changed."
        )
    if actions and actions.lines and not acts_otherwise:
        yield f"It called {'; '.join(actions.lines)}."


def _judged(replay: Replay, result: ReplayResult, drift: Drift, side: Side) -> Iterator[str]:
    for moved in (one for one in drift.movements if one.beyond_tolerance):
        yield f"{moved.metric.name} got {moved.direction}, from {moved.baseline:.3f} to {moved.replay:.3f}."
    yield from (_CAUSES[cause] for cause in drift.causes)
    if result == "diverged":
        yield "One replay cannot tell drift from noise; a drift study can."
    elif drift.movements:
        yield "The scores held."
    if replay.mode == "playback":
        yield "The model's answers came from the record, so this tests the code alone."
    elif not side.calls_made:
        yield "No model was called, so this tests the code alone."
