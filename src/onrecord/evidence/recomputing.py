"""Computes a bundle's result again from its records, with the code that first computed it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from onrecord.analysis import drift, ranking
from onrecord.analysis.calibration import CALIBRATION_REVISION, FEWEST_OF_A_KIND, agreement
from onrecord.analysis.measurements import evidence_digest
from onrecord.analysis.replays import movement, result_of
from onrecord.analysis.strategies import load_strategy
from onrecord.domain import monitors
from onrecord.domain.calibrations import Calibration
from onrecord.domain.errors import BadInput
from onrecord.domain.evidence import NotRecomputed, VerificationFailed
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution, config_hash
from onrecord.domain.experiments import Criterion, EvaluationRun, Experiment
from onrecord.domain.frozen import Frozen
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.limits import MAX_CASES, MAX_REPEATS
from onrecord.domain.monitors import Alert
from onrecord.domain.record import Record
from onrecord.domain.replays import DECISION, Drift, DriftStudy, Movement, Observation, Replay
from onrecord.domain.values import canonical
from onrecord.executions.comparing import results_of
from onrecord.executions.departures import SLOTS, Side
from onrecord.executions.recorded_requests import requests_in
from onrecord.experiments.labelling import gather_labels, sampled_labels
from onrecord.experiments.leaderboards import basis_of, gather, gather_incumbent
from onrecord.experiments.lifecycle import runs_of
from onrecord.monitors.alerts import WholeAlert
from onrecord.monitors.rechecking import recheck
from onrecord.replays.findings import changes_in
from onrecord.replays.observing import has_ended_in_comparison, is_readable, left_out, observe, observe_scores
from onrecord.replays.traces import as_replayed
from onrecord.scoring.views import calibration_summary, verdicts_of
from onrecord.store.store import Store, type_of
from onrecord.workflows.tape import asked

_WORDING = ("reason", "why_not", "explanation")
_CHANGES = ("output_changed", "decision_changed", "actions_changed")
_STEPWISE_CHANGES = ("step_outcomes", "untested_calls")
_DOES_NOT_FOLLOW = "Its result does not follow from the outputs and scores in the bundle."
_OUTPUTS_ABSENT = "Some outputs are erased or withheld, so whether they changed is taken from the replay's record."


def is_read(target_id: str, record: Record, slot: str) -> bool:
    """Whether `recompute` needs this content beside the records."""
    if isinstance(record, Calibration) or slot == "counts":
        return True
    if type_of(target_id) not in (Replay, DriftStudy, Alert):
        return False
    if isinstance(record, WorkflowExecution):
        return slot in SLOTS
    return slot in ("cohort", "observations")


def recompute(store: Store, target: Record, gaps: list[str]) -> str:
    """Gives the result in words. Adds to `gaps` what had to be taken as recorded."""
    try:
        match target:
            case Leaderboard():
                return _leaderboard(store, target, gaps)
            case DriftStudy():
                return _study(store, target, gaps)
            case Replay():
                return _replay(store, target, gaps)
            case WorkflowExecution():
                return _execution(store, target)
            case Calibration():
                return _calibration(store, target)
            case Alert():
                for finding in WholeAlert.of(store, target).findings:
                    _same_revision(target, finding.analysis_revision, monitors.ANALYSIS_REVISION)
                return recheck(store, target, gaps)
    except (BadInput, IndexError, StopIteration) as error:
        raise VerificationFailed(f"Its result cannot be computed from the bundle: {error}", target.id) from None
    raise VerificationFailed("No bundle is of such a record.", target.id)


def _same_revision(target: Record, recorded: int, ours: int) -> None:
    if recorded != ours:
        raise NotRecomputed(
            f"The evidence is intact, but its result was not computed again: it comes from revision {recorded} of "
            f"the analysis, and this onrecord has revision {ours}. Verify with a release that has that revision.",
            target.id,
        )


def _figures(value: Any) -> Any:
    if isinstance(value, dict):
        prose = [key for key in _WORDING if isinstance(value.get(key), str | list)]
        return {key: _figures(item) for key, item in value.items() if key not in prose}
    return [_figures(item) for item in value] if isinstance(value, list | tuple) else value


def _same_result(target: Record, recorded: Frozen, ours: Frozen, what: str, gaps: list[str]) -> None:
    if _figures(recorded.model_dump()) != _figures(ours.model_dump()):
        raise VerificationFailed(f"Its {what} not follow from the scores in the bundle.", target.id)
    if recorded != ours:
        gaps.append("The figures agree, but the recorded explanation is worded otherwise. Rely on the one given here.")


def _leaderboard(store: Store, board: Leaderboard, gaps: list[str]) -> str:
    revision = min(max(board.standing.analysis_revision, 1), ranking.ANALYSIS_REVISION)
    _same_revision(board, board.standing.analysis_revision, revision)
    experiment = store.get(Experiment, board.experiment_id)
    criteria = [store.get(Criterion, key) for key in board.criterion_ids]
    runs = {run.id: (candidate, run) for candidate, run in runs_of(store, experiment.id)}
    every_run = [
        *(run for _, run in runs.values()),
        *(store.get(EvaluationRun, one.run_id) for one in board.incumbents),
    ]
    if any(
        run.cases > MAX_CASES or store.get(Experiment, run.experiment_id).repeats > MAX_REPEATS for run in every_run
    ):
        raise BadInput("it has more cases or repeats than an experiment can have.")
    candidates = [gather(store, *runs[key], experiment.repeats, criteria) for key in board.run_ids]
    stored = {one.candidate_id: gather_incumbent(store, one, criteria) for one in board.incumbents}
    if any(len(old.failed) != len(new.failed) for old in stored.values() for new in candidates if new.on_basis):
        raise BadInput("its incumbent is not matched to each of its cases.")
    if any(store.get(Experiment, run.experiment_id).received for run in every_run):
        gaps.append("Some of it ran on the machine that sent it, and those answers and scores are the sender's word.")
    if stored:
        gaps.append("Which cases the stored incumbent had answered unchanged is taken from the leaderboard's record.")
    if evidence_digest([*candidates, *stored.values()]) != board.evidence_digest:
        raise VerificationFailed("The scores in the bundle are not those that it ranked.", board.id)
    if package := board.standing.strategy_package:
        installed = load_strategy(board.ranking.strategy)
        if installed is None or installed[1] != package:
            raise NotRecomputed(
                f"The evidence is intact, but the ranking was not computed again: its strategy comes from the package "
                f"{package.name} {package.version}, which is not installed here. Install it if you trust it.",
                board.id,
            )
    if board.unusable_metrics:
        gaps.append("That no answer has the shape of its label is taken from the leaderboard's record.")
    basis, used = replace(basis_of(criteria), unusable=board.unusable_metrics), set(board.label_ids)
    if len(labels := [one for one in sampled_labels(store, experiment.id) if one.id in used]) != len(used):
        raise BadInput("it rests on a label that none of its samples asked for.")
    if labels:
        gaps.append(
            "A label is the word of whoever gave it. The bundle cannot show that they were blind to the candidates."
        )
    by_people = gather_labels(store, labels, basis.metrics, candidates)
    standing = ranking.rank(basis, candidates, board.ranking, experiment.gate, stored, revision, by_people)
    _same_result(board, board.standing, standing, "ranking does", gaps)
    return standing.reason


def _calibration(store: Store, calibration: Calibration) -> str:
    _same_revision(calibration, calibration.analysis_revision or 0, CALIBRATION_REVISION)
    verdicts = verdicts_of(store, calibration)
    if len(verdicts) < calibration.content_count:
        return "Nothing: some of its verdicts are erased or withheld, so its figures are taken as recorded."
    scored = [one for one in verdicts if one.score is not None]
    scores, is_good = np.array([one.score for one in scored], float), np.array([one.good for one in scored], bool)
    good, bad, counts = int(is_good.sum()), int((~is_good).sum()), calibration.counts
    ours = agreement(scores, is_good, calibration.metric) if min(good, bad) >= FEWEST_OF_A_KIND else None
    counted = counts and (counts.good, counts.bad, counts.scored, counts.unscored)
    if ours != calibration.agreement or counted != (good, bad, len(scored), len(verdicts) - len(scored)):
        raise VerificationFailed("Its figures do not follow from the verdicts in the bundle.", calibration.id)
    return calibration_summary(calibration, calibration.metric.name)


def _execution(store: Store, execution: WorkflowExecution) -> str:
    if execution.origin == "replay":  # it inherits its source's hash
        frozen = store.get(WorkflowExecution, execution.source_execution_id or "").config_hash
    else:
        setup = store.get(Setup, execution.setup_id)
        frozen = config_hash(setup, execution.saw) if setup.configuration.hash() == setup.configuration_hash else None
    if frozen == execution.config_hash:
        return "Its config_hash follows from its configuration."
    if execution.cause != "erased":
        raise VerificationFailed("Its config_hash does not follow from its configuration.", execution.id)
    return "Nothing: an erasure ended it before its configuration was complete."


def _replay(store: Store, replay: Replay, gaps: list[str]) -> str:
    if replay.drift_id is None:
        if replay.result not in ("not_replayable", "incomplete", "no_compatible_baseline"):
            raise VerificationFailed("It has a result without a comparison to rest on.", replay.id)
        if replay.step_outcomes:
            _checked_changes(store, replay, gaps)
            return f"The stepwise replay compared its steps and no scores, and says so: {replay.result}."
        return f"The replay compared nothing, and says so: {replay.result}."
    changes = _checked_changes(store, replay, gaps)
    movements, recorded = list(_movements(store, replay)), store.get(Drift, replay.drift_id)
    if (result_of(movements, changes), movements) != (replay.result, recorded.movements):
        raise VerificationFailed(_DOES_NOT_FOLLOW, replay.id)
    if replay.mode == "steps":
        return f"The stepwise replay's result is {replay.result}. That is of the model's steps alone: no code ran."
    return f"The replay's result is {replay.result}."


def _checked_changes(store: Store, replay: Replay, gaps: list[str]) -> dict[str, Any]:
    """Gives what a replay says has changed, once that is found to follow from the two executions."""
    source = store.get(WorkflowExecution, replay.source_execution_id)
    produced = store.get(WorkflowExecution, replay.produced_execution_id or "")
    if produced.source_execution_id != source.id or {replay.config_hash, produced.config_hash} != {source.config_hash}:
        raise VerificationFailed("What it ran is not its source's configuration.", replay.id)
    names = [*_CHANGES, *(_STEPWISE_CHANGES if replay.mode == "steps" else ())]
    claimed = {name: getattr(replay, name) for name in names}
    if is_readable(store, [replay]):
        then, now = Side.of(store, source), Side.of(store, produced)
        if replay.mode == "steps":
            _check_requests(replay, then, now)
        if replay.model_calls is None:
            changes = _first_changes(as_replayed(then) if source.trace_id else then, now)
        else:
            changes = changes_in(replay, source, then, now)
        if changes != claimed:
            raise VerificationFailed(_DOES_NOT_FOLLOW, replay.id)
    elif _OUTPUTS_ABSENT not in gaps:
        gaps.append(_OUTPUTS_ABSENT)
    return claimed


def _first_changes(then: Side, now: Side) -> dict[str, Any]:
    """Says what changed as release 0.1.0 did, which counted a model's thinking and did not weigh actions."""
    old, new = then.summary, now.summary
    return {
        "output_changed": canonical([old.output, old.error]) != canonical([new.output, new.error]),
        "decision_changed": None if old.decision is None else not now.fresh.same(old.decision, new.decision),
        "actions_changed": None,
    }


