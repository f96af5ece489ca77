"""What a replay found: its baseline, comparison, drift, cause and result."""

from collections.abc import Iterator, Sequence
from typing import Any

from onrecord.analysis.replays import (
    NoBaseline,
    Yardstick,
    causes_of,
    find_baseline,
    first_difference,
    movement,
    result_of,
)
from onrecord.analysis.wording import listed
from onrecord.domain.assets import Asset
from onrecord.domain.content import Content
from onrecord.domain.executions import EvaluationResult, Setup, Step, WorkflowExecution
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.intake import Amendment
from onrecord.domain.replays import DECISION, Drift, Movement, Replay, ReplayResult
from onrecord.domain.secrets import REDACTED
from onrecord.domain.values import as_text, canonical
from onrecord.operations.comparing_executions import compare_executions, results_of
from onrecord.operations.replay_execution import steps_in
from onrecord.operations.scoring import Scorer
from onrecord.operations.trace_replays import call_in, comparable
from onrecord.runtime.journal import Summary
from onrecord.runtime.workflows.packages import installed_version
from onrecord.store.store import Store
from onrecord.store.writing import Write

_CAUSES = {
    "model": "The model answered the same request differently.",
    "workflow": "The code did something else on the same input and answers, so it reads something unrecorded.",
    "environment": "The code did something else, and conditions had changed.",
    "evaluator": "The evaluator scores the same output differently now.",
}
_TRACED_DECISION = "decision: A trace holds no code, so a replay cannot decide again."


def completed(
    replay: Replay, result: ReplayResult, explanation: str, said: dict[str, Any] | None = None, **fields: Any
) -> Write:
    done = replay.model_copy(update={"status": "COMPLETED", "finished_at": timestamp(), "result": result, **fields})
    findings = {"explanation": explanation, "changed_conditions": [], "not_compared": []} | (said or {})
    return Write("replay.completed", done, [Content.of("findings", findings)])


def baselines_for(
    store: Store, source: WorkflowExecution, scorers: Sequence[Scorer]
) -> dict[Scorer, EvaluationResult | NoBaseline]:
    results = results_of(store, source.id)
    return {
        one: find_baseline(results, source.id, store.tenant, Yardstick(one.type, one.version, one.evaluator.metrics))
        for one in scorers
    }


def _served_changes(then: list[Step], now: list[Step], field: str, title: str) -> Iterator[str]:
    for name in dict.fromkeys(step.name for step in now if step.kind == "model"):
        old, new = ({getattr(step, field) for step in steps if step.name == name} - {None} for steps in (then, now))
        if old and new - old:
            yield f"{title} of {name}: {listed(sorted(old))} then, {listed(sorted(new))} now."


def _environment_changes(store: Store, setup: Setup, produced: WorkflowExecution) -> Iterator[str]:
    for name, version in setup.configuration.packages.items():
        if (installed := installed_version(name)) != version:
            yield f"Package {name}: {version} then, {installed or 'not installed'} now."
    for path in store.value(produced.id, "files_read") or []:
        yield f"File read outside the record, as it is today: {path}"
    if (code := setup.configuration.code) and any(
        REDACTED in text for text in store.get(Asset, code.id).spec["files"].values()
    ):
        yield "A secret was left out of the frozen code."


def _without_verdict(
    then: list[Step], now: list[Step], produced: WorkflowExecution, error: str | None
) -> tuple[ReplayResult, str] | None:
    if produced.cause in ("not_allowed", "not_replayable", "erased"):
        return "not_replayable", error or ""
    known = {step.name for step in then if step.cause != "unknown_model"}
    if gone := next((step for step in now if step.cause == "unknown_model" and step.name in known), None):
        return (
            "not_replayable",
            f"The provider no longer serves {gone.name}, and nothing was put in its place: {gone.error}",
        )
    return ("incomplete", error or "") if produced.cause == "incomplete" else None


