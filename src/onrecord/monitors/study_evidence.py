"""Reads what a drift study of earlier executions says about the cause of a change."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.monitors import SHOWN_BY_REPLAY, CauseKind, Finding, going_on, return_of
from onrecord.domain.replays import ACTIONS, DECISION, Drift, DriftStudy, Movement, Replay
from onrecord.monitors.affected import showing
from onrecord.monitors.readings import position_of
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES

_EARLIER_SHARE = 0.9  # of a study's executions that must be from the level before the change
_LEAST_PART = 1 / 3  # of a change that replays must show. An alert overstates it, so they seldom show all.
_FEWEST_JUDGED = 10


def _replayable(findings: Sequence[Finding]) -> list[Finding]:
    """Picks the moves that a replay could show."""
    return [one for one in findings if one.moves and not one.is_return and one.signal in SHOWN_BY_REPLAY]


def to_study(findings: Sequence[Finding]) -> Finding | None:
    """Picks the finding whose cause a study could tell if it ran now."""
    lasting = _replayable(going_on(findings))
    return next((one for one in lasting if (one.unchanged_since or "") < one.unchanged_until), None)


def latest_study(store: Store, workflow: str, findings: Sequence[Finding]) -> DriftStudy | None:
    """Finds the last study that ran during a change and replayed this workflow's executions from before it."""
    if (finding := next(iter(_replayable(findings)), None)) is None:
        return None
    back, since, until = return_of(finding, findings), finding.unchanged_since or "", finding.unchanged_until
    recent = TABLES[DriftStudy].c.created_at >= finding.since
    for study in store.find(DriftStudy, recent, newest_first=True, status="COMPLETED"):
        has_outlasted_it = back and (study.finished_at or "") > back.since
        if study.selection == "cohort" and position_of(store, study.id) > finding.latest and not has_outlasted_it:
            own = (one for one in _executions(store, store.value(study.id, "cohort")) if one.workflow == workflow)
            earlier = sum(one.origin == "production" and since <= one.started_at <= until for one in own)
            if earlier >= _EARLIER_SHARE * study.size:
                return study
    return None


def model_drifted(store: Store, study: DriftStudy) -> bool:
    """Tells whether a study drifted, and mostly through the model rather than its environment or an evaluator."""
    if study.findings is None or study.findings.verdict != "drifted":
        return False
    causes = [one.causes for one in store.find(Replay, study_id=study.id) if one.causes]
    return 2 * sum("model" in some for some in causes) > len(causes)


def cause_shown_by(store: Store, study: DriftStudy, findings: Sequence[Finding]) -> CauseKind:
    """Gives the cause of a change in which no version and no served model had a part."""
    shifts = _replayable(findings)
    replays = [one for one in store.find(Replay, study_id=study.id) if one.drift_id]
    rejudged = [one for one in shifts if one.signal == "score" and _judge_moved(store, replays, one)]
    if model_drifted(store, study):
        is_the_cause = not shifts or any(_replays_moved(store, study, replays, one) for one in shifts)
        return "model" if is_the_cause and not rejudged else "unknown"
    if rejudged:
        return "evaluator" if rejudged == shifts else "unknown"
    return "inputs" if _rules_out_the_model(study, shifts) else "unknown"


def _executions(store: Store, ids: Sequence[str]) -> list[WorkflowExecution]:
    return [one for page in batches(ids) for one in store.find(WorkflowExecution, id=page)]


def _movements(store: Store, replays: Sequence[Replay], finding: Finding) -> list[Movement]:
    drifts = (store.get(Drift, one.drift_id or "") for one in replays)
    return [one for drift in drifts for one in drift.movements if one.metric.name == finding.name]


def _accounts_for(finding: Finding, shift: float) -> bool:
    move = finding.moves[0]
    return shift / (move.after - move.before) >= _LEAST_PART


def _judge_moved(store: Store, replays: Sequence[Replay], finding: Finding) -> bool:
    """Tells whether the judge now scores the earlier outputs otherwise, in the way that a score moved."""
    firsts = {one.source_execution_id: one for one in replays}.values()
    shifts = [one.recheck - one.baseline for one in _movements(store, [*firsts], finding) if one.recheck is not None]
    if len(shifts) < _FEWEST_JUDGED:
        return False
    is_beyond_noise = abs(fmean(shifts)) > 2 * stdev(shifts) / math.sqrt(len(shifts))
    return is_beyond_noise and _accounts_for(finding, fmean(shifts))


def _replays_moved(store: Store, study: DriftStudy, replays: Sequence[Replay], finding: Finding) -> bool:
    """Tells whether the replays differ from their sources in the way that production did."""
    if finding.signal == "score":
        moved = _movements(store, replays, finding)
        shifts = [one.replay - (one.baseline if one.recheck is None else one.recheck) for one in moved]
        return bool(shifts) and _accounts_for(finding, fmean(shifts))
    if study.stepwise or not replays:  # no code decided again, so there is no share to compare
        return study.stepwise

    def share_among(ids: set[str]) -> float:
        pages = batches(_executions(store, sorted(ids)))
        return sum(len(showing(store, finding, page)) for page in pages) / len(ids)

    then = share_among({one.source_execution_id for one in replays})
    gained = share_among({one.produced_execution_id or "" for one in replays}) - then
    return _accounts_for(finding, gained if finding.moves[0].rose else -gained)


def _rules_out_the_model(study: DriftStudy, shifts: Sequence[Finding]) -> bool:
    """Tells whether a study is stable, and so tightly that drift within its interval is less than what was seen."""
    if study.findings is None or study.findings.verdict != "stable":
        return False
    most = {test.metric: max(map(abs, test.interval)) for test in study.findings.tests}
    tested_as = {"decision": DECISION, "action": ACTIONS}
    moves = ((tested_as.get(one.signal, one.name), one.moves[0]) for one in shifts)
    return any(name in most and most[name] < abs(move.after - move.before) for name, move in moves)
