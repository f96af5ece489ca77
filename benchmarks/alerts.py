"""Simulates monitors with the product's own tests: how often they alert by chance, and how soon they catch a change.

python benchmarks/alerts.py [--runs 100] [--seed 0]

A monitor watches four decisions, two actions, failures at 1%, two metrics on a 20% sample, and silence.
"""

import argparse
import sys
from itertools import islice

import numpy as np
from harness import note, report

from onrecord.analysis.changes import History, accepted, counted, last_level, rejected, watched
from onrecord.analysis.silence import DAY, HOUR, Pace, allowed_gap, paced
from onrecord.analysis.statistics import wilson

FAMILIES, A_DAY, YEAR = 5, 200, 365
DECISIONS = [{"deny": 1.0}, {"approve": 1.0}, {"refer": 1.0}, {"ask": 1.0}]
ACTIONS = [{}, {"pay": 1.0}, {"email": 1.0}, {"pay": 1.0, "email": 1.0}]
YES_OR_NO = [{}, {"yes": 1.0}]


def observed(choices, picks, start=0):
    return enumerate(map(choices.__getitem__, picks.tolist()), start)


def decided(rng, denials):
    """One decision for each chance of a denial. The others keep their proportions."""
    return np.where(rng.random(len(denials)) < denials, 0, rng.choice([1, 2, 3], len(denials), p=[0.75, 0.19, 0.06]))


def steady(rng, count, denials=0.2):
    return decided(rng, np.full(count, denials))


def monitored(observations, reference):
    history = last_level(counted(History(), islice(observations, reference)), FAMILIES)
    return watched(history, observations, FAMILIES)


def first_alarm(observations, reference):
    return monitored(observations, reference)[1]


