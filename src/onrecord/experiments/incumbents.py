"""Finds the stored candidate that a gate names, and the cases on which its stored scores still count."""

import hashlib
from collections.abc import Iterator
from itertools import islice, tee

from onrecord.analysis.wording import counted
from onrecord.assets.design import Part
from onrecord.domain.assets import Asset
from onrecord.domain.cases import Role
from onrecord.domain.errors import BadInput, Forbidden, NotFound, suggestion
from onrecord.domain.executions import Setup
from onrecord.domain.experiments import Criterion, EvaluationRun, Experiment, ExperimentCandidate
from onrecord.domain.identity import case_ids
from onrecord.domain.ids import short_id
from onrecord.domain.leaderboards import ACCEPTED, Gate, Incumbent, Leaderboard, Ranking, names_a_stored_candidate
from onrecord.domain.replays import Review
from onrecord.domain.values import as_text, encode
from onrecord.domain.ways_out import WayOut
from onrecord.evaluators import evaluator_version
from onrecord.experiments.criteria import criteria_of
from onrecord.experiments.design import Design, candidates_of
from onrecord.experiments.lifecycle import matching_of, runs_of
from onrecord.experiments.planning import basis_size
from onrecord.store.ledger_order import in_ledger_order
from onrecord.store.store import Store
from onrecord.work.listener import Listener

_JUDGED_BY: tuple[Role, ...] = ("question", "context", "expected")


def pin_incumbents(store: Store, design: Design, listener: Listener) -> None:
    """Replaces each reference to a stored candidate with its id, so that a later review changes nothing.

    It refuses an incumbent that shares no case with the design, and warns of what else would keep a gate from passing.
    """
    names = {candidate.name for candidate in design.candidates}
    references = _references(design.ranking, design.gate, names)
    pinned = {reference: _find(store, reference) for reference in references}
    if candidate := pinned.get(design.ranking.no_worse_than or ""):
        design.ranking = design.ranking.model_copy(update={"no_worse_than": candidate.id})
    if design.gate and (candidate := pinned.get(design.gate.against)):
        design.gate = design.gate.model_copy(update={"against": candidate.id})
    for candidate in {one.id: one for one in pinned.values()}.values():
        _check(store, design, candidate, listener)


def pin_ranking(store: Store, experiment: Experiment, ranking: Ranking) -> Ranking:
    """Returns the ranking with `no_worse_than` as a stored candidate's id, or as the name of one of its own."""
    for reference in _references(ranking, None, {one.name for one in candidates_of(store, experiment.id)}):
        found = _find(store, reference)
        own = found.experiment_id == experiment.id
        return ranking.model_copy(update={"no_worse_than": found.name if own else found.id})
    return ranking


def incumbents_of(store: Store, experiment: Experiment, ranking: Ranking, criteria: list[Criterion]) -> list[Incumbent]:
    """Lines up each stored candidate that the pinned ranking or the gate names with this experiment's cases."""
    runs = runs_of(store, experiment.id)
    size = next((run.cases for _, run in runs if run.on_basis), 0)
    versions = {one.evaluator_version for one in criteria if one.basis}
    incumbents = []
    for reference in _references(ranking, experiment.gate, {candidate.name for candidate, _ in runs}):
        run = _run_of(store, store.get(ExperimentCandidate, reference))
        dataset = Part.of(store.get(Asset, experiment.dataset.id))
        incumbents.append(
            Incumbent(
                candidate_id=run.candidate_id,
                run_id=run.id,
                criterion_ids=[one.id for one in _criteria_of(store, run) if one.evaluator_version in versions],
                cases=_same_cases(store, dataset, size, _answer_columns(store, experiment.id), run),
            )
        )
    return incumbents


def title_of(candidate: ExperimentCandidate) -> str:
    """Names an incumbent so that it cannot be taken for a new candidate of the same name."""
    return f"{candidate.name} ({short_id(candidate.id)})"


def caution_for(run: EvaluationRun, matched: int) -> str | None:
    """Says when cases are missing, since taking out the ones that a change gets wrong lets it pass."""
    if matched >= run.cases:
        return None
    return (
        f"This experiment has only {matched:,} of the {run.cases:,} cases of the incumbent "
        f"{short_id(run.candidate_id)} unchanged. A gate cannot see a drop on a case that was left out."
    )


def _references(ranking: Ranking, gate: Gate | None, own_names: set[str]) -> list[str]:
    named = dict.fromkeys([ranking.no_worse_than, gate.against if gate else None])
    return [name for name in named if name and name not in own_names and names_a_stored_candidate(name)]


def _find(store: Store, reference: str) -> ExperimentCandidate:
    if reference.startswith(ACCEPTED):
        reference = _last_accepted(store, reference.removeprefix(ACCEPTED).strip())
    return store.get(ExperimentCandidate, reference)


