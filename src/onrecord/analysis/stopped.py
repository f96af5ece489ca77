"""What a leaderboard may say of an experiment that stops early. Each stop is tested again, by the ranking at hand."""

import math
from collections.abc import Mapping

import numpy as np

from onrecord.analysis.leads import judge_lead
from onrecord.analysis.measurements import Measurements
from onrecord.analysis.measures import Measure, UsageMeasure
from onrecord.analysis.statistics import ALPHA, tidy, wilson
from onrecord.analysis.stopping import END_LEVEL, LAST_STOP_LEVEL, STOP_LEVEL, Race, interval_at_any_time
from onrecord.analysis.wording import counted, figure, p_text
from onrecord.domain.leaderboards import Entry, Interval, Rival, Stop, meets
from onrecord.domain.metrics import COST


def stop_of(measured: Measurements) -> Stop | None:
    """Says how far a stopped candidate ran, and what the rest would have cost at its own mean."""
    if measured.stopped_after is None:
        return None
    cases, repeats = measured.failed.shape
    spared, ran = (cases - measured.stopped_after) * repeats, measured.as_run()
    costs = ran.cost[~ran.failed].tolist()
    is_priced = ran.mean_usage(COST) is not None and not measured.reused
    saved = tidy(spared * math.fsum(costs) / len(costs)) if is_priced else None
    return Stop(cases=measured.stopped_after, of=cases, executions_saved=spared, saved_usd=saved)


def interval_after_stop(measure: Measure, measured: Measurements) -> Interval | None:
    """Returns a stopped candidate's 95% interval. Latency and cost decided no stop, so theirs is the ordinary one."""
    ordinary = measure.score(measured.as_run())[1]
    return interval_at_any_time(measure, measured) if ordinary and not isinstance(measure, UsageMeasure) else ordinary


def not_shown(name: str, interval: Interval | None, condition: str) -> list[str]:
    """Says why a stopped candidate's few cases do not show that it meets a condition, if they do not."""
    missed = [end for end in interval or () if not meets(end, condition)]
    return [
        f"was stopped too early to show {name} {condition}: on every case it could be {figure(name, end)}"
        for end in missed[:1]
    ]


def unseen_failures(entry: Entry, max_missing: float) -> list[str]:
    """Says so if a candidate was stopped before its cases could show that it seldom fails."""
    missing, total = entry.counts.failed + entry.counts.unscored, entry.counts.total - entry.counts.left_out
    if entry.stop is None or not total:
        return []
    most = wilson(missing / total, entry.stop.cases * total / entry.counts.total)[1]
    if most <= max_missing:
        return []
    return [
        f"{entry.candidate} ran too few cases to show that at most {max_missing * 100:g}% of its results are failed or "
        f"unscored: it could be {most:.0%}."
    ]


def with_defeats(
    measure: Measure,
    entries: list[Entry],
    by_name: Mapping[str, Measurements],
    versions: Mapping[str, str],
    max_missing: float,
) -> list[Entry]:
    """Marks the stopped candidates that have lost to eligible ones. Any other stays in the running."""
    if isinstance(measure, UsageMeasure):  # it has no fixed range to bet on
        return entries
    eligible = [by_name[entry.candidate] for entry in entries if entry.eligible]
    stopped = {entry.candidate: entry.stop for entry in entries if entry.stop and entry.comparable}
    races = {stop.cases: Race.among(measure, eligible, stop.cases, versions, max_missing) for stop in stopped.values()}
    defeats = {name: races[stop.cases].defeat_of(by_name[name]) for name, stop in stopped.items()}
    lost = {name for name, defeat in defeats.items() if defeat.p_value <= STOP_LEVEL}
    rivals = [one.name for one in eligible if one.name in lost]
    if rivals and len(eligible) - len(rivals) <= 1:  # the last one's defeat names the winner, and so takes more
        last = max(rivals, key=lambda name: (stopped[name].cases, defeats[name].p_value))
        if defeats[last].p_value > LAST_STOP_LEVEL or len(rivals) == len(eligible):
            lost.remove(last)

    def defeated(entry: Entry) -> Entry:
        defeat = defeats[entry.candidate]
        stop = stopped[entry.candidate].model_copy(update={"lost_to": defeat.against, "p_value": defeat.p_value})
        why = f"had lost to {defeat.against} after {counted(stop.cases, 'case')} ({p_text(defeat.p_value)})"
        return entry.model_copy(update={"stop": stop, "eligible": False, "why_not": [why, *entry.why_not]})

    return [defeated(entry) if entry.candidate in lost else entry for entry in entries]


def judge_lead_after_looks(measure: Measure, leader: Measurements, other: Measurements, stop: Stop | None) -> Rival:
    """Tests a lead on the cases that both ran. The p-value allows for the looks, so 5% stays its limit."""
    assert leader.order is not None
    cases = min(one.stopped_after or len(leader.order) for one in (leader, other))
    shared = np.sort(leader.order[:cases])
    is_whole = cases == len(leader.order)
    plain = judge_lead(measure, *(one if is_whole else one.subset(shared) for one in (leader, other)))
    if stop and stop.lost_to:
        settled = {"p_value": stop.p_value, "beaten": True, "cases_needed": None, "labels_needed": None}
        return plain.model_copy(update=settled)
    if is_whole or isinstance(measure, UsageMeasure):
        p_value = plain.p_value * ALPHA / END_LEVEL
    else:
        p_value = Race(measure, [leader], cases).defeat_of(other).p_value * ALPHA / LAST_STOP_LEVEL
    if plain.beaten and p_value >= ALPHA:  # only the looks stand in the way, so a run without them may do
        plain = plain.model_copy(update={"beaten": False, "cases_needed": 2 * plain.cases})
    return plain.model_copy(update={"p_value": tidy(min(1.0, p_value))})
