"""Each record as the JSON that the command line, the Python API and the server all give."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from onrecord.domain.assets import Asset, Pin
from onrecord.domain.comparisons import CaseList, Comparison
from onrecord.domain.errors import BadInput
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.experiments import Criterion, EvaluationRun, Experiment, ExperimentCandidate
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.record import Record
from onrecord.domain.values import as_text, decode, encode
from onrecord.operations.design import candidates_of
from onrecord.operations.lifecycle import runs_of, spent_on, state_of, tally
from onrecord.store.assets import current_asset
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES

View = dict[str, Any]


def plain(record: Record, *without: str) -> View:
    view = record.model_dump(exclude={"revision", "content_count", "content_digest", *without})
    return dict(_listed(view))


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return [_listed(item) for item in value] if isinstance(value, list | tuple) else value


def view_of(store: Store, record: Record) -> View:
    match record:
        case Experiment():
            return experiment_view(store, record)
        case ExperimentCandidate():
            return candidate_view(store, record)
        case EvaluationRun():
            return run_view(store, store.get(ExperimentCandidate, record.candidate_id), record)
        case Leaderboard():
            return leaderboard_view(record)
        case WorkflowExecution():
            return execution_view(store, record)
        case EvaluationResult():
            return evaluation_view(store, record)
        case Comparison():
            return comparison_view(store, record)
        case Asset():
            return asset_view(store, record)
    return plain(record) | {piece.slot: piece.value for piece in store.pieces(record.id)}


def asset_view(store: Store, asset: Asset) -> View:
    current = current_asset(store, asset.kind, asset.name)
    view = plain(asset) | {"registered": current is not None and current.id == asset.id}
    if asset.kind == "dataset":
        place = asset.id, asset.content_count - 1
        view |= {
            "digest": (store.at([place])[place].value or {}).get("digest"),
            "commitment": asset.pin.digest,
        }
    return view


def setup_view(setup: Setup) -> View:
    return setup.configuration.model_dump() | {"evaluators": [pin.model_dump() for pin in setup.evaluators]}


def candidate_view(store: Store, candidate: ExperimentCandidate) -> View:
    return plain(candidate, "number") | {"configuration": setup_view(store.get(Setup, candidate.setup_id))}


def run_view(store: Store, candidate: ExperimentCandidate, run: EvaluationRun) -> View:
    so_far = tally(store, run)
    view = plain(run) | vars(so_far) | {"candidate": candidate.name, "reason": store.value(run.id, "reason")}
    failed = store.last(WorkflowExecution, run_id=run.id, status="FAILED") if so_far.failed else None
    error = failed and {
        "execution_id": failed.id,
        "error": (store.value(failed.id, "summary") or {}).get("error"),
    }
    return view | {"sample_error": error}


def leaderboard_view(leaderboard: Leaderboard) -> View:
    view: View = plain(leaderboard)
    evidence = {key: view.pop(key) for key in ("run_ids", "criterion_ids", "evidence_digest")}
    published = {
        "id": leaderboard.id if leaderboard.revision else None,
        "strategy": leaderboard.ranking.strategy,
    }
    standing: View = view.pop("standing")
    return view | published | standing | {"evidence": evidence}


def experiment_view(store: Store, experiment: Experiment) -> View:
    state = state_of(store, experiment.id)
    latest = store.last(Leaderboard, experiment_id=experiment.id)
    dataset = store.get(Asset, experiment.dataset.id)
    criteria = [one for one in store.find(Criterion, experiment_id=experiment.id) if one.basis]
    by_candidates, by_judges = spent_on(store, experiment.id)
    return plain(experiment) | {
        "status": state.status,
        "reason": store.value(state.id, "reason"),
        "options": state.options.model_dump(),
        "dataset": experiment.dataset.model_dump() | dataset.spec,
        "evaluators": [_criterion_view(one) for one in criteria] or [pin.model_dump() for pin in experiment.evaluators],
        "candidates": [candidate_view(store, candidate) for candidate in candidates_of(store, experiment.id)],
        "runs": [run_view(store, candidate, run) for candidate, run in runs_of(store, experiment.id)],
        "sample_unscored": _sample_unscored(store, experiment) if latest else None,
        "known_spend_usd": {"candidates": by_candidates, "judges": by_judges},
        "leaderboard": latest and leaderboard_view(latest),
    }


def _criterion_view(criterion: Criterion) -> View:
    pin: Pin = criterion.evaluator
    own = criterion.model_dump(include={"evaluator_type", "evaluator_version", "metrics"})
    return pin.model_dump() | own | {"left_out": len(criterion.left_out)}


def _sample_unscored(store: Store, experiment: Experiment) -> View | None:
    result = store.last(EvaluationResult, TABLES[EvaluationResult].c.unscored, experiment_id=experiment.id)
    if result is None:
        return None
    reason = (store.value(result.id, "verdict") or {}).get("reason")
    return {"execution_id": result.execution_id, "evaluator": result.evaluator_name, "reason": reason}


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
            lacking = [
                *execution.lacking,
                *(["Its content was erased."] if summary.erased or given.erased else []),
            ]
            lacking += [] if execution.sealed else ["It has not ended."]
            blank: View = {"case_id": None, "subjects": [], "attempts": [], "output": None, "error": None}
            yield {
                **plain(execution, "saw", "judged_by", "spent_usd", "exhausted_passes"),
                "candidate": names[execution.run_id],
                "input": given.value,
                **(summary.value or blank),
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
    return next(execution_views(store, [execution])) | {
        "configuration": setup_view(store.get(Setup, execution.setup_id)),
        "steps": [step_view(piece.value) for piece in store.pieces(execution.id, "step") if not piece.erased],
        "evaluations": [evaluation_view(store, result) for result in results],
    }


def evaluation_view(store: Store, result: EvaluationResult) -> View:
    pieces = [piece for piece in store.pieces(result.id) if not piece.erased]
    verdict: View = next((piece.value for piece in pieces if piece.slot == "verdict"), {"reason": None, "details": {}})
    steps = [step_view(piece.value) for piece in pieces if piece.slot == "step"]
    return plain(result, "spent_usd") | verdict | {"steps": steps}


def text_diff(a: str, b: str) -> list[str]:
    """Changed lines with a little around them, each marked "-", "+" or " "."""
    lines = difflib.unified_diff(a.split("\n"), b.split("\n"), lineterm="", n=2)
    return ["…" if line.startswith("@@") else line for line in list(lines)[3:]]


def comparison_view(store: Store, comparison: Comparison) -> View:
    view = plain(comparison)
    for change in view["configuration"]:
        texts = isinstance(change["a"], str) and isinstance(change["b"], str)
        if texts and ("\n" in change["a"] + change["b"] or change["field"].startswith(("prompt", "policies"))):
            change["diff"] = text_diff(change["a"], change["b"])
    sides = [store.resolve(comparison.a), store.resolve(comparison.b)]
    if candidates := [side for side in sides if isinstance(side, ExperimentCandidate)]:
        view["kind"] = "candidates"
        view["a"], view["b"] = (plain(one, "number", "setup_id") for one in candidates)
        for key in ("worse", "better", "edited"):
            view[key] = _cases_view(store, getattr(comparison, key))
    else:
        view["kind"] = "executions"
        view["a"], view["b"] = execution_views(store, [side for side in sides if isinstance(side, WorkflowExecution)])
        outputs = [as_text(view[side]["error"] or view[side]["output"]) for side in "ab"]
        view["output_diff"] = text_diff(*outputs)
    return view


def _cases_view(store: Store, cases: CaseList) -> View:
    ids = [execution_id for pair in cases.shown for execution_id in (pair.a, pair.b)]
    views = {view["id"]: view for view in execution_views(store, store.find(WorkflowExecution, id=ids))}

    def side(execution_id: str) -> View:
        return {key: views[execution_id][key] for key in ("id", "input", "output", "error", "scores")}

    shown = [
        {
            "case_id": views[pair.a]["case_id"],
            "difference": pair.difference,
            "a": side(pair.a),
            "b": side(pair.b),
        }
        for pair in cases.shown
    ]
    return {"count": cases.count, "shown": shown}
