"""Replays, drift studies and their jobs as JSON."""

from typing import Annotated, Any, Literal, cast

from typing_extensions import TypedDict

from onrecord.domain.calls import REJECTIONS
from onrecord.domain.comparisons import Comparison
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.replays import (
    ABANDONED,
    BaselineCheck,
    Drift,
    DriftCause,
    DriftStudy,
    DriftTest,
    Movement,
    Replay,
    ReplayMode,
    ReplayResult,
    Selection,
    StepChange,
    StepOutcome,
    StudyFindings,
)
from onrecord.domain.views import PinView, RecordView, View, copied, dump_of
from onrecord.executions.case_names import case_name_of
from onrecord.executions.departures import Side
from onrecord.executions.recorded import evidence_of, steps_in
from onrecord.executions.recorded_requests import requests_in, why_not_stepwise
from onrecord.experiments.comparison_views import ComparisonView, comparison_view
from onrecord.experiments.leaderboard_views import Reviews, reviews_of
from onrecord.replays.decisions import DecisionShare, decision_shares, shift_in_words
from onrecord.replays.stepwise import Stepwise
from onrecord.replays.traces import comparable
from onrecord.store.store import Store
from onrecord.store.tables import TABLES
from onrecord.work.views import ReplayStageView
from onrecord.workflows.journal import Summary

_ERASED = "It was erased."
_SOURCES_TRIED = 20
_Status = Literal["RUNNING", "COMPLETED"]


class DriftView(RecordView):
    replay_id: str
    decision_changed: bool | None
    movements: list[Annotated[View, dump_of(Movement)]]
    causes: list[DriftCause]
    first_differing_step: int | None


class _ReplayFields(RecordView):
    status: _Status
    mode: ReplayMode
    source_execution_id: str
    config_hash: str | None
    evaluators: list[PinView]
    evaluators_chosen: bool
    study_id: str | None
    repeat: int | None
    execution_job_id: str
    evaluation_job_id: str
    produced_execution_id: str | None
    baseline_evaluation_ids: list[str]
    baseline_retrospective: bool
    failed_check: BaselineCheck | None
    comparison_id: str | None
    drift_id: str | None
    output_changed: bool | None
    decision_changed: bool | None
    actions_changed: bool | None
    model_calls: int | None
    untested_calls: int
    step_outcomes: list[Annotated[View, dump_of(StepOutcome)]]
    served_model_changed: bool
    causes: list[DriftCause]
    result: ReplayResult | None
    finished_at: str | None


class ReplayRow(_ReplayFields):
    reason: str
    allow: list[str]
    rebuild: bool
    rebuilt: str | None  # what the code then ran on
    try_rebuild: bool  # it gave no verdict, and the packages are not the recorded ones
    explanation: str | None
    changed_conditions: list[str]
    not_compared: list[str]
    changed_effects: list[str]
    guard: str | None
    baseline_evaluation_id: str | None
    subjects: list[str]
    check_passed: bool


class Outcome(TypedDict):
    output: Any
    decision: Any
    error: str | None


class ComparedStep(TypedDict):
    """One request of a stepwise replay. After an erasure only its number and its change are left."""

    step: int
    change: StepChange
    is_last: bool
    model: str | None
    then: str | None
    now: str | None


class ReplayView(ReplayRow):
    steps: list[ComparedStep]
    try_steps: bool  # it gave no verdict, and a stepwise replay may
    try_scoring: bool  # it lacks a baseline, and the source has an output to score
    then: Outcome | None
    now: Outcome | None
    comparison: ComparisonView | None
    drift: DriftView | None
    reviews: Reviews


class _StudyFields(RecordView):
    status: Literal["RUNNING", "COMPLETED", "CANCELLED"]
    size: int
    matched: int | None
    repeats: int
    selection: Selection
    stepwise: bool
    budget_usd: float | None
    finished_at: str | None


class _StudyFindings(TypedDict):
    analysis_revision: int | None
    verdict: Literal["drifted", "stable", "inconclusive"] | None
    explanation: str | None
    counts: dict[str, int] | None
    tests: list[Annotated[View, dump_of(DriftTest)]]
    executions_needed: int | None
    model_calls: int | None


class StudyRow(_StudyFields, _StudyFindings):
    reason: str
    allow: list[str]
    rebuild: bool
    filters: dict[str, str]


class StudyCase(TypedDict):
    execution_id: str
    subjects: list[str]
    case_id: str | None
    case_name: str | None
    then: Any  # the decision, or else the output
    now: Any
    diverged: int
    result: ReplayResult | None
    causes: list[DriftCause]
    replay_id: str
    explanation: str


