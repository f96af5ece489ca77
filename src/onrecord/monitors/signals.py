"""Feeds a family of signals to the sequential test, and makes a finding of what that detects."""

from collections.abc import Sequence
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
from onrecord.analysis.histories import BLOCK
from onrecord.analysis.limits import Breaches
from onrecord.analysis.returns import Excursion, restored, return_in
from onrecord.domain.executions import EvaluationResult
from onrecord.domain.ids import timestamp
from onrecord.domain.monitors import RARE_DECISION, Finding, Move
from onrecord.monitors.alerting import Check, Noticed, finding_at
from onrecord.monitors.naming import Names
from onrecord.monitors.readings import ended_in
from onrecord.monitors.watch import Departure, Family
from onrecord.store.store import batches

_MOST_FAMILIES = 40  # beyond that, the scores of evaluators that have long been out of use are forgotten
_MOST_MOVES = 5
_TOO_RECENT = 3 * BLOCK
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
    while new:
        step = BLOCK if _departures(check, key) else len(new)  # a change may end, and begin again, within one page
        taken, new = new[:step], new[step:]
        if not _has_returned(check, key, family, taken):
            new = [*_test(check, key, family, taken), *new]


def _departures(check: Check, key: str) -> list[dict[str, Departure]]:
    """Finds where a family's changes that go on and await a review are kept, oldest first."""
    kept = [one.departures for one in check.watch.open.values()] + [one.departures for one in check.noticed]
    return [departures for departures in kept if key in departures]


def _test(check: Check, key: str, family: Family, new: Sequence[Observation]) -> Sequence[Observation]:
    """Tests observations up to the first alarm, and gives those that it has not taken."""
    family.history, detection = watched(family.history, new, check.watch.families_in_use)
    if detection is None or any(_may_be_ending(one[key].excursion, detection) for one in _departures(check, key)):
        return []
    later = [one for one in new if one[0] > detection.at]
    if _holds_through(detection, later) and (better := detect(family.history, detection.families)):
        detection, later = better, []
    steady_from, family.steady_from = family.steady_from, detection.latest + 1
    family.history, [lead, *_] = accepted(detection.history, detection), rises_first(detection)
    only_rare = [one.key for one in detection.shifts] == [RARE_DECISION]  # as while the common ones are being learnt
    if (only_rare or family.signal in ("failure", "unscored")) and lead.after.mean < lead.before.mean:
        return later  # good news is no alert
    positions = {"earliest": max(detection.earliest, steady_from), "latest": detection.latest, "noticed": detection.at}
    since = time_at(check, steady_from) if steady_from else None
    finding = _finding(check, family, rises_first(detection), detection.since, unchanged_since=since, **positions)
    if finding.earliest <= family.rejected_until:  # so it may be the rejected change, going on
        finding = finding.model_copy(update={"unchanged_until": time_at(check, finding.earliest)})
    departure = Departure(
        reference=rejected(detection),
        steady_from=steady_from,
        finding=finding.identity,
        excursion=_excursion(detection),
    )
    check.noticed.append(Noticed(finding, detection.model_dump(mode="json"), {key: departure}))
    return later


def _excursion(detection: Detection) -> Excursion:
    lead = rises_first(detection)[0]
    return Excursion(key=lead.key, old_mean=lead.before.mean, changed=lead.after, since_alarm=History())


def _holds_through(detection: Detection, later: Sequence[Observation]) -> bool:
    """Tells whether a new level lasts, so that what came after its alarm can make the estimates better."""
    excursion = _excursion(detection)
    for block in batches(later, BLOCK):
        if return_in(excursion := excursion.after(block)):
            return False
    return watched(accepted(detection.history, detection), later, detection.families)[1] is None


def _may_be_ending(excursion: Excursion, detection: Detection) -> bool:
    """Tells whether an alarm is of a move back of which it is not yet known whether it goes all the way."""
    return any(
        excursion.share_left(one.before.mean, one.after.mean) < 1
        and (one.after.count <= _TOO_RECENT or excursion.may_be_back_at(one.after))
        for one in detection.shifts
        if one.key == excursion.key
    )


def _has_returned(check: Check, key: str, family: Family, block: Sequence[Observation]) -> bool:
    """Follows a family's changes that await a review. If one has ended, its old reference stands again."""
    has_returned = False
    for departures in _departures(check, key):
        departure = departures[key]
        excursion = departure.excursion = departure.excursion.after(block)
        if (back := return_in(excursion)) is None:
            continue
        history = restored(departure.reference, excursion, back)
        calm_from = history.blocks[len(departure.reference.blocks)].first
        if not has_returned:  # otherwise it came on top of the one that has ended
            if detect(history, check.watch.families_in_use):
                continue  # it has gone to a third level
            family.history, family.steady_from, has_returned = history, calm_from, True
        del departures[key]
        shift = Shift(key=excursion.key, before=back.before, after=back.after)
        finding = _finding(check, family, [shift], back.since, latest=calm_from, noticed=block[-1][0], is_return=True)
        check.noticed.append(Noticed(finding, excursion.model_dump(mode="json"), ends=departure.finding))
    return has_returned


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
