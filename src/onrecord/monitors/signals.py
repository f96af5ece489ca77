"""Feeds a family of signals to the sequential test, and makes a finding of what that detects."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from onrecord.analysis.changes import (
    Detection,
    History,
    Observation,
    Shift,
    accepted,
    counted,
    detect,
    last_level,
    rejected,
    watched,
)
from onrecord.analysis.limits import Breaches
from onrecord.analysis.returns import Excursion, return_in
from onrecord.domain.executions import EvaluationResult
from onrecord.domain.ids import timestamp
from onrecord.domain.monitors import RARE_DECISION, Finding, Move
from onrecord.monitors.alerting import Check, Noticed, finding_at
from onrecord.monitors.naming import Names
from onrecord.monitors.readings import ended_in
from onrecord.monitors.watch import Departure, Family

_MOST_FAMILIES = 40  # beyond that, the scores of evaluators that have long been out of use are forgotten
_MOST_MOVES = 5
_TOGETHER, _MOST_TOGETHER = timedelta(minutes=1), 1000


def observe(check: Check, key: str, blank: Family, observations: Sequence[Observation], started: int) -> None:
    """Adds observations to a family. Those before the position `started` are its reference."""
    if not observations:
        return
    families = check.watch.families
    family = families.setdefault(key, blank)
    family.last_position = observations[-1][0]
    if len(families) > _MOST_FAMILIES:
        del families[min((one for one in families if families[one].metric), key=lambda k: families[k].last_position)]
    family.history = counted(family.history, [one for one in observations if one[0] < started])
    if not (new := [one for one in observations if one[0] >= started]):
        return
    if not family.is_live:
        family.history, family.is_live = last_level(family.history, check.watch.families_in_use), True
    if not _has_returned(check, key, family, new):
        _test(check, key, family, new)


def _test(check: Check, key: str, family: Family, new: Sequence[Observation]) -> None:
    family.history, detection = watched(family.history, new, check.watch.families_in_use)
    if detection is None:
        return
    if return_in(_excursion(detection, new)) is None:  # what came after the alarm makes the estimates better
        detection = detect(family.history, detection.families) or detection
    family.history, [lead, *_] = accepted(family.history, detection), rises_first(detection)
    only_rare = [one.key for one in detection.shifts] == [RARE_DECISION]  # as while the common ones are being learnt
    if (only_rare or family.signal in ("failure", "unscored")) and lead.after.mean < lead.before.mean:
        return  # good news is no alert
    positions = {"earliest": detection.earliest, "latest": detection.latest, "noticed": detection.at}
    finding = _finding(check, family, rises_first(detection), detection.since, **positions)
    if detection.earliest <= family.rejected_until:  # so it may be the rejected change, going on
        finding = finding.model_copy(update={"unchanged_until": time_at(check, detection.earliest)})
    departure = Departure(reference=rejected(detection), finding=finding.identity)
    back = _follow(check, family, departure, _excursion(detection, new))
    check.noticed.append(Noticed(finding, detection.model_dump(mode="json"), {key: departure}, undone_by=back))


def _excursion(detection: Detection, new: Sequence[Observation]) -> Excursion:
    lead, later = rises_first(detection)[0], counted(History(), [one for one in new if one[0] > detection.at])
    return Excursion(key=lead.key, old_mean=lead.before.mean, changed=lead.after, since_alarm=later)


def _has_returned(check: Check, key: str, family: Family, new: Sequence[Observation]) -> bool:
    """Follows the family's latest change that awaits a review, and tells whether that has now ended."""
    for alert_id, raised in reversed(check.watch.open.items()):
        if (departure := raised.departures.get(key)) and (excursion := departure.excursion):
            excursion = excursion.model_copy(update={"since_alarm": counted(excursion.since_alarm, new)})
            if back := _follow(check, family, departure, excursion):
                check.noticed.append(replace(back, returns_from=alert_id))
            return back is not None
    return False


def _follow(check: Check, family: Family, departure: Departure, excursion: Excursion) -> Noticed | None:
    """Keeps a change for the next observations, unless it has ended. Then the old reference stands again."""
    back = return_in(excursion)
    departure.excursion = None if back else excursion
    if back is None:
        return None
    family.history, shift = departure.reference, Shift(key=excursion.key, before=back.before, after=back.after)
    finding = _finding(check, family, [shift], back.since, noticed=family.last_position, is_return=True)
    return Noticed(finding, excursion.model_dump(mode="json"))


def observe_scores(check: Check, source: str, results: Sequence[tuple[int, EvaluationResult]], started: int) -> None:
    """Adds each metric's scores, scaled from 0 to 1, and whether there was one. Each evaluator version stands apart."""
    for evaluator_id in dict.fromkeys(result.evaluator_id for _, result in results):
        own = [(position, result) for position, result in results if result.evaluator_id == evaluator_id]
        for metric in own[0][1].metrics:
            scores = [(position, result.scores.get(metric.name)) for position, result in own]
            span = metric.high - metric.low
            scaled = [(at, {"": min(1, max(0, (one - metric.low) / span))}) for at, one in scores if one is not None]
            blank = Family(signal="score", metric=metric, evaluator_id=evaluator_id)
            observe(check, f"score {source} {evaluator_id} {metric.name}", blank, scaled, started)
        metric = own[0][1].metrics[0]
        missing = [(position, {"": float(result.scores.get(metric.name) is None)}) for position, result in own]
        blank = Family(signal="unscored", metric=metric, evaluator_id=evaluator_id)
        observe(check, f"unscored {source} {evaluator_id}", blank, missing, started)


def rises_first(detection: Detection) -> list[Shift]:
    return sorted(detection.shifts, key=lambda shift: shift.after.mean < shift.before.mean)[:_MOST_MOVES]


def on_scale(shift: Shift, scale: tuple[float, float]) -> Move:
    low, high = scale
    before, after = (round(low + level.mean * (high - low), 10) for level in (shift.before, shift.after))
    return Move(
        key=shift.key, before=before, before_count=shift.before.count, after=after, after_count=shift.after.count
    )


def move_of(breaches: Breaches) -> Move:
    """Gives the share of breaches against the tolerated one, or once they have ended, the share after against that."""
    rise, fall = breaches.rise.level, breaches.fall.level
    if breaches.have_ended:
        return Move(before=rise.mean, before_count=rise.count, after=fall.mean, after_count=fall.count)
    return Move(before=breaches.tolerated, before_count=0, after=rise.mean, after_count=rise.count)


def time_at(check: Check, position: int) -> str:
    """Gives when the executions from a position on began. Those that arrived together may be in any order."""
    ended = ended_in(check.store, check.watch.workflow, position, check.watch.position)
    if not (later := [execution for _, execution in islice(ended, _MOST_TOGETHER)]):
        return timestamp(check.now)
    arrived = timestamp(datetime.fromisoformat(later[0].created_at) + _TOGETHER)
    return min(one.started_at for one in later if one.created_at <= arrived)


def _finding(check: Check, family: Family, shifts: Sequence[Shift], began: int, **fields: Any) -> Finding:
    metric = family.metric
    scale = (metric.low, metric.high) if metric and family.signal == "score" else (0.0, 1.0)
    names = check.watch.names[family.signal] if family.signal in ("decision", "action") else Names()
    moves = [on_scale(one, scale).model_copy(update={"examples": names.examples_of(one.key)}) for one in shifts]
    about = {"name": metric.name if metric else "", "evaluator_id": family.evaluator_id, "scale": scale}
    return finding_at(family.signal, began, time_at(check, began), moves=moves, **about, **fields)