def _check_requests(replay: Replay, then: Side, now: Side) -> None:
    """Checks that a stepwise replay sent each of its source's requests, at most with the model's version named."""
    sent = {place: asked(step) for place, step in enumerate(now.steps) if step.source == "live"}
    if sent != {place: asked(step) for place, step in requests_in(then.steps).items()}:
        raise VerificationFailed("What it sent is not its source's requests.", replay.id)


def _movements(store: Store, replay: Replay) -> Iterator[Movement]:
    own = {pin.id for pin in replay.evaluators}
    results = [one for one in results_of(store, replay.produced_execution_id or "") if one.evaluator_id in own]
    rechecks = list(store.find(EvaluationResult, execution_id=replay.source_execution_id, check_for=replay.id))
    for baseline in (store.get(EvaluationResult, key) for key in replay.baseline_evaluation_ids):
        if baseline.execution_id != replay.source_execution_id:
            raise VerificationFailed("Its baseline scored another execution than its source.", replay.id)
        if baseline.evaluator_type == DECISION and replay.decision_changed is not None:
            continue
        yardstick = baseline.evaluator_type, baseline.evaluator_version
        alike = [one for one in results if (one.evaluator_type, one.evaluator_version) == yardstick]
        result = next((one for one in alike if one.scores.keys() & baseline.scores.keys()), None)
        again = next((one.scores for one in rechecks if result and one.evaluator_id == result.evaluator_id), {})
        for metric in (result or baseline).metrics:
            if (old := baseline.scores.get(metric.name)) is not None:
                new = result.scores.get(metric.name) if result else None
                yield movement(metric, baseline.evaluator_version, old, new, again.get(metric.name))


