"""What a user does with an experiment."""

import random
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from onrecord.assets.design import CandidateDesign, StoredParts
from onrecord.assets.parts import Parts
from onrecord.domain.calls import Usage
from onrecord.domain.cases import Row
from onrecord.domain.conversations import without_base64
from onrecord.domain.errors import Forbidden, NotFound
from onrecord.domain.experiments import Experiment, ExperimentState
from onrecord.domain.ids import short_id
from onrecord.domain.leaderboards import Leaderboard, Ranking
from onrecord.domain.ways_out import WayOut
from onrecord.experiments import lifecycle
from onrecord.experiments.binding import bind_candidate, check_candidate_count
from onrecord.experiments.design import Design, design_of
from onrecord.experiments.early_stop_checks import check_early_stop, could_stop_early
from onrecord.experiments.leaderboard_views import last_accepted
from onrecord.experiments.leaderboards import make_leaderboard
from onrecord.experiments.planning import Matching, make_plan, match_cases
from onrecord.experiments.preflight import check_criteria, judges_of, models_of
from onrecord.experiments.reuse import point_out_reuse, reusable
from onrecord.experiments.workflow_binding import check_variation
from onrecord.providers import cost_of, price_of
from onrecord.providers.budget import characters_in, tokens_in
from onrecord.providers.calling import target_of
from onrecord.providers.wire.parameters import TOKEN_LIMITS
from onrecord.readers.experiment_file import CandidateEntry, parse
from onrecord.scoring.preflight import check_models
from onrecord.store.assets import dataset_rows
from onrecord.store.ledger_order import latest
from onrecord.store.store import Store
from onrecord.work.listener import Listener
from onrecord.work.options import with_options
from onrecord.workflows.adapters import PromptAdapter

_ASSUMED_OUTPUT_TOKENS = 256


def stored_draft(store: Store, experiment: Experiment) -> tuple[Design, ExperimentState]:
    state = lifecycle.state_of(store, experiment.id)
    lifecycle.require(state, "start")
    return design_of(StoredParts(store), experiment, state.options), state


def begin(store: Store, design: Design, draft: ExperimentState | None, listener: Listener) -> Experiment:
    """Stores nothing until all that can be checked has passed."""
    plan = make_plan(store, design, listener)
    check_models(models_of(design), design.options.budget_usd)
    point_out_reuse(store, design, listener)
    draft = draft or lifecycle.state_of(store, lifecycle.draft(store, design).id)
    lifecycle.start(store, draft, design.options, plan)
    return store.get(Experiment, draft.experiment_id)


def resume(store: Store, experiment: Experiment, changes: dict[str, Any]) -> None:
    state = lifecycle.state_of(store, experiment.id)
    lifecycle.require(state, "retry")
    design = design_of(StoredParts(store), experiment, with_options(store, state.options, changes))
    unfinished = {candidate.name for candidate, run in lifecycle.runs_of(store, experiment.id) if not run.sealed}
    design.candidates = [candidate for candidate in design.candidates if candidate.name in unfinished]
    check_models(models_of(design), design.options.budget_usd)
    lifecycle.advance(store, state, "retry", options=design.options)


def add_candidate(parts: Parts, experiment: Experiment) -> None:
    store = parts.store
    state = lifecycle.state_of(store, experiment.id)
    lifecycle.require(state, "add_candidate")
    design = design_of(parts.stored, experiment, state.options)
    check_candidate_count(len(design.candidates) + 1)
    candidate = bind_candidate(parts, design, parse(CandidateEntry, parts.document.value, parts.document), ())
    check_variation([*design.candidates, candidate])
    write = lifecycle.candidate_write(store, experiment, candidate, len(design.candidates))
    lifecycle.advance(store, state, "add_candidate", [write])


def leaderboard(store: Store, experiment: Experiment, changes: dict[str, Any], publish: bool) -> Leaderboard:
    """Returns the latest snapshot; with changes to the experiment's ranking a preview; or a new snapshot."""
    state = lifecycle.state_of(store, experiment.id)
    if publish or state.action != "archive":
        state.require("COMPLETED", "given a leaderboard")
    if experiment.origin == "backtest":
        raise Forbidden("A backtest recommends nothing.", WayOut("show", id=short_id(experiment.id)))
    if not changes and not publish:
        if published := latest(store, Leaderboard, experiment_id=experiment.id):
            return published
        raise NotFound(f"{short_id(experiment.id)} has no leaderboard.")
    ranking = parse(Ranking, experiment.ranking.model_dump() | changes)
    made = make_leaderboard(store, experiment, ranking, preview=not publish)
    return store.save("leaderboard.published", made) if publish else made