def _last_accepted(store: Store, name: str) -> str:
    """Returns the id of the candidate recommended by the leaderboard that was accepted last, and not rejected since."""
    reviewed = set()
    for review in in_ledger_order(store, Review, newest_first=True):
        stands = review.target_id not in reviewed
        reviewed.add(review.target_id)
        if stands and review.decision == "accept" and review.target_id.startswith(f"{Leaderboard.prefix}_"):
            board = store.get(Leaderboard, review.target_id)
            if (chosen := board.standing.recommendation) and store.get(Experiment, board.experiment_id).name == name:
                return next(one.candidate_id for one in board.standing.entries if one.candidate == chosen.candidate)
    if name not in (names := {one.name for one in store.find(Experiment)}):
        raise NotFound(
            f"No experiment is named {name!r}. {suggestion(name, sorted(names))} "
            "The first one runs without a stored incumbent, and gives a leaderboard.",
            WayOut("accept"),
        )
    raise NotFound(f"No recommendation of an experiment named {name!r} stands accepted.", WayOut("accept"))


def _run_of(store: Store, candidate: ExperimentCandidate) -> EvaluationRun:
    run = store.last(EvaluationRun, experiment_id=candidate.experiment_id, candidate_id=candidate.id)
    if run and run.stopped_after:
        raise Forbidden(
            f"{title_of(candidate)} was stopped early, after {run.stopped_after:,} of {run.cases:,} cases, and a gate "
            "needs every case. Run it again without `stop_early`, or as a candidate of this experiment."
        )
    if run is None or run.status != "COMPLETED":
        raise Forbidden(f"{title_of(candidate)} has no completed run, so nothing can be held against it.")
    return run


def _criteria_of(store: Store, run: EvaluationRun) -> list[Criterion]:
    return [one for one in criteria_of(store, run.experiment_id) if run.id in one.run_ids]


def _check(store: Store, design: Design, candidate: ExperimentCandidate, listener: Listener) -> None:
    run, title, size = _run_of(store, candidate), title_of(candidate), basis_size(design)
    answers = {one.column for one in design.candidates if one.column}
    lacking = _same_cases(store, design.dataset, size, answers, run).count(None)
    if lacking == size:
        raise BadInput(
            f"{title} answered none of these cases. A case counts if its id, its label and its other values are as "
            "they were. To compare on new cases, add the incumbent's set-up to this experiment as a candidate."
        )
    listener.notice(f"The incumbent is {title}, of {short_id(candidate.experiment_id)}.")
    if lacking:
        listener.warning(
            f"{title} has no answer to {counted(lacking, 'new or changed case')}. It gets the best score on each."
        )
    if caution := caution_for(run, size - lacking):
        listener.warning(caution)
    versions = {one.evaluator_version for one in _criteria_of(store, run)}
    for part in design.evaluators:
        if evaluator_version(part.spec) not in versions:
            listener.advise(
                "warning",
                f"{title} was not scored by this version of {part.name}, so no gate that needs it can pass.",
                WayOut("evaluate", id=short_id(candidate.experiment_id)),
            )


def _answer_columns(store: Store, experiment_id: str) -> set[str]:
    setups = (store.get(Setup, one.setup_id) for one in candidates_of(store, experiment_id))
    return {setup.configuration.column for setup in setups if setup.configuration.column}


def _same_cases(store: Store, dataset: Part, size: int, answers: set[str], run: EvaluationRun) -> list[int | None]:
    """Returns the run's number for each of the dataset's first cases, or None where the case is new or changed.

    A score counts only for the very case that earned it. Columns that hold candidates' `answers` are no part of a case.
    """
    earlier = Part.of(store.get(Asset, store.get(Experiment, run.experiment_id).dataset.id))
    shared = {*dataset.spec["columns"]} & {*earlier.spec["columns"]}
    columns = sorted(shared - answers - _answer_columns(store, run.experiment_id))
    case_at = {row: case for case, row in enumerate(matching_of(store, run).basis_rows)}
    known = {key: case_at.get(row) for row, key in enumerate(_fingerprints(store, earlier, columns)) if key}
    return [known.get(key) for key in islice(_fingerprints(store, dataset, columns), size)]


def _fingerprints(store: Store, dataset: Part, columns: list[str]) -> Iterator[bytes]:
    """Yields a digest of each case's id and values, which is empty for an erased case."""
    names = [*(dataset.roles.get(role, "") for role in _JUDGED_BY), *columns]
    rows, again = tee(dataset.rows(store))
    for row, case_id in zip(rows, case_ids(again, dataset.roles), strict=True):
        yield hashlib.sha256(encode([case_id, *(as_text(row.get(name)) for name in names)])).digest() if row else b""
