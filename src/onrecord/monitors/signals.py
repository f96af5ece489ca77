"""Feeds a family of signals to the sequential test, and makes a finding of what that detects."""

from collections.abc import Sequence

from onrecord.analysis.changes import Detection, Observation, Shift, accepted, counted, detect, rejected, watched
from onrecord.analysis.limits import Breaches
from onrecord.domain.executions import EvaluationResult
from onrecord.domain.ids import timestamp
from onrecord.domain.monitors import Example, Finding, Move
from onrecord.monitors.alerting import Check, Noticed
from onrecord.monitors.readings import ended_in
from onrecord.monitors.watch import Family

_MOST_FAMILIES = 40  # beyond that, the scores of evaluators that have long been out of use are forgotten
_MOST_MOVES = 5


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
    while not family.is_live and (earlier := detect(family.history, len(families))):
        family.history = accepted(family.history, earlier)  # only the last level before the start counts
    family.is_live = True
    family.history, detection = watched(family.history, new, len(families))
    if detection:
        before, family.history = rejected(detection), accepted(family.history, detection)
        finding = _finding(check, family, detection)
        returns_from = _alert_undone_by(check, finding)
        is_good_news = family.signal in ("failure", "unscored") and finding.moves[0].after < finding.moves[0].before
        if returns_from or not is_good_news:
            finding = finding.model_copy(update={"is_return": bool(returns_from)})
            check.noticed.append(Noticed(finding, detection.model_dump(mode="json"), {key: before}, returns_from))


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


def moves_in(detection: Detection, scale: tuple[float, float]) -> list[Move]:
    """Gives what moved, rises first, with the levels on the signal's own scale."""
    low, high = scale

    def move(shift: Shift) -> Move:
        before, after = (round(low + level.mean * (high - low), 10) for level in (shift.before, shift.after))
        return Move(
            key=shift.key, before=before, before_count=shift.before.count, after=after, after_count=shift.after.count
        )

    rises_first = sorted(detection.shifts, key=lambda shift: shift.after.mean < shift.before.mean)
    return [move(shift) for shift in rises_first[:_MOST_MOVES]]


def move_of(breaches: Breaches) -> Move:
    share = breaches.broken / breaches.count
    return Move(before=breaches.tolerated, before_count=0, after=share, after_count=breaches.count)


def time_at(check: Check, position: int) -> str:
    """Gives when the first execution from a position on began."""
    later = ended_in(check.store, check.watch.workflow, position, check.watch.position)
    return next((execution.started_at for _, execution in later), timestamp(check.now))


def _finding(check: Check, family: Family, detection: Detection) -> Finding:
    metric = family.metric
    scale = (metric.low, metric.high) if metric and family.signal == "score" else (0.0, 1.0)
    examples: dict[str, list[Example]] = {}
    if family.signal in ("decision", "action"):
        examples = check.watch.names[family.signal].examples
    return Finding(
        signal=family.signal,
        name=metric.name if metric else "",
        evaluator_id=family.evaluator_id,
        since=time_at(check, detection.since),
        earliest=detection.earliest,
        began=detection.since,
        latest=detection.latest,
        noticed=detection.at,
        scale=scale,
        moves=[
            move.model_copy(update={"examples": examples.get(move.key, [])[::-1]})
            for move in moves_in(detection, scale)
        ],
    )


def _alert_undone_by(check: Check, finding: Finding) -> str | None:
    """Finds the open alert in which the same signal moved the other way."""

    def directions(one: Finding) -> set[tuple[object, ...]]:
        return {(one.signal, one.name, one.evaluator_id, move.key, move.after > move.before) for move in one.moves}

    opposites = {(*same, not rose) for *same, rose in directions(finding)}
    undone = (one for one in check.open_alerts() if any(opposites & directions(old) for old in one.findings))
    return next((one.alert.id for one in undone), None)
