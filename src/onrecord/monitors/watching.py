"""Watches what a workflow's new executions did: their decisions, actions, failures, models, limits and pace."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from onrecord.analysis.changes import LEAST_SHIFT, History, level
from onrecord.analysis.limits import Breaches
from onrecord.analysis.silence import HOUR, WEEK, paced, resumed
from onrecord.domain.ids import timestamp
from onrecord.domain.metrics import COST
from onrecord.domain.monitors import Limit, Named
from onrecord.domain.replays import DECISION
from onrecord.domain.values import digest, encode
from onrecord.monitors.alerting import Check, Noticed, finding_at
from onrecord.monitors.naming import Naming
from onrecord.monitors.readings import Ended, Reading, began_at, ended_in, own_scores_in, ranges, readings_of
from onrecord.monitors.signals import move_of, observe, observe_scores, time_at
from onrecord.monitors.watch import Family, Quiet
from onrecord.monitors.wording import limit_in_words

_LATE_S = WEEK  # how far behind the newest an execution may be, as from an outbox
_UNORDERED_S = HOUR  # the same for one that ran before the monitor started
_FIRST_EXECUTIONS = 20  # until so many are known, a model that is asked for the first time is no change
_UNPRICED_IN_A_ROW = 20


def watch_until(check: Check, end: int) -> None:
    """Reads the ledger up to a position, and commits each page with the alerts that it raised."""
    store, watch = check.store, check.watch
    namings: list[Naming] = []
    for first, last in ranges(watch.position, end):
        ended, watch.position = _recent(check, list(ended_in(store, watch.workflow, first, last))), last
        if ended:
            namings = namings or [_naming(check, family) for family in watch.names]
            _watch_page(check, ended, namings)
        scores = [one for one in own_scores_in(store, watch.workflow, first, last) if one[1].evaluator_type != DECISION]
        observe_scores(check, "own", scores, watch.started)
        if ended or scores:
            check.commit()


def _naming(check: Check, family: Named) -> Naming:
    """Reads a family's names. If a common one is lost, its counts cannot be continued, so the reference starts anew."""
    naming, counts = Naming(check.store, family, check.watch.names[family]), check.watch.families.get(family)
    if counts and any(level(counts.history, key).mean >= LEAST_SHIFT for key in naming.lost):
        counts.history = History()
    return naming


def _recent(check: Check, ended: Sequence[Ended]) -> list[Ended]:
    """Leaves out history that is sent late, which would look like a change back to how things were."""
    watch = check.watch
    newest = max([watch.newest, *(began_at(one) for position, one in ended if position < watch.started)])
    oldest = max(newest - _LATE_S, min(watch.started_at, newest - _UNORDERED_S))
    recent = [(position, one) for position, one in ended if position < watch.started or began_at(one) >= oldest]
    watch.newest = max([newest, *(began_at(one) for _, one in recent)])
    watch.backdated += len(ended) - len(recent)
    return recent


def _watch_page(check: Check, ended: Sequence[Ended], namings: Sequence[Naming]) -> None:
    watch = check.watch
    readings = readings_of(check.store, [execution.id for _, execution in ended])
    succeeded = [(at, one.id) for at, one in ended if one.status == "SUCCEEDED" and one.id in readings]
    for naming in namings:
        keys = naming.keys_of({key: readings[key] for _, key in succeeded})
        observations = [(position, dict.fromkeys(keys[key], 1.0)) for position, key in succeeded]
        observe(check, naming.family, Family(signal=naming.family), observations, watch.started)
    failures = [(position, {"": float(one.status == "FAILED")}) for position, one in ended]
    observe(check, "failure", Family(signal="failure"), failures, watch.started)
    _watch_models(check, ended, readings)
    _watch_limits(check, [one for one in ended if one[0] >= watch.started])
    _keep_pace(check, ended)


def _watch_models(check: Check, ended: Sequence[Ended], readings: Mapping[str, Reading]) -> None:
    """Notices a served model that has not answered to the same requested name before."""
    watch = check.watch
    for position, execution in ended:
        is_reference = position < watch.started
        is_early = watch.reference_size + watch.watched < _FIRST_EXECUTIONS
        watch.reference_size, watch.watched = watch.reference_size + is_reference, watch.watched + (not is_reference)
        for asked, model in readings[execution.id].routes if execution.id in readings else ():
            route = digest(encode(asked))
            if model not in watch.served.get(route, ()) and watch.has_too_many_models:
                continue
            known = watch.served.setdefault(route, {})
            is_expected = is_reference or model in known or (is_early and not known)
            if not is_expected and not check.has_open("served_model", model):
                check.noticed.append(Noticed(finding_at("served_model", position, execution.started_at, name=model)))
            known[model] = position


def _watch_limits(check: Check, ended: Sequence[Ended]) -> None:
    watch = check.watch
    for metric, limit in check.settings.limits.items():
        breaches = watch.breaches.get(key := limit_in_words(metric, limit), Breaches())
        for position, execution in ended:
            if (value := getattr(execution, metric)) is not None:
                was_told, breaches = breaches.are_too_many, breaches.after(position, limit.is_broken_by(value))
                if breaches.have_ended or (breaches.are_too_many and not was_told):
                    _notice_breaches(check, metric, limit, breaches, position)
                if breaches.have_ended:
                    breaches = Breaches(tolerated=breaches.tolerated)
        watch.breaches[key] = breaches
    for _, execution in ended:
        if execution.served_models:
            watch.unpriced = watch.unpriced + 1 if execution.cost_usd is None else 0
    is_blind = COST in check.settings.limits and watch.unpriced >= _UNPRICED_IN_A_ROW
    check.report("pricing", "The cost of recent executions is unknown. Give their model a price." if is_blind else None)


def _notice_breaches(check: Check, metric: str, limit: Limit, breaches: Breaches, position: int) -> None:
    """Notices that there are too many, or adds to their alert that they have ended."""
    began = (breaches.fall if breaches.have_ended else breaches.rise).since
    fields = {"name": metric, "limit": limit, "moves": [move_of(breaches)], "latest": position, "noticed": position}
    finding = finding_at("limit", began, time_at(check, began), is_return=breaches.have_ended, **fields)
    start = finding.model_copy(update={"began": breaches.rise.since}).identity
    check.noticed.append(Noticed(finding, breaches.model_dump(), ends=start if breaches.have_ended else None))


def _keep_pace(check: Check, ended: Sequence[Ended]) -> None:
    watch, times = check.watch, [began_at(execution) for _, execution in ended]
    if quiet := watch.quiet:
        watch.quiet, watch.pace = None, resumed(watch.pace, times[0])
        if quiet.accepted:
            watch.tolerate(times[0] - quiet.since)
        position, first = ended[0]
        check.noticed.append(
            Noticed(finding_at("silence", position, first.created_at, is_return=True), ends=quiet.finding)
        )
    watch.pace = paced(watch.pace, times)
    watch.last_arrival = max(watch.last_arrival, datetime.fromisoformat(ended[-1][1].created_at).timestamp())


def watch_silence(check: Check) -> None:
    """Notices, once for each gap, that no execution has arrived for longer than is usual."""
    watch = check.watch
    last = max(watch.newest, watch.last_arrival)
    if not watch.quiet and check.now.timestamp() - max(last, watch.started_at) > watch.gap_allowed:
        since = last or watch.started_at
        finding = finding_at("silence", watch.position, timestamp(datetime.fromtimestamp(since, UTC)))
        watch.quiet = Quiet(since=since, finding=finding.identity)
        check.noticed.append(Noticed(finding))
