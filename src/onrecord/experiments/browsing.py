"""Experiments as light rows, whose cost does not grow with their executions, and what was made of each."""

from collections.abc import Iterator
from itertools import islice

from sqlalchemy import or_

from onrecord.domain.comparisons import CaseList, Comparison
from onrecord.domain.experiments import Experiment, ExperimentCandidate
from onrecord.domain.filters import Filters
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.replays import Review
from onrecord.domain.views import View, plain
from onrecord.experiments.comparison_views import comparison_view
from onrecord.experiments.design import names_apart
from onrecord.experiments.kinds import EXPERIMENT, states_of
from onrecord.experiments.leaderboard_views import trial_of
from onrecord.store.bodies import body_has
from onrecord.store.ledger_order import in_ledger_order
from onrecord.store.paging import before, paged
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES

_MOST_RELATED = 50
_ENDINGS: dict[str | None, list[str | None]] = {
    "cancelled": ["cancelled"],
    "discarded": ["discarded"],
    "FAILED": [None],
}


def inventory(store: Store, search: str, status: str | None, cursor: str | None, limit: int) -> View:
    """Gives a page of the experiments that have each word of `search` in their name or problem, in any letter case.

    `status` may also be "cancelled" or "discarded". A draft that was closed is listed only when it is asked for.
    """
    key, words = EXPERIMENT.table.c.id, search.casefold().split()
    filters = Filters(status=None if status in ("cancelled", "discarded") else status)
    found = _ending_as(store, EXPERIMENT.find(store, filters, *before(key, cursor)), status)
    named = (
        one for one in found if all(word in f"{one.name} {one.problem or ''} {one.id}".casefold() for word in words)
    )
    return paged(named, key, limit, lambda some: _with_outcome(store, _with_status(store, some)))


def _ending_as(store: Store, experiments: Iterator[Experiment], status: str | None) -> Iterator[Experiment]:
    wanted = _ENDINGS.get(status, [None, "cancelled"])
    for page in batches(experiments, 64):
        states = states_of(store, page)
        yield from (one for one in page if states[one.id].ending in wanted)


def made_from(store: Store, experiment_id: str) -> list[View]:
    """Lists an experiment's follow-ups, or the draft that took its place, newest first."""
    later = EXPERIMENT.table.c.id > experiment_id, body_has(store, Experiment, experiment_id)
    found = (
        one for one in store.find(Experiment, *later, newest_first=True) if experiment_id in (one.follows, one.amends)
    )
    return _with_status(store, list(islice(found, _MOST_RELATED)))


def experiment_row(store: Store, experiment_id: str) -> View:
    return _with_status(store, [store.get(Experiment, experiment_id)])[0]


def _with_status(store: Store, experiments: list[Experiment]) -> list[View]:
    states = states_of(store, experiments)
    return [
        plain(one)
        | {
            "status": states[one.id].status,
            "ending": states[one.id].ending,
            "paused": states[one.id].action == "pause",
            "trial": trial_of(store, one) if states[one.id].options.limit else None,
        }
        for one in experiments
    ]


def _with_outcome(store: Store, rows: list[View]) -> list[View]:
    if not rows:
        return []
    boards = _snapshot_rows(store, list(in_ledger_order(store, Leaderboard, experiment_id=[row["id"] for row in rows])))
    latest = {one["experiment_id"]: one for one in boards}
    accepted = {one["experiment_id"]: one for one in boards if one["decision"] == "accept"}
    return [row | {"leaderboard": latest.get(row["id"]), "accepted": accepted.get(row["id"])} for row in rows]


def snapshots_of(store: Store, experiment_id: str) -> list[View]:
    """Lists an experiment's leaderboards, newest first."""
    found = in_ledger_order(store, Leaderboard, newest_first=True, experiment_id=experiment_id)
    return _snapshot_rows(store, list(islice(found, _MOST_RELATED)))


def _snapshot_rows(store: Store, boards: list[Leaderboard]) -> list[View]:
    reviews = in_ledger_order(store, Review, target_id=[one.id for one in boards])
    decisions = {one.target_id: one.decision for one in reviews}
    return [
        board.model_dump(include={"id", "experiment_id", "created_at", "created_by"})
        | {
            "strategy": board.ranking.strategy,
            "recommendation": board.standing.recommendation and board.standing.recommendation.model_dump(),
            "decision": decisions.get(board.id),
        }
        for board in boards
    ]


def comparison_in_part(store: Store, comparison_id: str, starts: dict[str, int], size: int) -> View:
    """Gives a comparison with a part of each list of cases. `start` is where that begins among the `kept`."""
    whole = store.get(Comparison, comparison_id)
    lists: dict[str, CaseList] = {key: getattr(whole, key) for key in starts}
    starts = {key: start if start < len(lists[key].shown) else 0 for key, start in starts.items()}
    parts = {key: CaseList(count=one.count, shown=one.shown[starts[key] :][:size]) for key, one in lists.items()}
    view: View = dict(comparison_view(store, whole.model_copy(update=parts)))
    return view | {key: view[key] | {"start": starts[key], "kept": len(one.shown)} for key, one in lists.items()}


def comparisons_of(store: Store, candidate_ids: list[str]) -> list[View]:
    """Lists the candidates' comparisons, newest first. No column has their sides, so their bodies are searched."""
    if not candidate_ids:
        return []
    table = TABLES[Comparison]
    named = or_(*(body_has(store, Comparison, key) for key in candidate_ids))
    later = table.c.id > "cmp_" + min(candidate_ids).removeprefix("cand_")
    found = store.find(Comparison, later, named, newest_first=True)
    made = list(islice((one for one in found if one.a in candidate_ids or one.b in candidate_ids), _MOST_RELATED))
    sides = store.find(ExperimentCandidate, id=[side for one in made for side in (one.a, one.b)]) if made else []
    by_id = {side.id: side for side in sides}
    return [
        one.model_dump(include={"id", "created_at", "created_by", "sliced_by"})
        | dict(zip("ab", names_apart([by_id[one.a], by_id[one.b]]), strict=True))
        for one in made
    ]