class StudyView(StudyRow):
    changed_conditions: list[str]
    decisions: list[DecisionShare]
    decision_shift: str | None  # in words: which decision rose, and which fell
    affected: list[StudyCase]
    affected_subjects: list[str]
    not_compared: list[StudyCase]
    try_steps: bool  # some of its replays gave no verdict, and stepwise ones may
    try_rebuild: bool
    reviews: Reviews


def _said(store: Store, record_id: str) -> dict[str, Any]:
    return {
        piece.slot: piece.value
        for piece in store.pieces(record_id, "request", "findings", "interruption", "cancellation")
    }


def _stopped_short(replay: Replay) -> bool:
    """Whether a replay has no output to compare. One that only lacks a score has."""
    return replay.result in ("incomplete", "not_replayable") and replay.output_changed is None


def _may_rebuild(replay: Replay, findings: dict[str, Any]) -> bool:
    """Whether other packages may be what kept the code from a verdict."""
    is_codes = "model" not in replay.causes and not replay.model_calls and not findings.get("rebuilt")
    return _stopped_short(replay) and is_codes and bool(findings.get("has_other_packages"))


def _replay_row(store: Store, replay: Replay) -> ReplayRow:
    said = _said(store, replay.id)
    request, findings = said["request"] or {}, said.get("findings") or {}
    return {
        **copied(replay, _ReplayFields),
        "reason": request.get("reason", _ERASED),
        "allow": request.get("allow", []),
        "rebuild": request.get("rebuild", False),
        "rebuilt": findings.get("rebuilt"),
        "try_rebuild": _may_rebuild(replay, findings),
        "explanation": findings.get("explanation", _ERASED if replay.sealed else said.get("interruption")),
        "changed_conditions": findings.get("changed_conditions", []),
        "not_compared": findings.get("not_compared", []),
        "changed_effects": findings.get("changed_effects", []),
        "guard": findings.get("guard"),
        "baseline_evaluation_id": next(iter(replay.baseline_evaluation_ids), None),
        "subjects": (store.value(replay.source_execution_id, "summary") or {}).get("subjects", []),
        "check_passed": replay.held,
    }


def replay_rows(store: Store, replays: list[Replay]) -> list[ReplayRow]:
    return [_replay_row(store, one) for one in replays]


def _summary_of(store: Store, execution_id: str | None) -> Summary | None:
    return Summary.read(said) if execution_id and (said := store.value(execution_id, "summary")) else None


def _as_compared(store: Store, replay: Replay, source: WorkflowExecution) -> Summary | None:
    """Gives the source's summary without what its replay could not compute."""
    summary = _summary_of(store, source.id)
    if summary is None or replay.produced_execution_id is None or not (source.trace_id or replay.mode == "steps"):
        return summary
    then = Side.of(store, source)
    if replay.mode != "steps":
        return comparable(summary, then.steps)
    return Stepwise(source, then).last.summary if requests_in(then.steps) else None  # a bundle may withhold them


def _outcome(summary: Summary | None) -> Outcome | None:
    return {"output": summary.output, "decision": summary.decision, "error": summary.error} if summary else None


def _compared_steps(store: Store, replay: Replay) -> list[ComparedStep]:
    if not replay.step_outcomes:
        return []
    then, now = (
        dict(enumerate((piece.value or {} for piece in store.pieces(key or "", "step")), 1))
        for key in (replay.source_execution_id, replay.produced_execution_id)
    )

    def answer(step: View) -> str | None:
        return step.get("error") or step.get("text")

    return [
        {
            "step": one.step,
            "change": one.change,
            "is_last": one.is_last,
            "model": then.get(one.step, {}).get("name"),
            "then": answer(then.get(one.step, {})),
            "now": answer(now.get(one.step, {})),
        }
        for one in replay.step_outcomes
    ]


def _may_go_stepwise(store: Store, replay: Replay, source: WorkflowExecution) -> bool:
    """Whether it was the code that kept a replay from a verdict, and the source's requests are whole."""
    if replay.mode == "steps" or not _stopped_short(replay):
        return False
    if (store.value(replay.id, "findings") or {}).get("explanation") == ABANDONED:
        return False
    if not (source.lacking or store.get(Setup, source.setup_id).configuration.code):
        return False
    tried = steps_in(store.pieces(replay.produced_execution_id, "step")) if replay.produced_execution_id else []
    is_rejected = any(step.source == "live" and step.cause in REJECTIONS for step in tried)
    return not is_rejected and why_not_stepwise(source, evidence_of(store, source)) is None


