"""Whom to recommend, how sure that is, and why, in plain words."""

import math

from onrecord.analysis.leads import judge_lead
from onrecord.analysis.measurements import Measurements
from onrecord.analysis.measures import Measure, UsageMeasure
from onrecord.analysis.stopped import judge_lead_after_looks
from onrecord.analysis.wording import counted, dollars, figure, listed, p_text, what_would_help
from onrecord.domain.leaderboards import Entry, Recommendation, Rival


def recommend(measure: Measure, entries: list[Entry], measured: dict[str, Measurements]) -> Recommendation | None:
    eligible = [entry for entry in entries if entry.eligible]
    if not eligible:
        return None
    leader, *others = eligible
    first = measured[leader.candidate]
    if first.order is None:
        rivals = [judge_lead(measure, first, measured[other.candidate]) for other in others]
    else:
        others += [entry for entry in entries if entry.has_lost and len(entry.why_not) == 1]
        rivals = [judge_lead_after_looks(measure, first, measured[one.candidate], one.stop) for one in others]
    close = [rival for rival in rivals if not rival.beaten]
    sentences = [_standing(measure, leader, rivals, close), *_caveats(measure, leader, entries, measured)]
    return Recommendation(
        candidate=leader.candidate,
        confidence="too_close" if close else "clear" if rivals else "unopposed",
        reason=" ".join(sentences),
        rivals=rivals,
    )


def _standing(measure: Measure, leader: Entry, rivals: list[Rival], close: list[Rival]) -> str:
    score = f"{measure.name} {figure(measure.name, leader.score)}"
    if not rivals:
        return f"{leader.candidate} is the only eligible candidate, with {score}, so it was tested against nobody."
    nearest = max(close or rivals, key=lambda rival: rival.p_value)
    gap = figure(measure.name, abs(nearest.lead))
    test = f"on {counted(nearest.cases, 'case')} ({p_text(nearest.p_value)})"
    opening = f"{leader.candidate} ranks first among the eligible, with {score}"
    if not close:
        doubt = "chance and the scorer's own error" if any(rival.scorer_error for rival in rivals) else "chance"
        return f"{opening}, and the lead is more than {doubt}: it is {gap} better than {nearest.candidate} {test}" + (
            ", and beats the others too." if len(rivals) > 1 else "."
        )
    opening += f", but is too close to {listed([rival.candidate for rival in close])} to call"
    if nearest.lead == 0:
        return f"{opening}: it ties with {nearest.candidate} {test}. That does not show that they are equal."
    side = "better" if nearest.lead > 0 else "worse"
    return f"{opening}: it is {gap} {side} than {nearest.candidate} {test}. {_way_to_settle(measure, close)}"


def _way_to_settle(measure: Measure, close: list[Rival]) -> str:
    if within_error := [rival for rival in close if rival.labels_needed]:
        hardest = max(within_error, key=lambda rival: rival.labels_needed or 0)
        return f"{what_would_help(measure.name, hardest.scorer_error, hardest.labels_needed)}."
    allowing = ", allowing for the scorer's own error" if any(rival.scorer_error for rival in close) else ""
    needed = [rival.cases_needed for rival in close if rival.lead]
    return f"{measure.what_would_settle(None if None in needed else max(filter(None, needed)))}{allowing}."


def _caveats(measure: Measure, leader: Entry, entries: list[Entry], measured: dict[str, Measurements]) -> list[str]:
    caveats = []
    if isinstance(measure, UsageMeasure):
        quality = {entry.candidate: entry.corrected.get("overall", entry.metrics["overall"] or 0) for entry in entries}
        best = max(entries, key=lambda entry: quality[entry.candidate])
        own, top = quality[leader.candidate], quality[best.candidate]
        caveats.append(
            f"It gives up {top - own:.3f} of overall quality against {best.candidate} ({own:.3f} to {top:.3f})."
            if top > own
            else f"It gives up no quality: its overall of {own:.3f} is the best."
        )
        if measure.name == "latency_ms" and any(entry.counts.reused for entry in entries):
            caveats.append("Some latencies were measured in an earlier experiment.")
        at_worst = own == 0
    else:
        at_worst = leader.score == (measure.low if measure.direction == "higher" else measure.high)
    if at_worst:
        caveats.append("That is the worst possible score, so check the evaluators and the labels.")
    for entry in [entry for entry in entries if len(measured[entry.candidate].served) > 1][:3]:
        names = sorted({name for served in measured[entry.candidate].served for name in served.split("\n") if name})
        caveats.append(
            f"The answers of {entry.candidate} did not all come from the same served model: {listed(names)}."
        )
    caveats += [
        f"{entry.candidate} ranks higher but {entry.why_not[0]}." for entry in entries[: entries.index(leader)][:3]
    ]
    return [*caveats, *_savings(entries)]


def _savings(entries: list[Entry]) -> list[str]:
    if not (stops := [entry.stop for entry in entries if entry.stop]):
        return []
    spared, prices = sum(stop.executions_saved for stop in stops), [stop.saved_usd for stop in stops]
    money = "" if None in prices else f", about {dollars(math.fsum(filter(None, prices)))}"
    return [
        f"Stopping early saved {spared:,} of {spared + sum(one.counts.total for one in entries):,} executions{money}."
    ]
