"""Acts on an alert's review. Accepting keeps the new level as the reference, and rejecting goes back to the old."""

from datetime import datetime

from onrecord.analysis.changes import split
from onrecord.analysis.limits import Breaches
from onrecord.domain.monitors import Finding, going_on
from onrecord.monitors.alerts import WholeAlert
from onrecord.monitors.watch import Family, Watch
from onrecord.monitors.wording import limit_in_words

_TWINS = ("decision", "action")  # an action usually follows from a decision, so one change moves both


def accept(watch: Watch, whole: WholeAlert) -> None:
    del watch.open[whole.alert.id]
    for family, finding in _twins(watch, whole):
        family.history = split(family.history, finding.latest + 1)[1]
    for finding in going_on(whole.findings):
        if finding.signal == "served_model":
            for known in (known for known in watch.served.values() if finding.name in known):
                for replaced in [model for model, last_seen in known.items() if last_seen < finding.began]:
                    del known[replaced]
        if finding.signal in ("served_model", "drift") or (whole.cause and whole.cause.kind == "model"):
            watch.study_floor = max(watch.study_floor, finding.began)
        if finding.limit and (breaches := watch.breaches.get(key := limit_in_words(finding.name, finding.limit))):
            share = breaches.present_share if breaches.are_too_many else 0
            watch.breaches[key] = Breaches(tolerated=max(share, breaches.tolerated))
        if finding.signal == "silence" and watch.quiet:
            watch.quiet.accepted = True
    if whole.kind == "silence" and not going_on(whole.findings):
        began, ended = (datetime.fromisoformat(one.since) for one in whole.findings)
        watch.tolerate((ended - began).total_seconds())


def reject(watch: Watch, whole: WholeAlert) -> None:
    for family, finding in _twins(watch, whole):
        family.history, family.rejected_until = split(family.history, finding.earliest)[0], family.last_position
    for key, departure in watch.open.pop(whole.alert.id).departures.items():
        if key in watch.families:
            family = watch.families[key]
            family.history, family.rejected_until = departure.reference, family.last_position
            family.steady_from = departure.steady_from
        for later_id, later in watch.open.items():
            if later_id > whole.alert.id and key in later.departures:
                later.departures[key].reference = departure.reference
    for finding in going_on(whole.findings):
        if finding.signal == "served_model":
            for known in watch.served.values():
                known.pop(finding.name, None)
        if finding.limit and (breaches := watch.breaches.get(key := limit_in_words(finding.name, finding.limit))):
            watch.breaches[key] = Breaches(tolerated=breaches.tolerated)


def _twins(watch: Watch, whole: WholeAlert) -> list[tuple[Family, Finding]]:
    """Gives the decisions if only the actions were found to have moved, or the reverse, with that finding."""
    found = [one for one in going_on(whole.findings) if one.signal in _TWINS]
    unnoticed = (twin for twin in _TWINS if twin not in {one.signal for one in whole.findings})
    return [(watch.families[twin], found[0]) for twin in unnoticed if found and twin in watch.families]
