"""Counts a workflow's production executions by the hour in which they began, in sums that can be added up."""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select

from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.ids import timestamp
from onrecord.domain.replays import DECISION
from onrecord.store.store import Store
from onrecord.store.tables import TABLES, lookups
from onrecord.store.writing import lookup_key

_executions, _evaluations = TABLES[WorkflowExecution], TABLES[EvaluationResult]
_DECISION = lookup_key("decision", "")[: -len('"]')]
_TOO_LONG = b"sha256:"  # of a key that is stored as its digest. Only a decision is ever that long
HOUR_DIGITS = len("2026-03-31T14")

IdRange = tuple[str, str]


class Scorer(NamedTuple):
    """A metric as one version of an evaluator scores it."""

    metric: str
    version: str


@dataclass
class Tally:
    """The figures of some hours. A decision stands as its `token`, since its text is content."""

    ids: IdRange | None = None  # the lowest and the highest
    statuses: Counter[str] = field(default_factory=Counter)
    setups: set[str] = field(default_factory=set)
    decided: int = 0
    decisions: Counter[int] = field(default_factory=Counter)
    examples: dict[int, str] = field(default_factory=dict)  # an execution in which each decision can be read
    priced: int = 0
    cost_usd: float = 0.0
    latencies: "array[float]" = field(default_factory=lambda: array("d"))
    scored: Counter[Scorer] = field(default_factory=Counter)
    score_sums: defaultdict[Scorer, float] = field(default_factory=lambda: defaultdict(float))
    results: dict[Scorer, str] = field(default_factory=dict)  # an evaluation that describes each scorer


def added(tallies: Iterable[Tally], *, with_decisions: bool = True) -> Tally:
    """Adds tallies up. Free text makes a decision for each execution, so a caller that needs none leaves them out."""
    total = Tally()
    for one in tallies:
        if one.ids is None:
            continue
        total.ids = widened(total.ids, one.ids)
        total.statuses.update(one.statuses)
        total.setups |= one.setups
        total.decided += one.decided
        if with_decisions:
            total.decisions.update(one.decisions)
            total.examples |= one.examples
        total.priced += one.priced
        total.cost_usd += one.cost_usd
        total.latencies += one.latencies
        total.scored.update(one.scored)
        total.results |= one.results
        for scorer, value in one.score_sums.items():
            total.score_sums[scorer] += value
    return total


def widened(ids: IdRange | None, more: IdRange) -> IdRange:
    return (min(ids[0], more[0]), max(ids[1], more[1])) if ids else more


def token(key: bytes) -> int:
    """Stands for a decision's search key. Python hashes bytes with a secret that lasts as long as the process."""
    return hash(key)


def hour_of(moment: str) -> int:
    """Gives the hours from 1970 to a timestamp."""
    return _hours_to(moment[:HOUR_DIGITS])


@lru_cache(maxsize=1024)
def _hours_to(hour: str) -> int:
    return int(datetime.fromisoformat(f"{hour}:00Z").timestamp()) // 3600


@lru_cache(maxsize=1024)
def start_of(hour: int) -> str:
    return timestamp(datetime.fromtimestamp(3600 * hour, UTC))


def decision_key(owner: ColumnElement[str]) -> ColumnElement[bytes]:
    """Selects the key by which a search finds an execution's decision. An erased execution has none."""
    is_decision = [func.substr(lookups.c.key, 1, len(start)) == start for start in (_DECISION, _TOO_LONG)]
    keys = select(lookups.c.key).where(lookups.c.owner == owner, is_decision[0] | is_decision[1])
    return keys.order_by(lookups.c.position.desc()).limit(1).scalar_subquery()


def tally_hours(store: Store, workflow: str, hours: range, ids: IdRange | None = None) -> dict[int, Tally]:
    """Counts the hours that have executions. No index starts with the time, so knowing their `ids` spares a scan."""
    own = _executions.c
    within = [
        *store.where(_executions, origin="production", workflow=workflow),
        own.started_at >= start_of(hours.start),
        own.started_at < start_of(hours.stop),
        *([own.id.between(*ids)] if ids else []),
    ]
    tallies: dict[int, Tally] = defaultdict(Tally)
    columns = own["id", "started_at", "status", "setup_id", "cost_usd", "latency_ms"]
    query = select(*columns, decision_key(own.id)).where(*within)
    for key, started_at, status, setup_id, cost, latency, decision in store.stream(query):
        tally = tallies[hour_of(started_at)]
        tally.ids = widened(tally.ids, (key, key))
        tally.statuses[status] += 1
        tally.setups.add(setup_id)
        if decision is not None:
            tally.decided += 1
            tally.decisions[token(decision)] += 1
            tally.examples[token(decision)] = key
        if cost is not None and cost >= 0:
            tally.priced += 1
            tally.cost_usd += cost
        if latency is not None and latency >= 0:
            tally.latencies.append(latency)
    _add_scores(store, within, tallies)
    return dict(tallies)


def _add_scores(store: Store, within: list[ColumnElement[bool]], tallies: dict[int, Tally]) -> None:
    """Counts each execution's latest score from each scorer, as a search by score does."""
    scored = _executions.join(_evaluations, _evaluations.c.execution_id == _executions.c.id)
    query = select(_executions.c.started_at, _evaluations.c.body).select_from(scored)
    query = query.where(*within, _evaluations.c.check_for == "")
    latest: dict[tuple[str, Scorer], tuple[str, int, float | None]] = {}
    for started_at, body in store.stream(query):
        result = json.loads(body)
        if result["evaluator_type"] == DECISION:  # the decisions are counted as themselves
            continue
        for metric, score in result["scores"].items():
            place = result["execution_id"], Scorer(metric, result["evaluator_version"])
            if place not in latest or latest[place][0] < result["id"]:
                latest[place] = result["id"], hour_of(started_at), score
    for (_, scorer), (result_id, hour, score) in latest.items():
        if score is not None:
            tallies[hour].scored[scorer] += 1
            tallies[hour].score_sums[scorer] += score
            tallies[hour].results[scorer] = result_id