def conclude(
    store: Store, replay: Replay, source: WorkflowExecution, produced: WorkflowExecution, scorers: Sequence[Scorer]
) -> list[Write]:
    then, now = (Summary.read(store.value(one.id, "summary")) for one in (source, produced))
    steps_then, steps_now = (steps_in(store.pieces(one.id, "step")) for one in (source, produced))
    served = list(_served_changes(steps_then, steps_now, "served_model", "Served model"))
    setup = store.get(Setup, source.setup_id)
    environment = list(_environment_changes(store, setup, produced))
    environment += [f"Let through on request: {entry}" for entry in store.value(replay.id, "request")["allow"]]
    amendments = store.find(Amendment, execution_id=source.id)
    said = {
        "changed_conditions": [
            *served,
            *_served_changes(steps_then, steps_now, "fingerprint", "Fingerprint"),
            *environment,
            *(f"Part of the trace came late, in {short_id(one.id)}, and is not used." for one in amendments),
        ],
        "not_compared": [],
    }
    if is_trace := setup.configuration.adapter == "trace":
        said["not_compared"] = [] if then.decision is None else [_TRACED_DECISION]
        then = comparable(then, steps_then)
    if stopped := _without_verdict(steps_then, steps_now, produced, now.error):
        return [completed(replay, *stopped, said, served_model_changed=bool(served))]

    output_changed = canonical([then.output, then.error]) != canonical([now.output, now.error])
    decision_changed = None if then.decision is None else canonical(then.decision) != canonical(now.decision)
    fields: dict[str, Any] = {
        "output_changed": output_changed,
        "decision_changed": decision_changed,
        "served_model_changed": bool(served),
    }
    found = baselines_for(store, source, scorers)
    baselines = {scorer: one for scorer, one in found.items() if isinstance(one, EvaluationResult)}
    failures = {scorer: one for scorer, one in found.items() if isinstance(one, NoBaseline)}
    if not baselines or (failures and replay.evaluators_chosen):
        failure = next(iter(failures.values()), NoBaseline("source", "No evaluation scored this source."))
        forward = (
            "The source failed, so it cannot be scored."
            if source.cause
            else "Score the source now with `onrecord evaluate`, and replay again."
        )
        explanation = f"{failure.explanation} The output {'changed' if output_changed else 'is the same'}. {forward}"
        return [completed(replay, "no_compatible_baseline", explanation, said, failed_check=failure.check, **fields)]

    results = results_of(store, produced.id)
    rechecks = list(store.find(EvaluationResult, execution_id=source.id, check_for=replay.id))
    # A declared decision is compared as itself, not by its score.
    scored = {scorer: one for scorer, one in baselines.items() if scorer.type != DECISION or then.decision is None}
    movements = list(_movements(scored, results, rechecks))
    result = result_of(movements, output_changed, decision_changed)
    changes: dict[str, Any] = {"output_changed": output_changed, "decision_changed": decision_changed}
    causes = (
        causes_of(steps_then, steps_now, movements, environment_changed=bool(environment), **changes)
        if result == "diverged"
        else []
    )
    comparison = compare_executions(store, source, produced, list(baselines.values()), results)
    if is_trace:  # the other spans are not run again, so their absence is no difference
        differs = first_difference([call_in(steps_then)], steps_now)
        comparison = comparison.model_copy(update={"output_changed": output_changed, "first_differing_step": differs})
    drift = store.new(
        Drift,
        replay_id=replay.id,
        decision_changed=decision_changed,
        movements=movements,
        causes=causes,
        first_differing_step=comparison.first_differing_step,
    )
    said["not_compared"] += [f"{scorer.evaluator.name}: {failure.explanation}" for scorer, failure in failures.items()]
    fields |= {
        "baseline_evaluation_ids": [one.id for one in baselines.values()],
        "baseline_retrospective": any(one.retrospective for one in baselines.values()),
        "comparison_id": comparison.id,
        "drift_id": drift.id,
        "causes": causes,
    }
    explanation = " ".join(_explain(replay, result, drift, then, now, output_changed))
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
    replay: Replay, result: ReplayResult, drift: Drift, then: Summary, now: Summary, output_changed: bool
) -> Iterator[str]:
    if now.error:
        yield f"The replay failed: {now.error[:300]}"
    elif drift.decision_changed:
        yield f"The decision changed from {as_text(then.decision)[:200]} to {as_text(now.decision)[:200] or 'none'}."
    elif not output_changed:
        yield "The output is the same."
    else:
        yield (
            "The output changed."
            if drift.decision_changed is None
            else "The decision is the same, though the output changed."
        )
    for moved in (one for one in drift.movements if one.beyond_tolerance):
        yield f"{moved.metric.name} got {moved.direction}, from {moved.baseline:.3f} to {moved.replay:.3f}."
    yield from (_CAUSES[cause] for cause in drift.causes)
    if result == "diverged":
        yield "One replay cannot tell drift from noise; a drift study can."
    elif drift.movements:
        yield "The scores held."
    if replay.mode == "playback":
        yield "The model's answers came from the record, so this tests the code alone."