def _study(store: Store, study: DriftStudy, gaps: list[str]) -> str:
    if study.findings is None:
        raise VerificationFailed("It has no findings.", study.id)
    revision = min(study.findings.analysis_revision, drift.ANALYSIS_REVISION)
    _same_revision(study, study.findings.analysis_revision, revision)
    recorded = [Observation(**one) for one in store.value(study.id, "observations")]
    groups = [_replays_of(store, study, key, gaps) for key in store.value(study.id, "cohort")]
    if not len(groups) == len(recorded) == study.size:
        raise VerificationFailed("It does not have one observation for each execution.", study.id)
    observations, metrics = observe(store, groups)
    if any(has_ended_in_comparison(replays) and not is_readable(store, replays) for replays in groups):
        scored = [observe_scores(store, replays, metrics) for replays in groups]
        observations = [
            _with_erased_actions(study, _with_erased_decisions(study, ours, theirs, replays), theirs, replays)
            for ours, theirs, replays in zip(scored, recorded, groups, strict=True)
        ]
    if observations != recorded:
        raise VerificationFailed("Its observations do not follow from its replays.", study.id)
    findings = drift.judge_study(observations, metrics, study.selection, revision, stepwise=study.stepwise)
    _same_result(study, study.findings, findings, "findings do", gaps)
    return f"The verdict is {findings.verdict}. {findings.explanation}"


