"""Executions and their scores as JSON."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from onrecord.domain.errors import BadInput
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, ExperimentCandidate
from onrecord.domain.intake import Amendment
from onrecord.domain.replays import Replay
from onrecord.domain.values import decode, encode
from onrecord.domain.views import View, plain
from onrecord.executions.recorded import ERASED
from onrecord.store.store import Store, batches
from onrecord.workflows.journal import Summary


def execution_views(store: Store, executions: Iterable[WorkflowExecution]) -> Iterator[View]:
    """Without steps, a page at a time."""
    names: dict[str | None, str | None] = {None: None}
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
            summary, given = (
                summaries[execution.id][-1],
                seen[execution.saw[0].owner, execution.saw[0].position],
            )
            lacking = (
                [ERASED]
                if summary.erased or given.erased
                else [*execution.lacking, *execution.strays, *execution.obstacles]
            )
            lacking += [] if execution.sealed else ["It has not ended."]
            said = vars(Summary()) | (summary.value or {})
            del said["of_workflow"]
            yield {
                **plain(execution, "saw", "judged_by", "spent_usd", "exhausted_passes", "strays", "obstacles"),
                "candidate": names[execution.run_id],
                "input": given.value,
                **said,
                "scores": scores[execution.id],
                "replayable": not lacking,
                "lacking": lacking,
                "erased": summary.erased,
            }


def step_view(step: View) -> View:
    """A model's bodies are shown as JSON where they are that."""
    for key in ("request", "response") if step["kind"] == "model" else ():
        with suppress(KeyError, ValueError, RecursionError, BadInput):
            body = decode(step[key])
            encode(body)  # NaN, or nesting past the limit, stays as the text that came
            step[key] = body
    return step


def execution_view(store: Store, execution: WorkflowExecution) -> View:
    results = store.find(EvaluationResult, execution_id=execution.id)
    seen = store.seen(execution.saw[1:])
    made_by = store.last(Replay, produced_execution_id=execution.id)
    derived = store.find(WorkflowExecution, source_execution_id=execution.id)
    replays = store.find(Replay, source_execution_id=execution.id)
    gone = {"replayable": False, "lacking": [ERASED]} if any(piece.erased for piece in seen) else {}
    return (
        next(execution_views(store, [execution]))
        | gone
        | {
            "state": [piece.value for piece in seen if piece.slot == "state" and not piece.erased],
            "artifacts": [piece.value for piece in seen if piece.slot == "artifact" and not piece.erased],
            "assumptions": [piece.value for piece in store.pieces(execution.id, "assumption") if not piece.erased],
            "replay_id": made_by and made_by.id,
            "replays": [
                one.model_dump(include={"id", "created_at", "mode", "status", "result", "study_id"}) for one in replays
            ],
            "derived_executions": [
                one.model_dump(include={"id", "origin", "status", "experiment_id"}) for one in derived
            ],
            "configuration": setup_view(store.get(Setup, execution.setup_id)),
            "steps": [step_view(piece.value) for piece in store.pieces(execution.id, "step") if not piece.erased],
            "evaluations": [evaluation_view(store, result) for result in results],
            **_traced(store, execution),
        }
    )


def _traced(store: Store, execution: WorkflowExecution) -> View:
    """`trace` holds the spans as they came. An imported score names no evaluator version, so it is not in `scores`."""
    if execution.trace_id is None:
        return {"trace": None, "imported_scores": [], "amendments": []}
    trace: View = {"digest": None, "spans": [], "logs": []}
    for piece in store.pieces(execution.id, "trace", "spans"):
        trace |= piece.value or {}
    amendments = [amendment_view(store, one) for one in store.find(Amendment, execution_id=execution.id)]
    return {"imported_scores": trace.pop("imported_scores", []), "trace": trace, "amendments": amendments}


def amendment_view(store: Store, amendment: Amendment) -> View:
    view = plain(amendment) | {"subjects": [], "spans": [], "logs": [], "erased": False}
    for piece in store.pieces(amendment.id, "summary", "spans"):
        view |= piece.value or {"erased": True}
    return view


def evaluation_view(store: Store, result: EvaluationResult) -> View:
    pieces = [piece for piece in store.pieces(result.id) if not piece.erased]
    verdict: View = next((piece.value for piece in pieces if piece.slot == "verdict"), {"reason": None, "details": {}})
    steps = [step_view(piece.value) for piece in pieces if piece.slot == "step"]
    return plain(result, "spent_usd") | verdict | {"steps": steps}


def setup_view(setup: Setup) -> View:
    return setup.configuration.model_dump() | {"evaluators": [pin.model_dump() for pin in setup.evaluators]}


def execution_rows(store: Store, executions: list[WorkflowExecution]) -> list[View]:
    return list(execution_views(store, executions))


def stored_setup_view(_: Store, setup: Setup) -> View:
    return plain(setup)
