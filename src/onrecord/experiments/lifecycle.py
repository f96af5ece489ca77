"""DRAFT, RUNNING, COMPLETED or FAILED, ARCHIVED. Each step is one transaction with what it brings about."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from sqlalchemy import ColumnElement, func, select

from onrecord.assets.design import CandidateDesign
from onrecord.domain.content import Content
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.experiments import (
    LIFECYCLE,
    Action,
    Criterion,
    EvaluationRun,
    Experiment,
    ExperimentCandidate,
    ExperimentState,
    RunOptions,
    candidate_hash,
)
from onrecord.domain.ids import timestamp
from onrecord.domain.values import digest, encode
from onrecord.evaluators import evaluator_version, load_evaluator
from onrecord.experiments.design import Design, candidates_of
from onrecord.experiments.planning import Matching, Plan, PlannedCriterion
from onrecord.intake.erased_subjects import ErasedSubjects
from onrecord.store.bodies import body_has
from onrecord.store.erasure import tombstones_of
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES
from onrecord.store.writing import Write
from onrecord.work.history import History, history_of

WITHHELD = "The reason is not kept, since it may quote a case that was erased."
CANCELLED = "cancelled"  # the cause of an execution whose run ended before it did
_executions = TABLES[WorkflowExecution]


def state_of(store: Store, experiment_id: str) -> ExperimentState:
    return cast(ExperimentState, store.last(ExperimentState, by="number", experiment_id=experiment_id))


def require(state: ExperimentState, action: Action) -> None:
    needed, _, _, participle = LIFECYCLE[action]
    state.require(needed, participle)


def advance(
    store: Store,
    state: ExperimentState,
    action: Action,
    alongside: Sequence[Write] = (),
    *,
    options: RunOptions | None = None,
    reason: str | None = None,
    pieces: Sequence[Content] = (),
) -> ExperimentState:
    """Takes the experiment to its next state. Raises Conflict if the experiment has moved on since `state` was read."""
    require(state, action)
    _, status, event, _ = LIFECYCLE[action]
    following = store.new(
        ExperimentState,
        experiment_id=state.experiment_id,
        number=state.number + 1,
        status=status,
        action=action,
        options=options or state.options,
    )
    write = Write(event, following, [Content.of("reason", reason), *pieces] if reason else pieces)
    return cast(ExperimentState, store.commit([write, *alongside])[0])


def draft(store: Store, design: Design) -> Experiment:
    return cast(Experiment, store.commit(draft_writes(store, design))[0])


def draft_writes(store: Store, design: Design, amends: str | None = None) -> list[Write]:
    """Gives the writes that store a draft, the experiment's own first."""
    experiment = store.new(
        Experiment,
        name=design.name,
        problem=design.problem,
        origin=design.origin,
        dataset=design.dataset.save(store).pin,
        evaluators=[part.save(store).pin for part in design.evaluators],
        repeats=design.repeats,
        ranking=design.ranking,
        gate=design.gate,
        received=design.received,
        follows=design.follows,
        amends=amends,
        stop_early=design.stop_early,
        # By name, so that running the file again meets the same cases first and can reuse their answers.
        order_seed=digest(encode(design.name)) if design.stop_early else None,
    )
    state = store.new(
        ExperimentState,
        experiment_id=experiment.id,
        number=0,
        status="DRAFT",
        action=None,
        options=design.options,
    )
    candidates = [candidate_write(store, experiment, one, number) for number, one in enumerate(design.candidates)]
    return [Write("experiment.created", experiment), Write("experiment.drafted", state), *candidates]


def candidate_write(store: Store, experiment: Experiment, design: CandidateDesign, number: int) -> Write:
    setup = design.save(store)
    candidate = store.new(
        ExperimentCandidate,
        experiment_id=experiment.id,
        number=number,
        name=design.name,
        setup_id=setup.id,
        metadata=design.metadata,
        candidate_hash=candidate_hash(setup, design.metadata),
    )
    return Write("candidate.created", candidate)


def start(store: Store, state: ExperimentState, options: RunOptions, plan: Plan) -> None:
    writes, run_ids = [], {}
    for candidate in candidates_of(store, state.experiment_id):
        matching = plan.matchings[candidate.name]
        run = store.new(
            EvaluationRun,
            experiment_id=state.experiment_id,
            candidate_id=candidate.id,
            cases=len(matching.rows),
            on_basis=matching.on_basis,
            started_at=timestamp(),
        )
        run_ids[candidate.name] = run.id
        rows = [] if isinstance(matching.rows, range) else [[matching.rows, list(matching.basis_rows)]]
        writes.append(Write("run.started", run, [Content.of("rows", one) for one in rows]))
    writes += [
        Write("criterion.created", criterion_of(store, state.experiment_id, planned, run_ids))
        for planned in plan.criteria
    ]
    advance(store, state, "start", writes, options=options)