def replay_view(store: Store, replay: Replay) -> ReplayView:
    source = store.get(WorkflowExecution, replay.source_execution_id)
    comparison = store.get(Comparison, replay.comparison_id) if replay.comparison_id else None
    return {
        **_replay_row(store, replay),
        "steps": _compared_steps(store, replay),
        "try_steps": _may_go_stepwise(store, replay, source),
        "try_scoring": bool(replay.failed_check and not source.cause and _summary_of(store, source.id)),
        "then": _outcome(_as_compared(store, replay, source)),
        "now": _outcome(_summary_of(store, replay.produced_execution_id)),
        "comparison": comparison_view(store, comparison) if comparison else None,
        "drift": drift_view(store, store.get(Drift, replay.drift_id)) if replay.drift_id else None,
        "reviews": reviews_of(store, replay.id),
    }


def drift_view(_: Store, drift: Drift) -> DriftView:
    return copied(drift, DriftView)


def job_view(store: Store, job_id: str) -> ReplayStageView | None:
    """Finds the stage of a replay that has this job id."""
    stage: Literal["execution", "evaluation"]
    for stage in ("execution", "evaluation"):
        column = TABLES[Replay].c[f"{stage}_job_id"]
        if replay := store.last(Replay, column.endswith(job_id.removeprefix("job_"), autoescape=True)):
            produced = store.last(WorkflowExecution, id=replay.produced_execution_id or "")
            done = replay.sealed or (stage == "execution" and produced is not None and produced.sealed)
            own_id = getattr(replay, column.name)
            return {"id": own_id, "stage": stage, "status": "COMPLETED" if done else "RUNNING", "replay_id": replay.id}
    return None


def _cancellation(said: View | None) -> str:
    who, why = (said["by"], said["reason"]) if said else ("Somebody", None)
    return f"{who} cancelled it, so it gives no verdict." + (f" Their reason: {why}" if why else "")


def _study_row(store: Store, study: DriftStudy) -> StudyRow:
    said = _said(store, study.id)
    request = said["request"] or {}
    why = _cancellation(said.get("cancellation")) if study.status == "CANCELLED" else said.get("interruption")
    pending: View = {**dict.fromkeys(StudyFindings.model_fields), "explanation": why, "tests": []}
    return {
        **copied(study, _StudyFields),
        "reason": request.get("reason", _ERASED),
        "allow": request.get("allow", []),
        "rebuild": request.get("rebuild", False),
        "filters": request.get("filters", {}),
        **(copied(study.findings, _StudyFindings) if study.findings else cast(_StudyFindings, pending)),
    }


def study_rows(store: Store, studies: list[DriftStudy]) -> list[StudyRow]:
    return [_study_row(store, one) for one in studies]


def study_view(store: Store, study: DriftStudy) -> StudyView:
    observations = store.value(study.id, "observations") or []
    notable = {one["execution_id"]: one for one in observations if one["diverged"] or one["missing"]}
    summaries = store.contents(notable, ["summary"])
    replays: dict[str, list[Replay]] = {key: [] for key in notable}
    for replay in store.find(Replay, study_id=study.id) if notable else []:
        replays.get(replay.source_execution_id, []).append(replay)

    def case(key: str) -> StudyCase:
        summary, shown = (
            summaries[key][-1].value or {},
            max(replays[key], key=lambda one: (not one.drift_id, one.result == "diverged")),
        )
        then = Summary.read(summary)
        if study.stepwise:
            then = _as_compared(store, shown, store.get(WorkflowExecution, key)) or then
        now = _summary_of(store, shown.produced_execution_id) or Summary()
        field = "output" if then.decision is None or (shown.drift_id and shown.decision_changed is None) else "decision"
        return {
            "execution_id": key,
            "subjects": summary.get("subjects", []),
            "case_id": summary.get("case_id"),
            "case_name": summary.get("case_id") and case_name_of(store, key),
            "then": getattr(then, field),
            "now": getattr(now, field),
            "diverged": notable[key]["diverged"],
            "result": shown.result,
            "causes": shown.causes,
            "replay_id": shown.id,
            "explanation": (store.value(shown.id, "findings") or {}).get("explanation", _ERASED),
        }

    missing = [key for key in notable if notable[key]["missing"]]
    affected = sorted((case(key) for key in notable if notable[key]["diverged"]), key=lambda one: -one["diverged"])
    shares = decision_shares(store, study.id, observations)
    return {
        **_study_row(store, study),
        "decisions": shares,
        "decision_shift": shift_in_words(shares),
        "changed_conditions": store.value(study.id, "conditions") or [],
        "affected": affected,
        "affected_subjects": list(dict.fromkeys(subject for one in affected for subject in one["subjects"])),
        "not_compared": [case(key) for key in missing],
        "try_steps": any(
            _may_go_stepwise(store, replay, store.get(WorkflowExecution, key))
            for key in missing[:_SOURCES_TRIED]
            for replay in replays[key]
        ),
        "try_rebuild": any(
            _may_rebuild(replay, store.value(replay.id, "findings") or {})
            for key in missing[:_SOURCES_TRIED]
            for replay in replays[key]
        ),
        "reviews": reviews_of(store, study.id),
    }
