"""Writes an experiment that runs on this machine in the form that a server takes. `receiving.py` reads it."""

from collections.abc import Iterator
from typing import Any

from onrecord.assets.design import CandidateDesign, Part
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.experiments import Criterion, EvaluationRun, Experiment
from onrecord.domain.values import encode
from onrecord.evaluators import load_evaluator
from onrecord.experiments.design import Design, candidates_of
from onrecord.experiments.lifecycle import runs_of, state_of
from onrecord.experiments.planning import Plan
from onrecord.intake.outbox.forwarding import Packer
from onrecord.store.store import Store

Json = dict[str, Any]
_ERASED: Json = {"cause": "erased", "latency_ms": None, "summary": "{}"}
_ERASED |= {key: [] for key in ("lacking", "strays", "saw", "steps", "assumptions", "scores")}


def datasets_of(store: Store, experiment: Experiment) -> list[str]:
    """Lists the experiment's dataset and then each candidate's, in the same order on both machines."""
    pins = (store.get(Setup, one.setup_id).configuration.dataset for one in candidates_of(store, experiment.id))
    return [experiment.dataset.id, *((pin or experiment.dataset).id for pin in pins)]


def pack_design(store: Store, design: Design, plan: Plan) -> Json:
    datasets = [*dict.fromkeys([design.dataset, *(one.dataset for one in design.candidates if one.dataset)])]
    evaluators = {encode(criterion.evaluator.spec): criterion.evaluator for criterion in plan.criteria}

    def position(evaluator: Part) -> int:
        return [*evaluators].index(encode(evaluator.spec))

    def candidate(one: CandidateDesign) -> Json:
        named = {"prompts": one.prompts, "models": one.models, "policies": one.policies}
        return {
            **{key: getattr(one, key) for key in ("name", "adapter", "column", "packages", "params", "metadata")},
            **{kind: {key: _asset(part) for key, part in parts.items()} for kind, parts in named.items()},
            "replaces": one.replaces,
            "code": one.code and one.code.spec,
            "installed": one.installed and one.installed.spec,
            "dataset": datasets.index(one.dataset or design.dataset),
            "evaluators": [position(part) for part in one.evaluators],
        }

    return {
        "name": design.name,
        "problem": design.problem,
        "datasets": [_dataset(store, part) for part in datasets],
        "evaluators": [_asset(part) for part in evaluators.values()],
        "candidates": [candidate(one) for one in design.candidates],
        "criteria": [
            {
                "evaluator": position(one.evaluator),
                "metrics": [metric.model_dump() for metric in load_evaluator(one.evaluator.spec).metrics],
                "basis": one.basis,
                "left_out": one.left_out,
                "candidates": one.candidates,
            }
            for one in plan.criteria
        ],
        "repeats": design.repeats,
        "ranking": design.ranking.model_dump(),
        "gate": design.gate and design.gate.model_dump(),
        "stop_early": design.stop_early,
        "options": design.options.model_dump(),
    }


def _asset(part: Part) -> Json:
    return {"name": part.name, "spec": part.spec}


def _dataset(store: Store, part: Part) -> str | Json:
    """Returns the rows of a dataset that was read here, or else the id of the server's own."""
    return {"name": part.name, "rows": [*part.rows(store)], "columns": part.roles} if part.file else part.save(store).id


def pack_results(packer: Packer, experiment: Experiment) -> Iterator[Json]:
    """Yields the executions that have all the scores that they will get."""
    store = packer.store
    criteria = [(one, set(one.left_out)) for one in store.find(Criterion, experiment_id=experiment.id)]
    for candidate, run in runs_of(store, experiment.id):
        left_out = [cases for criterion, cases in criteria if run.id in criterion.run_ids]
        for execution in store.find(WorkflowExecution, run_id=run.id, sealed=True):
            if store.value(execution.id, "summary") is None:
                packed = execution.model_dump(include={"id", "started_at", "finished_at"}) | _ERASED
            else:
                packed = packer.pack(execution)
            due = 0 if packed["cause"] else sum(execution.case_number not in cases for cases in left_out)
            if run.sealed or len(packed["scores"]) >= due:
                yield packed | {"candidate": candidate.name, "case": execution.case_number, "repeat": execution.repeat}


def pack_ending(store: Store, experiment: Experiment) -> Json:
    def failure(run: EvaluationRun) -> Any:
        return (store.value(run.id, "reason") or "Its reason was erased.") if run.status == "FAILED" else None

    runs = runs_of(store, experiment.id)
    return {
        "ended": {candidate.name: failure(run) for candidate, run in runs if run.sealed},
        "stopped": {candidate.name: run.stopped_after for candidate, run in runs if run.stopped_after},
        "reason": store.value(state_of(store, experiment.id).id, "reason"),
    }
