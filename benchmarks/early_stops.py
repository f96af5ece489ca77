"""Simulates `stop_early` with the product's own tests: how often it errs, and how many calls it makes.

python benchmarks/early_stops.py [--runs 400] [RESULTS.csv ...]

With results files, it races their systems instead. Such a file has a row for each case: its name, and then 1 or 0
for each system.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from harness import note, report, sized

from onrecord.analysis.measurements import Measurements, Scores
from onrecord.analysis.measures import OneMetric
from onrecord.analysis.ranking import Basis, rank
from onrecord.analysis.stopping import Race, looks, to_stop
from onrecord.domain.leaderboards import Ranking
from onrecord.domain.metrics import Metric

METRIC, CASES = Metric(name="score"), 1000
EIGHT = [*np.linspace(0.60, 0.78, 7), 0.85]


def raced(results, rng):
    """Gives the leaderboard of candidates 0, 1 and so on, and the share of the calls that it took."""
    cases, field = results.shape[1], []
    order, unknown = rng.permutation(cases), np.full((cases, 1), np.nan)
    for number, row in enumerate(results):
        scores = {"score": Scores(METRIC, "1", row[:, None].astype(float), np.ones(cases, bool))}
        field.append(Measurements(str(number), "", np.zeros((cases, 1), bool), unknown, unknown, scores, order=order))
    for look in looks(cases):
        if running := [one for one in field if not one.stopped_after]:
            for name in to_stop(Race(OneMetric.of(METRIC), field, look), running):
                field[int(name)].stopped_after = look
    standing = rank(Basis([METRIC], {"score": "1"}), field, Ranking(strategy="score"))
    return standing, sum(one.stopped_after or cases for one in field) / results.size


def simulated(rates, runs):
    """Each answer is right or wrong independently, which is the hardest case for a paired test."""
    rng = np.random.default_rng(len(rates))
    return [raced(rng.random((len(rates), CASES)) < np.array(rates)[:, None], rng) for _ in range(runs)]


def among_equals(what, rates, runs):
    boards = [standing for standing, _ in simulated(rates, runs)]
    clear = np.mean([one.recommendation.confidence == "clear" for one in boards])
    dropped = np.mean([any(entry.has_lost for entry in one.entries if entry.candidate == "0") for one in boards])
    figure = f"false winner {clear:.1%}, a given one dropped {dropped:.1%}"
    return report(what, figure, "at most 5% each", max(clear, dropped) <= 0.05)


def with_a_leader(runs):
    boards, shares = zip(*simulated(EIGHT, runs), strict=True)
    found = np.mean([one.recommendation.candidate == "7" for one in boards])
    clear = np.mean(
        [one.recommendation.candidate == "7" and one.recommendation.confidence == "clear" for one in boards]
    )
    entries = [entry for one in boards for entry in one.entries]
    covered = np.mean([one.interval[0] <= EIGHT[int(one.candidate)] <= one.interval[1] for one in entries])
    figure = f"{np.mean(shares):.1%} of the calls; the best first in {found:.1%} and clear in {clear:.1%}"
    figure += f"; coverage {covered:.1%}"
    met = np.mean(shares) <= 1 / 3 and found >= 0.95
    return report(
        "8 candidates from 0.60 to 0.85, with a 7-point lead", figure, "a third of the calls, first in 95%", met
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=sized(400, 2))
    parser.add_argument("files", nargs="*", type=Path)
    given = parser.parse_args()
    for file in given.files:
        results, rng = np.loadtxt(file, str, delimiter=",", skiprows=1)[:, 1:].T == "1", np.random.default_rng(0)
        share = np.mean([raced(results, rng)[1] for _ in range(sized(40, 1))])
        note(f"The published results of {len(results)} systems in `{file.name}`", f"{share:.0%} of the calls")
    if given.files:
        return True
    met = [among_equals(f"{count} equal candidates", [0.7] * count, given.runs) for count in (2, 5, 20)]
    met.append(among_equals("2 equal candidates among 6 poor ones", [0.8] * 2 + [0.6] * 6, given.runs))
    return all([*met, with_a_leader(given.runs)])


if __name__ == "__main__":
    sys.exit(not main())
