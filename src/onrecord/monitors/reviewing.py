"""Acts on an alert's review. Accepting keeps the new level as the reference, and rejecting goes back to the old."""

from onrecord.analysis.changes import split
from onrecord.analysis.limits import Breaches
from onrecord.domain.monitors import Finding
from onrecord.monitors.alerts import WholeAlert
from onrecord.monitors.watch import Departure, Watch
from onrecord.monitors.wording import limit_in_words

_TWINS = ("decision", "action")  # an action usually follows from a decision, so one change moves both


def accept(watch: Watch, whole: WholeAlert) -> None:
    raised = watch.open.pop(whole.alert.id)
    for twin, finding in _twins(watch, whole):
        if twin not in raised.departures:
            watch.families[twin].history = split(watch.families[twin].history, finding.latest + 1)[1]
    for finding in whole.findings:
        if finding.signal == "served_model":
            for known in (known for known in watch.served.values() if finding.name in known):
                for replaced in [model for model, last_seen in known.items() if last_seen < finding.began]:
                    del known[replaced]
        if finding.signal in ("served_model", "drift"):
            watch.study_floor = max(watch.study_floor, finding.began)
        if finding.limit and (breaches := watch.breaches.get(key := limit_in_words(finding.name, finding.limit))):
            share = breaches.present_share if breaches.are_too_many else 0
            watch.breaches[key] = Breaches(tolerated=max(share, breaches.tolerated))
        if finding.signal == "silence" and watch.quiet:
            watch.quiet.accepted = True


def reject(watch: Watch, whole: WholeAlert) -> None:
    raised = watch.open.pop(whole.alert.id)
    for twin, finding in _twins(watch, whole):
        earlier = split(watch.families[twin].history, finding.earliest)[0]
        raised.departures.setdefault(twin, Departure(reference=earlier))
    for key, departure in raised.departures.items():
        if key in watch.families:
            family = watch.families[key]
            family.history, family.rejected_until = departure.reference, family.last_position
        for later_id, later in watch.open.items():
            if later_id > whole.alert.id and key in later.departures:
                later.departures[key].reference = departure.reference
    for finding in whole.findings:
        if finding.signal == "served_model":
            for known in watch.served.values():
                known.pop(finding.name, None)
        if finding.limit and (breaches := watch.breaches.get(key := limit_in_words(finding.name, finding.limit))):
            watch.breaches[key] = Breaches(tolerated=breaches.tolerated)


def _twins(watch: Watch, whole: WholeAlert) -> list[tuple[str, Finding]]:
    """Gives the decisions and the actions, each with the alert's first finding in either."""
    found = [one for one in whole.findings if one.signal in _TWINS]
    return [(twin, found[0]) for twin in _TWINS if found and twin in watch.families]
