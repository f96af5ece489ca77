"""Makes a draft from another experiment, with changes. An experiment itself never changes."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from onrecord.assets.design import Part
from onrecord.assets.parts import Parts
from onrecord.domain.cases import Roles, only_these
from onrecord.domain.errors import BadInput, Forbidden, suggestion
from onrecord.domain.experiments import Experiment
from onrecord.domain.frozen import Frozen
from onrecord.domain.ids import short_id
from onrecord.domain.limits import MAX_REPEATS
from onrecord.domain.record import check_name
from onrecord.domain.ways_out import WayOut
from onrecord.experiments import lifecycle
from onrecord.experiments.binding import bind_candidate, bind_evaluators, check_candidate_count
from onrecord.experiments.design import Design, design_of
from onrecord.experiments.planning import check_evaluators
from onrecord.experiments.preflight import check_candidate, check_criteria
from onrecord.experiments.workflow_binding import check_variation
from onrecord.readers.experiment_file import CandidateEntry, ChosenRoles, DatasetEntry, parse


class Changes(Frozen):
    """What a new draft has in place of the experiment's own. A key that is left out stays as it is."""

    name: str | None = None
    problem: str | None = None
    columns: ChosenRoles | None = None
    evaluators: list[Any] | None = Field(default=None, min_length=1)
    repeats: int | None = Field(default=None, ge=1, le=MAX_REPEATS)
    strategy: str | None = None
    stop_early: bool | None = None
    remove: list[str] = Field(default_factory=list)
    add: list[CandidateEntry] = Field(default_factory=list)


def amend(parts: Parts, draft: Experiment) -> Experiment:
    """Stores a draft with the changes in `parts.document`, and closes the one that it takes the place of."""
    state = lifecycle.state_of(parts.store, draft.id)
    lifecycle.require(state, "amend")
    changes = parse(Changes, parts.document.value, parts.document)
    design = _changed(parts, design_of(parts.stored, draft, state.options), changes)
    writes = lifecycle.draft_writes(parts.store, design, amends=draft.id)
    lifecycle.advance(parts.store, state, "amend", writes)
    return parts.store.get(Experiment, writes[0].record.id)


def follow_up(parts: Parts, earlier: Experiment) -> Experiment:
    """Drafts an experiment on every case of an earlier one, which takes that one's answers to the same requests."""
    store, name = parts.store, short_id(earlier.id)
    if earlier.origin == "backtest":
        raise Forbidden("A backtest has no follow-up. Start another from its executions.")
    if earlier.received:
        raise Forbidden(
            f"The answers of {name} are its sender's word, so they are not reused here.", WayOut("run_here")
        )
    if not lifecycle.runs_of(store, earlier.id):
        raise Forbidden(f"{name} has not been run, so there is nothing to follow up.", WayOut("show", id=name))
    options = lifecycle.state_of(store, earlier.id).options.model_copy(update={"limit": None, "reuse": earlier.id})
    design, changes = design_of(parts.stored, earlier, options), parse(Changes, parts.document.value, parts.document)
    design.follows = earlier.id
    if design.gate and {design.gate.candidate, design.gate.against} & {*changes.remove}:
        design.gate = None
    if design.ranking.no_worse_than in changes.remove:
        design.ranking = design.ranking.model_copy(update={"no_worse_than": None})
    return lifecycle.draft(store, _changed(parts, design, changes))


def _changed(parts: Parts, design: Design, changes: Changes) -> Design:
    design = replace(design, **changes.model_dump(include={"name", "repeats", "stop_early"}, exclude_none=True))
    check_name(design.name, "an experiment")
    if changes.problem is not None:
        design.problem = changes.problem.strip() or None
    if changes.strategy:
        design.ranking = design.ranking.model_copy(update={"strategy": changes.strategy})
    names = [one.name for one in design.candidates]
    if unknown := next((name for name in changes.remove if name not in names), None):
        raise BadInput(f"No candidate is named {unknown!r}. {suggestion(unknown, names)}")
    design.candidates = [one for one in design.candidates if one.name not in changes.remove]
    if changes.columns:
        _set_roles(parts, design, changes.columns)
    if changes.evaluators:
        _set_evaluators(design, bind_evaluators(parts, changes.evaluators, design.dataset, ("evaluators",)))
    check_candidate_count(len(design.candidates) + len(changes.add))
    for entry in changes.add:
        design.candidates.append(bind_candidate(parts, design, entry, ()))
    if design.candidates:
        check_variation(design.candidates)
        check_criteria(design)
        check_evaluators(parts.store, design)
    return design


def _set_evaluators(design: Design, evaluators: list[Part]) -> None:
    """Gives the experiment other evaluators. A candidate that has its own keeps them."""
    for candidate in design.candidates:
        if candidate.evaluators == design.evaluators:
            candidate.evaluators = evaluators
    design.evaluators = evaluators


def _set_roles(parts: Parts, design: Design, chosen: Roles) -> None:
    """Makes a version of the dataset in which other columns play the roles."""
    before, roles = design.dataset, only_these(design.dataset.roles) | chosen
    if roles == only_these(before.roles):
        return
    if not all(rows := list(before.rows(parts.store))):
        raise Forbidden(f"Some cases of {before.name} were erased, so it cannot be read anew. Upload the cases again.")
    design.dataset = parts.dataset(DatasetEntry(rows=rows, columns=roles), None, before.name)
    for candidate in design.candidates:
        if candidate.dataset is before:
            candidate.dataset = design.dataset
            check_candidate(parts.store, candidate, parts.listener, is_remote=parts.is_remote)
