"""From an experiment file to a design, with each refusal tied to its line."""

import re
from itertools import product
from pathlib import Path
from typing import Any

from onrecord.assets import restrictions
from onrecord.assets.design import CandidateDesign, Part
from onrecord.assets.parts import Parts
from onrecord.domain.errors import BadInput
from onrecord.domain.executions import Site
from onrecord.domain.experiments import RunOptions
from onrecord.domain.limits import MAX_CANDIDATES
from onrecord.domain.record import check_name
from onrecord.experiments.design import Design
from onrecord.experiments.preflight import check_candidate, check_criteria
from onrecord.experiments.workflow_binding import bind_workflow, check_arguments, check_variation, describe_workflow
from onrecord.readers.experiment_file import CandidateEntry, DatasetEntry, ExperimentFile, at, parse
from onrecord.readers.yaml_values import Place
from onrecord.scoring.classes import with_classes
from onrecord.scoring.preflight import metrics_of


def bind(parts: Parts) -> Design:
    document = parts.document
    file = parse(ExperimentFile, document.value, document)
    with at(document, "name"):
        check_name(file.name, "an experiment")
    entries = _grid(file) if file.candidates is None else file.candidates
    with at(document, "candidates"):
        check_candidate_count(len(entries))
    with at(document, "dataset"):
        dataset = parts.dataset(file.dataset, file.columns, dataset_name(file.dataset, file.name))
    design = Design(
        name=file.name,
        problem=file.problem,
        dataset=dataset,
        evaluators=bind_evaluators(parts, file.evaluators, dataset, ("evaluators",)),
        candidates=[],
        repeats=file.repeats,
        ranking=file.ranking,
        gate=file.gate,
        stop_early=file.stop_early,
        options=RunOptions(**file.model_dump(include=set(RunOptions.model_fields), exclude_none=True)),
    )
    for index, entry in enumerate(entries):
        place: Place = ("candidates", index)
        if file.candidates is None:
            place = ("prompts", entry.prompt) if entry.prompt else ("workflow",)
        if entry.output is None and entry.workflow is None:
            entry = entry.model_copy(update={"workflow": file.workflow})
        design.candidates.append(bind_candidate(parts, design, entry, place))
    if design.candidates:  # a draft may get them later
        with at(document):
            check_variation(design.candidates)
            check_criteria(design)
    return design


def check_candidate_count(count: int) -> None:
    if count > MAX_CANDIDATES:
        raise BadInput(f"There are {count:,} candidates, and the limit is {MAX_CANDIDATES}. Split the experiment.")


def _grid(file: ExperimentFile) -> list[CandidateEntry]:
    if not file.workflow and not (file.prompts and file.models):
        if file.prompts or file.models:
            raise BadInput(f"The experiment has no `{'models' if file.prompts else 'prompts'}`. Add at least one.")
        return []
    check_candidate_count(len(file.prompts) * len(file.models))
    prompts: list[str | None] = [*file.prompts] or [None]
    models: list[str | None] = [*file.models] or [None]
    return [CandidateEntry(prompt=prompt, model=model) for prompt, model in product(prompts, models)]


def dataset_name(entry: DatasetEntry, fallback: str) -> str:
    return entry.name or re.sub(r"@(?=[0-9]+$)", "-", Path(entry.file).stem.strip() if entry.file else fallback)


def bind_evaluators(parts: Parts, entries: list[Any], dataset: Part, place: Place) -> list[Part]:
    evaluators = []
    for index, entry in enumerate(entries):
        with at(parts.document, *place, index):
            evaluators.append(with_classes(parts.store, parts.evaluator(entry), dataset))
            metrics_of(evaluators)
    return evaluators


def bind_candidate(parts: Parts, design: Design, entry: CandidateEntry, place: Place) -> CandidateDesign:
    name = entry.name or "/".join(filter(None, [entry.prompt, entry.model])) or entry.output or entry.workflow or ""
    with at(parts.document, *place):
        candidate = CandidateDesign(name, "prompt", design.dataset, design.evaluators, metadata=entry.metadata)
        required: list[str] = []
        if entry.output is not None:
            _refuse_unused(entry, "`output`", "prompt", "model", "workflow", "prompts", "models", "policies", "params")
            candidate.adapter, candidate.column = "column", entry.output
        elif entry.workflow is not None:
            source = parts.source(entry.workflow)
            site = Site(root=str(source.root), folder=str(parts.path("").absolute()))
            bind_workflow(parts, candidate, source, site, entry)
            required = describe_workflow(parts, source, site)["required"]
        else:
            _refuse_unused(entry, "no `workflow`", "prompts", "models", "policies")
            if entry.prompt is None or entry.model is None:
                raise BadInput("A candidate needs `prompt` and `model`, or `workflow`, or `output`.")
            candidate.prompts = {"": parts.named("prompt", entry.prompt)}
            candidate.models = {"": parts.named("model", entry.model)}
            if parts.is_remote:
                restrictions.check_params(entry.params)
            candidate.params = entry.params
        check_name(name, "a candidate")
        if name == "recommended" or any(other.name == name for other in design.candidates):
            raise BadInput(f"The name {name!r} is taken. Give this candidate another `name`.")
        if entry.dataset:
            with at(parts.document, *place, "dataset"):
                own_name = dataset_name(entry.dataset, f"{design.name} {name}"[:200].strip())
                candidate.dataset = parts.dataset(entry.dataset, design.dataset.roles, own_name, optional_columns=True)
        if entry.evaluators:
            candidate.evaluators = bind_evaluators(parts, entry.evaluators, design.dataset, (*place, "evaluators"))
        check_arguments(parts.store, required, candidate.dataset or design.dataset)
        check_candidate(parts.store, candidate, parts.listener, is_remote=parts.is_remote)
    return candidate


def _refuse_unused(entry: CandidateEntry, having: str, *keys: str) -> None:
    for key in keys:
        if getattr(entry, key):
            raise BadInput(f"A candidate with {having} makes no use of `{key}`. Remove it.")
