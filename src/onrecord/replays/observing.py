"""Turns a study's finished replays into the figures that it is judged on."""

from collections import Counter
from collections.abc import Sequence

from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.metrics import Metric
from onrecord.domain.replays import Drift, Observation, Replay
from onrecord.domain.values import canonical
from onrecord.store.store import Store


def observe(store: Store, groups: Sequence[Sequence[Replay]]) -> tuple[list[Observation], dict[str, Metric]]:
    """Each group is one source's replays. Decisions are numbered from the most common, among sources and replays."""
    metrics: dict[str, Metric] = {}
    scored = [observe_scores(store, replays, metrics) for replays in groups]
    decided = {
        one.execution_id: decisions_in(store, replays)
        for one, replays in zip(scored, groups, strict=True)
        if not one.missing
    }
    tally = Counter(decision for decisions in decided.values() for decision in decisions or [])
    numbers = {decision: number for number, decision in enumerate(sorted(tally, key=lambda one: (-tally[one], one)))}

    def with_decisions(one: Observation) -> Observation:
        if (decisions := decided.get(one.execution_id, [])) is None:
            return left_out(one)
        return one.model_copy(update={"decisions": [numbers[decision] for decision in decisions] or None})

    return list(map(with_decisions, scored)), metrics


def left_out(one: Observation) -> Observation:
    return Observation(execution_id=one.execution_id, started_at=one.started_at, missing="not_replayable")


def decisions_in(store: Store, replays: Sequence[Replay]) -> list[bytes] | None:
    """The source's and then its replays'. None if any was erased, which must not read as agreement."""
    if replays[0].decision_changed is None:
        return []
    executions = [replays[0].source_execution_id, *(one.produced_execution_id or "" for one in replays)]
    summaries = [store.value(key, "summary") for key in executions]
    return [canonical(summary["decision"]) for summary in summaries] if all(summaries) else None


def observe_scores(store: Store, replays: Sequence[Replay], metrics: dict[str, Metric]) -> Observation:
    """Adds each metric that it meets to `metrics`."""
    source = store.get(WorkflowExecution, replays[0].source_execution_id)
    if missing := next((one.result for one in replays if one.drift_id is None), None):
        return Observation(execution_id=source.id, started_at=source.started_at, missing=missing)
    scores: dict[str, list[float]] = {}
    for drift in (store.get(Drift, one.drift_id or "") for one in replays):
        for moved in drift.movements:
            metrics[key := f"{moved.metric.name} {moved.version}"] = moved.metric
            # A judge's own change is no drift of the system, so the source counts as it is judged today.
            scores.setdefault(key, [moved.baseline if moved.recheck is None else moved.recheck]).append(moved.replay)
    return Observation(
        execution_id=source.id,
        started_at=source.started_at,
        diverged=sum(one.result == "diverged" for one in replays),
        scores={key: values for key, values in scores.items() if len(values) > len(replays)},
    )