def criterion_of(store: Store, experiment_id: str, planned: PlannedCriterion, run_ids: dict[str, str]) -> Criterion:
    spec = planned.evaluator.spec
    return store.new(
        Criterion,
        experiment_id=experiment_id,
        evaluator=planned.evaluator.save(store).pin,
        evaluator_type=spec["type"],
        evaluator_version=evaluator_version(spec),
        metrics=planned.metrics or list(load_evaluator(spec).metrics),
        basis=planned.basis,
        run_ids=[run_ids[name] for name in planned.candidates],
        left_out=planned.left_out,
        expected_classes=planned.expected_classes,
    )


def matching_of(store: Store, run: EvaluationRun) -> Matching:
    rows, basis_rows = store.value(run.id, "rows") or (range(run.cases), range(run.cases))
    return Matching(rows, basis_rows, run.on_basis)


def runs_of(store: Store, experiment_id: str) -> list[tuple[ExperimentCandidate, EvaluationRun]]:
    runs = {run.candidate_id: run for run in store.find(EvaluationRun, experiment_id=experiment_id)}
    return [(one, runs[one.id]) for one in candidates_of(store, experiment_id) if one.id in runs]


@dataclass(frozen=True)
class Tally:
    succeeded: int
    failed: int


def tally(store: Store, run: EvaluationRun) -> Tally:
    if run.sealed:
        return Tally(run.succeeded, run.failed)
    query = select(_executions.c.status, func.count()).where(*store.where(_executions, run_id=run.id))
    counts = {row[0]: row[1] for row in store.rows(query.group_by(_executions.c.status))}
    return Tally(counts.get("SUCCEEDED", 0), counts.get("FAILED", 0))


def own_failures(store: Store, run: EvaluationRun) -> list[ColumnElement[bool]]:
    """Gives the conditions on a run's executions that failed, without those that were cancelled with the run."""
    failed = store.where(_executions, run_id=run.id, status="FAILED")
    return (
        [*failed, ~body_has(store, WorkflowExecution, f'"cause":"{CANCELLED}"')] if run.status == "FAILED" else failed
    )


def shown_tally(store: Store, run: EvaluationRun) -> Tally:
    """Counts a run's results for people. Calls may be in flight when a run fails, so its stored counts can be short."""
    if run.status != "FAILED":
        return tally(store, run)
    succeeded = store.where(_executions, run_id=run.id, status="SUCCEEDED")
    return Tally(*(store.rows(select(func.count()).where(*one))[0][0] for one in (succeeded, own_failures(store, run))))


def lost_a_case(store: Store, experiment: Experiment, since: str | None = None) -> bool:
    """Says whether an erasure has ended or emptied any of its executions, and if `since` is given, came after that."""
    if not ErasedSubjects(store).may_cover(since or experiment.created_at):
        return False
    for page in batches(store.find(WorkflowExecution, experiment_id=experiment.id)):
        if any(one.cause == "erased" for one in page) or tombstones_of(store, [one.id for one in page]):
            return True
    return False


def spent_on(store: Store, experiment_id: str) -> tuple[float, float]:
    """Returns what the candidates spent, and what the judges spent."""
    candidates, judges = (
        store.rows(select(func.sum(table.c.spent_usd)).where(*store.where(table, experiment_id=experiment_id)))[0][0]
        for table in (_executions, TABLES[EvaluationResult])
    )
    return candidates or 0.0, judges or 0.0


def history_for(store: Store, experiment_id: str) -> History:
    states = (state.id for state in store.find(ExperimentState, experiment_id=experiment_id))
    columns = _executions.c.run_id, TABLES[EvaluationResult].c.evaluator_id
    return history_of(store, states, *((one, store.where(one.table, experiment_id=experiment_id)) for one in columns))


def close_run(store: Store, run: EvaluationRun, failure: str | None = None) -> Write:
    status = "FAILED" if failure else "COMPLETED"
    closed = run.model_copy(update={"status": status, "finished_at": timestamp(), **vars(tally(store, run))})
    return Write(f"run.{status.lower()}", closed, [Content.of("reason", failure)] if failure else [])


def stop_run(store: Store, run: EvaluationRun, cases: int) -> Write:
    closed = close_run(store, run).record
    return Write("run.stopped", closed.model_copy(update={"status": "STOPPED", "stopped_after": cases}))