def _replays_of(store: Store, study: DriftStudy, source_id: str, gaps: list[str]) -> list[Replay]:
    found = {one.repeat: one for one in store.find(Replay, study_id=study.id, source_execution_id=source_id)}
    if found.keys() != set(range(study.repeats)):
        raise VerificationFailed(f"The bundle lacks some of its replays of {source_id}.", study.id)
    for replay in found.values():
        if (replay.mode == "steps") != study.stepwise:
            raise VerificationFailed("Its replays are not of the mode that it states.", study.id)
        _replay(store, replay, gaps)
    return [found[repeat] for repeat in range(study.repeats)]


def _with_erased_decisions(
    study: DriftStudy, ours: Observation, recorded: Observation, replays: list[Replay]
) -> Observation:
    """Holds the decisions' recorded numbers against each replay, since they depend on a cohort that is not whole."""
    if ours.missing or replays[0].decision_changed is None:
        return ours
    if recorded.missing == "not_replayable":
        return left_out(ours)
    first, *others = recorded.decisions or [0]
    if [number != first for number in others] != [one.decision_changed for one in replays]:
        raise VerificationFailed(
            f"It counts the decisions on {ours.execution_id} otherwise than its replays.", study.id
        )
    return ours.model_copy(update={"decisions": recorded.decisions})


def _with_erased_actions(
    study: DriftStudy, ours: Observation, recorded: Observation, replays: list[Replay]
) -> Observation:
    if recorded.actions and [bool(number) for number in recorded.actions[1:]] != [
        bool(one.actions_changed) for one in replays
    ]:
        raise VerificationFailed(f"It counts the actions on {ours.execution_id} otherwise than its replays.", study.id)
    return ours.model_copy(update={"actions": recorded.actions, "marked": recorded.marked})