def falls_silent(times):
    """Whether a gap ever outlasts what is allowed, which is worked out afresh each day."""
    pace = Pace()
    for day in np.split(times, np.flatnonzero(np.diff(times // DAY)) + 1):
        allowed = allowed_gap(pace)
        if allowed and np.diff(day, prepend=pace.last).max() > allowed:
            return True
        pace = paced(pace, day.tolist())
    return False


def alerts_in_a_year(rng, reference=1000):
    count = reference + YEAR * A_DAY
    decisions, sample = steady(rng, count), count // 5
    paid, emailed = (decisions == 1) & (rng.random(count) < 0.9), rng.random(count) < 0.3
    scores = np.where(rng.random(sample) < 0.03, 0, rng.beta(8, 1, sample))
    families = [
        (observed(DECISIONS, decisions), reference),
        (observed(ACTIONS, paid + 2 * emailed), reference),
        (observed(YES_OR_NO, rng.random(count) < 0.01), reference),
        (observed(YES_OR_NO, rng.random(sample) < 0.85), reference // 5),
        (enumerate({"score": score} for score in scores.tolist()), reference // 5),
    ]
    return any(first_alarm(*family) for family in families) or falls_silent(
        rng.exponential(DAY / A_DAY, count).cumsum()
    )


def share(outcomes):
    return f"{sum(outcomes)} of {len(outcomes)} ({np.mean(outcomes):.1%})"


def unchanged(rng, runs):
    alerted = [alerts_in_a_year(rng) for _ in range(runs)]
    figure = "{}, with a 95% interval of {:.1%} to {:.1%}".format(share(alerted), *wilson(np.mean(alerted), runs))
    return report("Monitors that alert in an unchanged year", figure, "at most 5%", np.mean(alerted) <= 0.05)


def rises(rng, runs, reference, quiet=0):
    """Gives each run's start of the rise, history and detection. A false alarm before the rise counts as a miss."""
    for _ in range(runs):
        start = reference + quiet + (int(rng.integers(A_DAY)) if quiet else 0)
        observations = observed(DECISIONS, np.r_[steady(rng, start), steady(rng, 1000, 0.3)])
        history, found = monitored(observations, reference)
        yield start, history, found if found and found.at >= start else None


def denials_rise(rng, runs):
    met, caught = [], []
    for reference, quiet, count in [(200, 0, 2), (500, 0, 2), (1000, 0, 10), (2000, 0, 3), (1000, 120 * A_DAY, 1)]:
        results = list(rises(rng, count * runs, reference, quiet))
        outcomes, delays = [bool(found) for *_, found in results], [d.at + 1 - start for start, _, d in results if d]
        what = f"Denials from 20% to 30% caught within 1,000, {quiet // A_DAY} days after a reference of {reference:,}"
        figure = f"{share(outcomes)}, after a median of {np.median(delays):.0f}"
        if reference < 1000:
            note(what, figure)
        else:
            met.append(report(what, figure, "90%", np.mean(outcomes) >= 0.9))
            caught.append([result for result in results if result[2]])
    estimates(caught[0], "at once")
    estimates(caught[-1], "after 120 days")
    reviews(rng, caught[0][: runs // 2] + caught[-1][: runs // 2])
    return all(met)


def estimates(caught, when):
    covered = [found.earliest <= start <= found.latest for start, _, found in caught]
    width = np.median([found.latest - found.earliest for *_, found in caught])
    after = [shift.after.mean for *_, found in caught for shift in found.shifts if shift.key == "deny"]
    note(f"The start of a rise {when} lies within its bounds", f"{share(covered)}, a median of {width:.0f} apart")
    note(
        "  and its alert gives the new 30% as",
        f"{np.mean(after):.1%} on average, over {np.quantile(after, 0.9):.1%} in a tenth",
    )


def reviews(rng, caught):
    again = {"accepting at once": [], "accepting a week later": [], "rejecting a rise that ended": []}
    for _, history, found in caught:
        week = counted(history, observed(DECISIONS, steady(rng, 7 * A_DAY, 0.3), history.count))
        kept = [(accepted(found.history, found), 0.3), (accepted(week, found), 0.3), (rejected(found), 0.2)]
        for outcomes, (reference, denials) in zip(again.values(), kept, strict=True):
            later = observed(DECISIONS, steady(rng, 14 * A_DAY, denials), week.count)
            outcomes.append(bool(watched(reference, later, FAMILIES)[1]))
    for what, outcomes in again.items():
        note(f"Another alert within two weeks of {what}", share(outcomes))


def other_changes(rng, runs, start=2000, count=2000):
    def scores():
        return enumerate({"score": x} for x in np.r_[rng.beta(8, 1, start), rng.beta(5, 1, count)].tolist())

    def failures(before, after):
        return observed(YES_OR_NO, rng.random(start + count) < np.repeat([before, after], [start, count]))

    def new_decision():
        new = (np.arange(start + count) >= start) & (rng.random(start + count) < 0.1)
        return observed([*DECISIONS, {"new": 1.0}], np.where(new, 4, steady(rng, start + count)))

    changes = {
        "Failures from 0 to 50%": lambda: failures(0, 0.5),
        "Failures from 1% to 5%": lambda: failures(0.01, 0.05),
        "A new decision at 10%": new_decision,
        "A mean score from 0.89 to 0.83": scores,
    }
    for what, make in changes.items():
        delays = [found.at + 1 - start if (found := first_alarm(make(), start)) else np.inf for _ in range(runs)]
        median, most = np.quantile(delays, [0.5, 0.9], method="higher")
        note(what, f"caught after a median of {median:.0f} observations, and 90% within {most:.0f}")


def uneven_traffic(rng, runs):
    """The decisions alone, with no lasting change, where executions are not independent. The reference is a week."""

    def weekends(days, a_day):
        return decided(rng, np.where((np.arange(days) + rng.integers(7)) % 7 < 5, 0.2, 0.25).repeat(a_day))

    def wobble(days, a_day):
        return decided(rng, rng.normal(0.2, 0.02, days).repeat(a_day))

    def batches(days, a_day):
        return steady(rng, days * a_day).repeat(np.where(rng.random(days * a_day) < 0.02, 10, 1))[: days * a_day]

    for what, make, days, a_day, count in [
        ("5 points more denials at weekends", weekends, 90, A_DAY, runs),
        ("a daily wobble of 2 points", wobble, 90, A_DAY, runs),
        ("batches of 10 alike", batches, 90, A_DAY, runs),
        ("steady traffic", lambda days, a_day: steady(rng, days * a_day), 7, 20_000, runs // 8),
        ("a daily wobble of 2 points", wobble, 7, 20_000, runs // 8),
    ]:
        alerted = [bool(first_alarm(observed(DECISIONS, make(7 + days, a_day)), 7 * a_day)) for _ in range(count)]
        note(f"Alerts in {days} days at {a_day:,} a day with {what}", share(alerted))


def silences(rng):
    times = rng.exponential(DAY / A_DAY, 30 * A_DAY).cumsum()
    office = times[(times // DAY % 7 < 5) & (times % DAY > 9 * HOUR) & (times % DAY < 17 * HOUR)]
    hours = [allowed_gap(paced(Pace(), starts.tolist())) / HOUR for starts in (times, office)]
    note("Silence is noticed after", "{:.1f} hours round the clock, and {:.0f} with office hours".format(*hours))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    rngs = np.random.default_rng(given.seed).spawn(5)
    met = [unchanged(rngs[0], 10 * given.runs), denials_rise(rngs[1], given.runs)]
    other_changes(rngs[2], given.runs // 2)
    uneven_traffic(rngs[3], given.runs * 2 // 5)
    silences(rngs[4])
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
