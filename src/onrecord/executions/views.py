"""Executions, their set-ups and their scores as JSON."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.domain.calls import Usage
from onrecord.domain.errors import BadInput
from onrecord.domain.executions import Attempt, EvaluationResult, Origin, Setup, Site, Step, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, ExperimentCandidate
from onrecord.domain.intake import Amendment
from onrecord.domain.replays import Replay, ReplayResult
from onrecord.domain.values import decode, encode
from onrecord.domain.views import MetricView, PinView, RecordView, View, copied, dump_of
from onrecord.executions.case_names import case_namer
from onrecord.executions.labels import LabelView, label_view, labels_of
from onrecord.executions.liveness import begun_in, is_interrupted
from onrecord.executions.recorded import ERASED, evidence_of, steps_in
from onrecord.executions.recorded_requests import doubts_in, why_not_stepwise
from onrecord.readers.traces.scores import ImportedScore
from onrecord.readers.traces.times import DatedBy
from onrecord.store.store import Store, batches
from onrecord.workflows.journal import Summary

StepView = Annotated[View, dump_of(Step)]
_Status = Literal["RUNNING", "SUCCEEDED", "FAILED"]


class ConfigurationFields(TypedDict):
    adapter: Literal["prompt", "column", "workflow", "trace"]
    column: str | None
    code: PinView | None
    packages: dict[str, str]
    installed: PinView | None
    params: dict[str, Any]
    prompts: dict[str, PinView]
    models: dict[str, PinView]
    policies: dict[str, PinView]
    dataset: PinView | None
    replaces: list[str] | None


class ConfigurationView(ConfigurationFields):
    evaluators: list[PinView]


class SetupView(RecordView):
    configuration: ConfigurationFields
    evaluators: list[PinView]
    site: Annotated[View, dump_of(Site)] | None
    configuration_hash: str


class _EvaluationFields(RecordView):
    execution_id: str
    experiment_id: str | None
    evaluator_id: str
    evaluator_name: str
    evaluator_type: str
    evaluator_version: str
    metrics: list[MetricView]
    scores: dict[str, float | None]
    cost_usd: float | None
    retrospective: bool
    check_for: str


class EvaluationView(_EvaluationFields):
    given_class: str | None
    reason: str | None
    details: dict[str, Any]
    steps: list[StepView]


class _AmendmentFields(RecordView):
    execution_id: str
    span_count: int
    log_count: int


class AmendmentView(_AmendmentFields):
    subjects: list[str]
    spans: list[View]
    logs: list[View]
    erased: bool


class _ExecutionFields(RecordView):
    origin: Origin
    status: _Status
    setup_id: str
    config_hash: str | None
    workflow: str | None
    received: bool
    trace_id: str | None
    source_execution_id: str | None
    experiment_id: str | None
    run_id: str | None
    case_number: int | None
    repeat: int | None
    started_at: str
    finished_at: str | None
    cause: str | None
    served_models: list[str]
    usage: Annotated[View, dump_of(Usage)] | None
    cost_usd: Annotated[float | None, Field(description="Null if it is unknown.")]
    latency_ms: float | None
    cut_off: bool
    reused: bool


class ExecutionRow(_ExecutionFields):
    candidate: str | None
    input: Any
    case_id: str | None
    case_name: Annotated[str | None, Field(description="For a dataset's case: its question, in one line.")]
    subjects: list[str]
    attempts: list[Annotated[View, dump_of(Attempt)]]
    output: Any
    error: str | None
    decision: Any
    scores: dict[str, float | None]
    interrupted: Annotated[bool, Field(description="A production execution is RUNNING, and its process is gone.")]
    replayable: bool
    lacking: list[str]
    erased: bool


class ReplayOfExecution(TypedDict):
    id: str
    created_at: str
    mode: str
    status: Literal["RUNNING", "COMPLETED"]
    result: ReplayResult | None
    study_id: str | None


class DerivedExecution(TypedDict):
    id: str
    origin: Origin
    status: _Status
    experiment_id: str | None


class TraceView(TypedDict):
    digest: str | None
    dated_by: DatedBy | None
    spans: list[View]
    logs: list[View]


class _Traced(TypedDict):
    trace: TraceView | None
    imported_scores: list[Annotated[View, dump_of(ImportedScore)]]
    amendments: list[AmendmentView]


class ExecutionView(ExecutionRow, _Traced):
    replayable_stepwise: bool
    may_lack: list[str]  # what a trace's requests may lack without a sign
    state: list[View]
    artifacts: list[View]
    assumptions: list[View]
    replay_id: str | None
    replays: list[ReplayOfExecution]
    derived_executions: list[DerivedExecution]
    configuration: ConfigurationView
    steps: list[StepView]
    begun: Annotated[list[StepView], Field(description="Side effects that were started, and have no result.")]
    strays: Annotated[list[str], Field(description="What it did outside any tool, which a retry does again.")]
    evaluations: list[EvaluationView]
    labels: Annotated[list[LabelView], Field(description="Oldest first. The last for a metric stands.")]


def execution_views(store: Store, executions: Iterable[WorkflowExecution]) -> Iterator[ExecutionRow]:
    """Gives executions without their steps, with a few queries for each page of them."""
    names: dict[str | None, str | None] = {None: None}
    name_of_case = case_namer(store)
    for page in batches(executions, 128):
        summaries = store.contents((execution.id for execution in page), ["summary"])
        seen = store.at((ref.owner, ref.position) for execution in page for ref in execution.saw[:1])
        scores: dict[str, dict[str, float | None]] = {execution.id: {} for execution in page}
        for result in store.find(EvaluationResult, execution_id=list(scores), check_for=""):
            scores[result.execution_id] |= result.scores
        for execution in page:
            if execution.run_id not in names:
                run = store.get(EvaluationRun, execution.run_id or "")
                names[run.id] = store.get(ExperimentCandidate, run.candidate_id).name
            summary, given = summaries[execution.id][-1], seen[execution.saw[0].owner, execution.saw[0].position]
            hindrances = [*execution.lacking, *execution.strays, *execution.obstacles]
            lacking = [ERASED] if summary.erased or given.erased else hindrances
            lacking += [] if execution.sealed else ["It has not ended."]
            said = Summary.read(summary.value)
            yield {
                **copied(execution, _ExecutionFields),
                "candidate": names[execution.run_id],
                "input": given.value,
                "case_id": said.case_id,
                "case_name": name_of_case(execution, given.value),
                "subjects": said.subjects,
                "attempts": [vars(attempt) for attempt in said.attempts],
                "output": said.output,
                "error": said.error,
                "decision": said.decision,
                "scores": scores[execution.id],
                "interrupted": is_interrupted(store, execution, said),
                "replayable": not lacking,
                "lacking": lacking,
                "erased": summary.erased,
            }


def execution_rows(store: Store, executions: list[WorkflowExecution]) -> list[ExecutionRow]:
    return list(execution_views(store, executions))


def step_view(step: View) -> StepView:
    """Shows a model's request and response as JSON, where they are that."""
    for key in ("request", "response") if step["kind"] == "model" else ():
        with suppress(KeyError, ValueError, RecursionError, BadInput):
            body = decode(step[key])
            encode(body)  # NaN, or nesting past the limit, stays as the text that came
            step[key] = body
    return step


