"""Turns a study's finished replays into the figures that it is judged on."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from onrecord.analysis.actions import compare_actions, contested
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.metrics import Metric
from onrecord.domain.replays import Drift, Observation, Replay
from onrecord.domain.thinking import as_compared
from onrecord.domain.values import canonical
from onrecord.executions.actions import actions_of
from onrecord.executions.departures import SLOTS, Side, is_whole
from onrecord.readers.traces.gaps import is_doubt
from onrecord.replays.stepwise import Stepwise
from onrecord.replays.traces import as_replayed
from onrecord.store.store import Store


def observe(store: Store, groups: Sequence[Sequence[Replay]]) -> tuple[list[Observation], dict[str, Metric]]:
    """Gives an observation for each group, which is one source's replays, and the metrics that they use.

    Decisions are numbered from the most common, among sources and replays.
    """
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

    return _with_actions(store, list(map(with_decisions, scored)), groups), metrics


def _with_actions(
    store: Store, observations: list[Observation], groups: Sequence[Sequence[Replay]]
) -> list[Observation]:
    """Adds the actions, if any execution has one. The trait to mark is picked without regard to which is the source."""
    if all(one.actions_changed is None for replays in groups for one in replays):
        return observations
    found = [_actions_in(store, replays) for replays in groups]
    tally = Counter(trait for one in found if one for trait in set().union(*one[1]))
    commonest = min(tally, key=lambda trait: (-tally[trait], trait), default=None)
    return [
        one.model_copy(
            update={"actions": acted[0], "marked": [commonest in traits for traits in acted[1]]} if acted else {}
        )
        for one, acted in zip(observations, found, strict=True)
    ]


def _executions_in(replays: Sequence[Replay]) -> list[str]:
    return [replays[0].source_execution_id, *(one.produced_execution_id or "" for one in replays)]


def has_ended_in_comparison(replays: Sequence[Replay]) -> bool:
    return all(one.output_changed is not None for one in replays)


def is_readable(store: Store, replays: Sequence[Replay]) -> bool:
    """Whether the outputs and steps of a source and its replays are all there."""
    return all(is_whole(pieces) for pieces in store.contents(_executions_in(replays), SLOTS).values())


def _actions_in(store: Store, replays: Sequence[Replay]) -> tuple[list[int], list[set[bytes]]] | None:
    """Gives the source and each replay the number of the first that acted as it did, and its contested traits."""
    if not has_ended_in_comparison(replays):
        return None
    contents = store.contents(_executions_in(replays), SLOTS).values()
    if not all(map(is_whole, contents)):
        return None
    sides = [Side.among(None, pieces) for pieces in contents]
    source = store.get(WorkflowExecution, replays[0].source_execution_id)
    if replays[0].mode == "steps":
        stepwise = Stepwise(source, sides[0])
        actions = [stepwise.choices_in(side.steps) for side in sides]
    else:
        sides[0] = as_replayed(sides[0]) if source.trace_id else sides[0]
        actions = actions_of([side.steps for side in sides], has_decision=sides[0].summary.decision is not None)
    numbers: list[int] = []
    for own, side in zip(actions, sides, strict=True):
        alike = (number for number in numbers if not compare_actions(actions[number], own, side.fresh).material)
        numbers.append(next(alike, len(numbers)))
    return numbers, contested([actions[number] for number in numbers], sides[-1].fresh)


def left_out(one: Observation) -> Observation:
    return Observation(
        **one.model_dump(include={"execution_id", "started_at", "model_calls", "may_lack_parameters"}),
        missing="not_replayable",
    )


def decisions_in(store: Store, replays: Sequence[Replay]) -> list[bytes] | None:
    """Gives the source's decision and then its replays'. None if any was erased, which must not read as agreement."""
    if replays[0].decision_changed is None:
        return []
    summaries = [store.value(key, "summary") for key in _executions_in(replays)]
    if not all(summaries):
        return None
    changed = [False, *(one.decision_changed for one in replays)]
    decisions = [summaries[place * bool(is_changed)]["decision"] for place, is_changed in enumerate(changed)]
    counts_thinking = replays[0].model_calls is None  # as release 0.1.0 did, whose studies are computed again
    return list(map(canonical, decisions if counts_thinking else as_compared(decisions)))


def observe_scores(store: Store, replays: Sequence[Replay], metrics: dict[str, Metric]) -> Observation:
    """Gives one source's scores, and adds each metric that it meets to `metrics`."""
    source = store.get(WorkflowExecution, replays[0].source_execution_id)
    counted = [one.model_calls for one in replays if one.model_calls is not None]
    facts: dict[str, Any] = {"execution_id": source.id, "started_at": source.started_at}
    facts["may_lack_parameters"] = any(map(is_doubt, source.lacking))
    facts["model_calls"] = sum(counted) if counted else None
    if missing := next((one.result for one in replays if one.drift_id is None), None):
        acted_otherwise = sum(one.result == "diverged" and bool(one.actions_changed) for one in replays)
        return Observation(**facts, missing=missing, diverged=acted_otherwise * has_ended_in_comparison(replays))
    scores: dict[str, list[float]] = {}
    for drift in (store.get(Drift, one.drift_id or "") for one in replays):
        for moved in drift.movements:
            metrics[key := f"{moved.metric.name} {moved.version}"] = moved.metric
            # A judge's own change is no drift of the system, so the source counts as it is judged today.
            scores.setdefault(key, [moved.baseline if moved.recheck is None else moved.recheck]).append(moved.replay)
    return Observation(
        **facts,
        diverged=sum(one.result == "diverged" for one in replays),
        has_untested_calls=any(one.untested_calls for one in replays),
        scores={key: values for key, values in scores.items() if len(values) > len(replays)},
    )
