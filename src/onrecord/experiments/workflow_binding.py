"""Makes a candidate of the user's own function: its code, and every asset that it may ask for, pinned."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from onrecord.assets.design import CandidateDesign, Part
from onrecord.assets.parts import Parts
from onrecord.domain.assets import AssetKind, split_reference
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.executions import Site
from onrecord.domain.field_paths import with_inputs
from onrecord.domain.packages import INVENTORY
from onrecord.readers.code import Source
from onrecord.readers.experiment_file import CandidateEntry
from onrecord.store.store import Store
from onrecord.work.threads import run_here
from onrecord.workflows.adapters import WorkflowAdapter
from onrecord.workflows.data_files import data_files, with_data
from onrecord.workflows.director import FIELDS
from onrecord.workflows.host import Hosts
from onrecord.workflows.packages import inventory, versions_of

_CALLS: dict[AssetKind, tuple[str, ...]] = {
    "prompt": ("prompt",),
    "model": ("complete", "acomplete"),
    "policy": ("policy",),
}


def describe_workflow(parts: Parts, source: Source, site: Site, saw: Sequence[Content] = ()) -> dict[str, Any]:
    """Imports the code in a subprocess, so that what cannot run is refused before anything is stored."""

    async def load() -> dict[str, Any]:
        async with Hosts() as hosts:
            return await WorkflowAdapter(source.code.model_dump(), site).load(hosts, "experiment", saw)

    if (key := source.code.model_dump_json()) not in parts.described:
        parts.described[key] = run_here(load())
    return parts.described[key]


def _nodes(files: dict[str, str]) -> Iterator[ast.AST]:
    return (node for text in files.values() for node in ast.walk(ast.parse(text)))


def _calls_for(kind: AssetKind, nodes: Iterable[ast.AST]) -> list[ast.Call]:
    return [n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func).rpartition(".")[2] in _CALLS[kind]]


def _mentioned(parts: Parts, kind: AssetKind, nodes: list[ast.AST]) -> set[str]:
    """Gives the known names that stand in the source as text, or that fit an f-string given to the call."""
    known = parts.registered_names(kind) | set(parts.defined(kind))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    names = {text for text in texts if split_reference(text)[0] in known}
    for call in _calls_for(kind, nodes):
        if call.args and isinstance(call.args[0], ast.JoinedStr):
            pieces = (
                re.escape(str(one.value)) if isinstance(one, ast.Constant) else ".*" for one in call.args[0].values
            )
            names |= set(filter(re.compile("".join(pieces)).fullmatch, known))
    return names


def bind_workflow(parts: Parts, candidate: CandidateDesign, source: Source, site: Site, entry: CandidateEntry) -> None:
    candidate.adapter, candidate.site, candidate.params = "workflow", site, entry.params
    beside = source.root.joinpath(*source.code.module.split("."))
    folders = beside if beside.is_dir() else beside.parent, source.root, Path(site.folder)
    files = data_files(describe_workflow(parts, source, site)["files"], *folders)
    candidate.code = Part("code", source.code.function, with_data(source, files))
    candidate.packages, candidate.installed = versions_of(source.imports), Part("packages", INVENTORY, inventory())
    candidate.policies = {name: parts.policy(name, value) for name, value in entry.policies.items()}
    # A model that is pinned below because the source mentions its name was not chosen, and replaces nothing.
    replaces = sorted([*entry.models, *([""] if entry.model is not None else [])])
    candidate.replaces = replaces if replaces or entry.params else None
    chosen = {"prompt": (entry.prompt, entry.prompts), "model": (entry.model, entry.models)}
    nodes = list(_nodes(source.code.files))
    for kind in _CALLS:
        pinned: dict[str, Part] = getattr(candidate, FIELDS[kind])
        for_any, named = chosen.get(kind, (None, {}))
        pinned |= {name: parts.named(kind, value) for name, value in named.items()}
        if for_any is not None:
            pinned[""] = parts.named(kind, for_any)
        else:
            pinned |= {name: parts.named(kind, name) for name in sorted(_mentioned(parts, kind, nodes) - pinned.keys())}


def check_arguments(store: Store, required: list[str], dataset: Part) -> None:
    columns = dataset.spec["columns"]
    if not set(required) <= set(columns):
        columns = [*columns, *with_inputs(next(filter(None, dataset.rows(store)), {}))]
    for name in required:
        if name not in columns:
            raise BadInput(
                f"The workflow takes {name!r}, and the dataset has no such column. {suggestion(name, columns)}"
            )


def check_variation(candidates: list[CandidateDesign]) -> None:
    """Refuses candidates that differ only in what their code never asks for, which would be ranked on noise.

    Any client may call a model, so whether a model was used is known only once its run has ended.
    """
    by_code: dict[str, list[CandidateDesign]] = {}
    for candidate in candidates:
        if candidate.code:
            by_code.setdefault(repr(candidate.code.spec), []).append(candidate)
    for group in by_code.values():
        assert group[0].code
        nodes = list(_nodes(group[0].code.spec["files"]))
        for kind in ("prompt", "policy"):
            given = {repr([(name, part.spec) for name, part in getattr(one, FIELDS[kind]).items()]) for one in group}
            if len(given) > 1 and not _calls_for(kind, nodes):
                raise BadInput(
                    f"The candidates have different {FIELDS[kind]}, but {group[0].code.name} never calls "
                    f"onrecord.{kind}, so they would all do the same. Call it there."
                )