def steps_of(store: Store, record_id: str) -> list[StepView]:
    return [step_view(piece.value) for piece in store.pieces(record_id, "step") if not piece.erased]


def execution_view(store: Store, execution: WorkflowExecution) -> ExecutionView:
    [row], seen = execution_views(store, [execution]), store.seen(execution.saw[1:])
    if any(piece.erased for piece in seen):
        row["replayable"], row["lacking"] = False, [ERASED]
    made_by, evidence = store.last(Replay, produced_execution_id=execution.id), evidence_of(store, execution)
    replays, derived = (store.find(kind, source_execution_id=execution.id) for kind in (Replay, WorkflowExecution))
    return {
        **row,
        "replayable_stepwise": execution.sealed and not why_not_stepwise(execution, evidence),
        "may_lack": doubts_in(steps_in(evidence)),
        "state": [piece.value for piece in seen if piece.slot == "state" and not piece.erased],
        "artifacts": [piece.value for piece in seen if piece.slot == "artifact" and not piece.erased],
        "assumptions": [piece.value for piece in store.pieces(execution.id, "assumption") if not piece.erased],
        "replay_id": made_by.id if made_by else None,
        "replays": [copied(one, ReplayOfExecution) for one in replays],
        "derived_executions": [copied(one, DerivedExecution) for one in derived],
        "configuration": configuration_view(store.get(Setup, execution.setup_id)),
        "steps": steps_of(store, execution.id),
        "begun": [step.stored() for step in begun_in(store, execution.id)],
        "strays": execution.strays,
        "evaluations": [evaluation_view(store, one) for one in store.find(EvaluationResult, execution_id=execution.id)],
        "labels": [label_view(store, one) for one in labels_of(store, [execution.id])],
        **_traced(store, execution),
    }


def _traced(store: Store, execution: WorkflowExecution) -> _Traced:
    """Gives the spans as they came. An imported score names no evaluator version, so it is not in `scores`."""
    if execution.trace_id is None:
        return {"trace": None, "imported_scores": [], "amendments": []}
    said, raw = (store.value(execution.id, slot) or {} for slot in ("trace", "spans"))
    return {
        "trace": {
            "digest": said.get("digest"),
            "dated_by": said.get("dated_by", "spans") if said else None,
            "spans": raw.get("spans", []),
            "logs": raw.get("logs", []),
        },
        "imported_scores": said.get("imported_scores", []),
        "amendments": [amendment_view(store, one) for one in store.find(Amendment, execution_id=execution.id)],
    }


def amendment_view(store: Store, amendment: Amendment) -> AmendmentView:
    summary, raw = (piece.value or {} for piece in store.pieces(amendment.id, "summary", "spans"))
    return {
        **copied(amendment, _AmendmentFields),
        "subjects": summary.get("subjects", []),
        "spans": raw.get("spans", []),
        "logs": raw.get("logs", []),
        "erased": not (summary and raw),
    }


def evaluation_view(store: Store, result: EvaluationResult) -> EvaluationView:
    verdict = store.value(result.id, "verdict") or {"reason": None, "details": {}}
    classes = [name for metric in result.metrics for name in metric.classes]
    return {
        **copied(result, _EvaluationFields),
        "given_class": None if result.given_class is None else classes[result.given_class],
        "reason": verdict["reason"],
        "details": verdict["details"],
        "steps": steps_of(store, result.id),
    }


def configuration_view(setup: Setup) -> ConfigurationView:
    evaluators = [copied(pin, PinView) for pin in setup.evaluators]
    return {**copied(setup.configuration, ConfigurationFields), "evaluators": evaluators}


def setup_view(_: Store, setup: Setup) -> SetupView:
    return copied(setup, SetupView)