def accepted_leaderboard(store: Store, experiment: Experiment) -> Leaderboard:
    """Returns the latest snapshot whose last review accepts it."""
    if snapshot := last_accepted(store, experiment.id):
        return snapshot
    raise NotFound(f"{short_id(experiment.id)} has no accepted leaderboard.")


def dry_run(store: Store, design: Design, listener: Listener) -> dict[str, Any]:
    plan = make_plan(store, design, listener)
    check_models(models_of(design), design.options.budget_usd, keys=False)
    point_out_reuse(store, design, listener)
    return _summary(design, [_estimate(store, design, one, plan.matchings[one.name]) for one in design.candidates])


def sampled_dry_run(store: Store, design: Design, sample: int) -> dict[str, Any]:
    """Makes a dry run of a stored draft.

    It estimates from some of the cases, and leaves the checks of every case to `begin`.
    """
    check_criteria(design)
    check_early_stop(design, {})
    check_models(models_of(design), design.options.budget_usd, keys=False)
    matched = ((one, match_cases(store, design, one.dataset)) for one in design.candidates)
    return _summary(design, [_estimate(store, design, one, matching, sample) for one, matching in matched])


def _summary(design: Design, candidates: list[dict[str, Any]]) -> dict[str, Any]:
    costs = [one["likely_cost_usd"] for one in candidates]
    return {
        "dry_run": True,
        "name": design.name,
        "roles": design.dataset.roles,
        "candidates": candidates,
        "executions": sum(one["executions"] for one in candidates),
        "reused": sum(one["reused"] for one in candidates),
        "first_request": next((one["first_request"] for one in candidates if one["first_request"]), None),
        "likely_cost_usd": None if None in costs else sum(costs),
        "budget_usd": design.options.budget_usd,
        "stop_early": design.stop_early,
        "could_stop_early": could_stop_early(design, sum(one["executions"] for one in candidates)),
        "judges": sorted({model.model for model in judges_of(design)}),
    }


def _some_of(rows: Sequence[int], count: int) -> list[int]:
    """Picks rows at random, and the same ones each time, since a file is often sorted or cycles through its topics."""
    return random.Random(0).sample(rows, min(count, len(rows)))


def _estimate(
    store: Store, design: Design, candidate: CandidateDesign, matching: Matching, sample: int | None = None
) -> dict[str, Any]:
    executions = len(matching.rows) * design.repeats
    reused = min(executions, reusable(store, design, candidate))
    estimate = {"name": candidate.name, "executions": executions, "reused": reused}
    estimate |= {"target": None, "first_request": None}
    adapter = candidate.build()
    if not isinstance(adapter, PromptAdapter) or not candidate.dataset:
        return estimate | {"likely_cost_usd": 0.0 if candidate.adapter == "column" else None}
    wanted = set(_some_of(matching.rows, sample) if sample else matching.rows)
    if sample:
        positions = sorted({matching.rows[0], *wanted})
        rows: Iterable[tuple[int, Row]] = zip(
            positions, dataset_rows(store, candidate.dataset.save(store), positions), strict=True
        )
    else:
        rows = enumerate(candidate.dataset.rows(store))
    first, characters = None, 0
    for position, row in rows:
        if row and position == matching.rows[0]:
            first = adapter.request(row)
        if row and position in wanted:  # an erased case sends nothing
            characters += characters_in(adapter.messages(row))
    characters = characters * len(matching.rows) // len(wanted)
    limits = [adapter.model.params.get(name) for name in (*TOKEN_LIMITS, "maxOutputTokens", "maxTokens")]
    output_tokens = next((limit for limit in limits if isinstance(limit, int)), _ASSUMED_OUTPUT_TOKENS)
    calls = executions - reused
    input_tokens = tokens_in(characters) * design.repeats * calls // executions
    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens * calls)
    price = price_of(adapter.model, None, None, datetime.now(UTC))
    return estimate | {
        "target": target_of(adapter.model),
        "first_request": without_base64(first),
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "likely_cost_usd": cost_of(usage, price) if calls else 0.0,
    }
