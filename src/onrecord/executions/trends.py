"""A workflow's production figures over time. Its page in Studio and /metrics both show these.

An execution counts where it began, in UTC. Each figure comes with the filters that find exactly its executions.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import time
from typing import TypedDict

from sqlalchemy import select

from onrecord.domain.assets import Asset, Registration
from onrecord.domain.errors import BadInput, NotFound, suggestion
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.filters import moment_of, one_of
from onrecord.domain.ids import timestamp
from onrecord.domain.values import printable
from onrecord.domain.views import PinView, copied
from onrecord.executions.kept_tallies import Kept, kept_tallies
from onrecord.executions.tallies import Scorer, Tally, added, decision_key, hour_of, start_of, token
from onrecord.executions.thresholds import any_score, short_version
from onrecord.store.store import Store
from onrecord.store.tables import TABLES
from onrecord.store.writing import pair_in

MOST_DECISIONS, MOST_SCORES = 5, 8
_TIMES_TO_NAME = 2  # a decision that was made once is most likely free text
_A_MONDAY = 96  # in hours from 1970, so that weeks begin on one
_executions = TABLES[WorkflowExecution]

MayName = Callable[[str, int], bool]  # asked of a decision and its count


@dataclass(frozen=True)
class Period:
    words: str
    step: str
    hours: int  # in a step
    steps: int

    def spans(self, last: int) -> list[range]:
        """Cuts the period that ends with the step around this hour into its steps."""
        end = last - (last - _A_MONDAY) % self.hours + self.hours
        return [range(start, start + self.hours) for start in range(end - self.steps * self.hours, end, self.hours)]


PERIODS = {
    "24h": Period("24 hours", "hour", 1, 24),
    "7d": Period("7 days", "6 hours", 6, 28),
    "30d": Period("30 days", "day", 24, 30),
    "13w": Period("13 weeks", "week", 168, 13),
    "52w": Period("52 weeks", "week", 168, 52),
}


class Decision(TypedDict):
    text: str  # in lower case, since a search takes no notice of case
    filter: str | None  # None where no search can spell it


class Score(TypedDict):
    metric: str
    version: str
    evaluator: PinView
    low: float
    high: float
    direction: str
    filter: str | None


class Figures(TypedDict):
    """The figures of one step or one period. A share or a mean of nothing is None."""

    since: str
    until: str
    executions: int
    ended: int
    failed: int
    failure_share: float | None  # of those that ended
    decided: int
    decisions: list[int]  # in the order of the trend's
    decision_shares: list[float | None]  # of those that have a decision
    other_decisions: int
    other_share: float | None
    scored: list[int]  # in the order of the trend's scores
    scores: list[float | None]
    priced: int
    cost_usd: float | None  # of the priced ones together
    mean_cost_usd: float | None
    timed: int
    median_ms: float | None
    p95_ms: float | None


class WentLive(TypedDict):
    at: str
    by: str
    version: PinView
    is_used: bool  # by an execution in the period


class Trend(TypedDict):
    workflow: str
    period: str
    last_seen: str
    decisions: list[Decision]
    scores: list[Score]
    scores_left_out: int
    total: Figures
    points: list[Figures]
    went_live: list[WentLive]


def workflows(store: Store) -> dict[str, str]:
    """Gives when each workflow last began in production, the latest first."""
    with kept_tallies(store) as kept:
        return dict(sorted(((name, last) for name, (_, last) in kept.active.items()), key=lambda pair: pair[1])[::-1])


def trend(
    store: Store,
    workflow: str,
    period: str | None = None,
    until: str | None = None,
    *,
    only_total: bool = False,
    may_name: MayName = lambda _text, _count: True,
) -> Trend:
    """Gives the figures of the period that ends now, or with the step around `until`."""
    workflow, end = printable(workflow), min(moment_of(until, time.max) or "9", timestamp())
    if end < "1972":
        raise BadInput("The period must end in 1972 or later.")
    with kept_tallies(store) as kept:
        if workflow not in kept.active:
            raise NotFound(f"No workflow of that name has run in production. {suggestion(workflow, kept.active)}")
        first_seen, last_seen = kept.active[workflow]
        period = one_of(period, tuple(PERIODS), "a period") if period else _shortest_since(first_seen, end)
        spans = PERIODS[period].spans(hour_of(end))
        tallies = kept.tallies(store, workflow, spans)
        total = added(tallies, with_decisions=False)
        whole = range(spans[0].start, spans[-1].stop)
        went_live = [] if only_total else _went_live(store, kept, total, whole)
    decisions = _commonest_decisions(store, tallies, may_name)
    total.decisions = Counter({key: sum(one.decisions[key] for one in tallies) for key in decisions})
    scorers = sorted(sorted(total.scored, key=lambda one: (-total.scored[one], one))[:MOST_SCORES])
    steps = () if only_total else zip(spans, tallies, strict=True)
    return {
        "workflow": workflow,
        "period": period,
        "last_seen": last_seen,
        "decisions": list(decisions.values()),
        "scores": [_score(store, scorer, total.results[scorer]) for scorer in scorers],
        "scores_left_out": len(total.scored) - len(scorers),
        "total": _figures(whole, total, list(decisions), scorers),
        "points": [_figures(span, tally, list(decisions), scorers) for span, tally in steps],
        "went_live": went_live,
    }


def _shortest_since(first_seen: str, end: str) -> str:
    """Picks a period for a workflow that is younger than 30 days, so that its executions fill more than one step."""
    age = hour_of(end) - hour_of(first_seen)
    return "24h" if age < 24 else "7d" if age < 6 * 24 else "30d"


def _figures(hours: range, tally: Tally, decisions: list[int], scorers: list[Scorer]) -> Figures:
    ended = tally.statuses["SUCCEEDED"] + tally.statuses["FAILED"]
    counts = [tally.decisions[key] for key in decisions]
    median, p95 = _median_and_p95(tally)
    return {
        "since": f"{start_of(hours.start)[:16]}Z",
        "until": f"{start_of(hours.stop - 1)[:13]}:59:59.999999Z",
        "executions": tally.statuses.total(),
        "ended": ended,
        "failed": tally.statuses["FAILED"],
        "failure_share": _ratio(tally.statuses["FAILED"], ended),
        "decided": tally.decided,
        "decisions": counts,
        "decision_shares": [_ratio(count, tally.decided) for count in counts],
        "other_decisions": tally.decided - sum(counts),
        "other_share": _ratio(tally.decided - sum(counts), tally.decided),
        "scored": [tally.scored[one] for one in scorers],
        "scores": [_ratio(tally.score_sums.get(one, 0), tally.scored[one]) for one in scorers],
        "priced": tally.priced,
        "cost_usd": tally.cost_usd if tally.priced else None,
        "mean_cost_usd": _ratio(tally.cost_usd, tally.priced),
        "timed": len(tally.latencies),
        "median_ms": median,
        "p95_ms": p95,
    }


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None


def _median_and_p95(tally: Tally) -> tuple[float | None, float | None]:
    """Gives the lowest latencies that at least 50% and 95% of the executions kept within."""
    import numpy as np

    if not (count := len(tally.latencies)):
        return None, None
    places = [(count * percent + 99) // 100 - 1 for percent in (50, 95)]
    median, p95 = np.partition(np.frombuffer(tally.latencies), places)[places]
    return float(median), float(p95)


def _commonest_decisions(store: Store, tallies: list[Tally], may_name: MayName) -> dict[int, Decision]:
    """Picks among those that lead in some step, and reads their text afresh, so that an erased one is not named."""
    leading = {key: one.examples[key] for one in tallies for key, _ in one.decisions.most_common(MOST_DECISIONS)}
    counts = {key: sum(one.decisions.get(key, 0) for one in tallies) for key in leading}
    repeated = sorted((key for key in leading if counts[key] >= _TIMES_TO_NAME), key=lambda key: -counts[key])
    examples = [leading[key] for key in repeated[: 4 * MOST_DECISIONS]]
    keys = store.rows(select(decision_key(_executions.c.id)).where(*store.where(_executions, id=examples)))
    texts = {token(key): pair[1] for (key,) in keys if key and token(key) in counts and (pair := pair_in(key))}
    named = sorted(texts, key=lambda key: (-counts[key], texts[key]))[:MOST_DECISIONS]
    return {
        key: {"text": texts[key], "filter": _as_typed(texts[key])} for key in named if may_name(texts[key], counts[key])
    }


def _as_typed(decision: str) -> str | None:
    return decision if decision and decision.isprintable() and decision == decision.strip().casefold() else None


def _score(store: Store, scorer: Scorer, result_id: str) -> Score:
    result = store.get(EvaluationResult, result_id)
    metric = next(one for one in result.metrics if one.name == scorer.metric)
    return {
        "metric": scorer.metric,
        "version": short_version(scorer.version),
        "evaluator": copied(store.get(Asset, result.evaluator_id).pin, PinView),
        "low": metric.low,
        "high": metric.high,
        "direction": metric.direction,
        "filter": any_score(metric, scorer.version),
    }


def _went_live(store: Store, kept: Kept, total: Tally, hours: range) -> list[WentLive]:
    """Lists the versions that went live in these hours, of the assets that their executions used."""
    for key in total.setups - kept.assets_of.keys():
        setup = store.get(Setup, key)
        kept.assets_of[key] = [(pin.kind, pin.name, pin.id) for pin in (*setup.configuration.pins, *setup.evaluators)]
    used = {version for key in total.setups for version in kept.assets_of[key]}
    if not (names := {(kind, name) for kind, name, _ in used}):
        return []
    made = TABLES[Registration].c.created_at
    return [
        {
            "at": one.created_at,
            "by": one.created_by,
            "version": copied(store.get(Asset, one.asset_id).pin, PinView),
            "is_used": (one.kind, one.name, one.asset_id) in used,
        }
        for one in store.find(Registration, made >= start_of(hours.start), made < start_of(hours.stop))
        if (one.kind, one.name) in names
    ]
