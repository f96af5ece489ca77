"""An experiment with every part resolved, the same whether it came from a file or from the store."""

from dataclasses import dataclass
from typing import Literal

from onrecord.assets.design import CandidateDesign, Part, StoredParts
from onrecord.domain.errors import Forbidden
from onrecord.domain.experiments import Experiment, ExperimentCandidate, RunOptions
from onrecord.domain.ids import short_id
from onrecord.domain.leaderboards import Gate, Ranking
from onrecord.domain.ways_out import WayOut
from onrecord.store.store import Store


@dataclass(eq=False)
class Design:
    name: str
    problem: str | None
    dataset: Part
    evaluators: list[Part]
    candidates: list[CandidateDesign]
    repeats: int
    ranking: Ranking
    gate: Gate | None
    options: RunOptions
    origin: Literal["experiment", "backtest"] = "experiment"
    received: bool = False
    stop_early: bool = False
    follows: str | None = None


def candidates_of(store: Store, experiment_id: str) -> list[ExperimentCandidate]:
    return sorted(store.find(ExperimentCandidate, experiment_id=experiment_id), key=lambda one: one.number)


def names_apart(candidates: list[ExperimentCandidate]) -> list[str]:
    """Returns the candidates' names. Two of different experiments that have one name are told apart by their age."""
    first = min(one.id for one in candidates)
    if len({one.name for one in candidates}) == len(candidates):
        return [one.name for one in candidates]
    return [f"{one.name} ({'earlier' if one.id == first else 'later'})" for one in candidates]


def design_of(parts: StoredParts, experiment: Experiment, options: RunOptions, *, to_run: bool = True) -> Design:
    """Reads a stored experiment. A received one names the sender's code and hosts, so it is never given `to_run`.

    To run, its evaluators are brought to this installation's revisions.
    """
    if experiment.received and to_run:
        raise Forbidden(f"{short_id(experiment.id)} runs on the machine that sent it.", WayOut("retry_where_started"))
    design = Design(
        name=experiment.name,
        problem=experiment.problem,
        dataset=parts[experiment.dataset.id],
        evaluators=[parts[pin.id] for pin in experiment.evaluators],
        candidates=[parts.of_candidate(candidate) for candidate in candidates_of(parts.store, experiment.id)],
        repeats=experiment.repeats,
        ranking=experiment.ranking,
        gate=experiment.gate,
        options=options,
        origin=experiment.origin,
        received=experiment.received,
        stop_early=experiment.stop_early,
        follows=experiment.follows,
    )
    if to_run:
        design.evaluators = [part.as_computed_here for part in design.evaluators]
        for candidate in design.candidates:
            candidate.evaluators = [part.as_computed_here for part in candidate.evaluators]
    return design
