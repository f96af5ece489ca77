"""Simulates leaderboards that people's labels correct, and holds the estimates against ppi-python's. It is seeded.

python benchmarks/labels.py
"""

import json
import sys

import numpy as np
from harness import HERE, measure, peer, report, scratch, sized

from onrecord.analysis.corrections import Corrections
from onrecord.analysis.leads import paired_for_a_lead
from onrecord.analysis.measurements import Measurements, Scores
from onrecord.analysis.measures import OneMetric
from onrecord.analysis.ranking import Basis, rank
from onrecord.analysis.sampling import Labels
from onrecord.analysis.statistics import wilson
from onrecord.domain.leaderboards import Ranking
from onrecord.domain.metrics import Metric

CASES, RUNS = 1000, sized(2000, 10)
METRIC, EVERY = Metric(name="good"), np.ones(CASES, bool)


def evidence(scores, said, sizes):
    """Makes one candidate for each row of scores. `said` is NaN where unlabelled, and the cases are in random order."""
    names, shape = "AB"[: len(scores)], (CASES, 1)
    candidates = [
        Measurements(name, name, np.zeros(shape, bool), np.ones(shape), np.ones(shape), {"good": own})
        for name, some in zip(names, scores, strict=True)
        for own in [Scores(METRIC, "", some.reshape(shape).astype(float), EVERY)]
    ]
    values = dict(zip(names, said, strict=True))
    return candidates, Labels("good", np.arange(CASES), EVERY, sizes, dict.fromkeys(names, EVERY), values)


def standing(scores, said, sizes, max_missing=0.05):
    candidates, labels = evidence(scores, said, sizes)
    ranking = Ranking(strategy="good", max_missing=max_missing)
    return rank(Basis([METRIC], {"good": ""}), candidates, ranking, labels=[labels])


def first(count, truth):
    return np.where(np.arange(CASES) < count, truth, np.nan)


def equal_pair(random, share):
    """People find both equally good. The evaluator passes some of A's bad answers and fails some of B's good ones."""
    truth, up = random.random((2, CASES)) < share, min(0.3, 1 - share)
    flipped = random.random((2, CASES)) < [[up / (1 - share)], [(0.3 - up) / share]]
    return np.array([truth[0] | flipped[0], truth[1] & ~flipped[1]]), truth


def is_clear(found):
    return found.recommendation.confidence == "clear"


def favoured(share, labelled, sampled=None, skipping=0.0):
    random, clear, covered = np.random.default_rng([labelled, round(100 * share)]), [], []
    for _ in range(RUNS):
        scores, truth = equal_pair(random, share)
        said = first(labelled, truth)
        said[0, ~truth[0] & (random.random(CASES) < skipping)] = np.nan
        found = standing(scores, said, [sampled or labelled], 1.0 if skipping else 0.05)
        clear.append(is_clear(found))
        covered += [entry.interval[0] <= share <= entry.interval[1] for entry in found.entries]
    what = f"Both {share:.0%} good, {labelled} of {sampled or labelled} sampled cases labelled"
    what += f", {skipping:.0%} of the favourite's bad answers skipped" * bool(skipping)
    figure = f"false `clear` {np.mean(clear):.1%}, coverage {np.mean(covered):.1%}"
    met = np.mean(clear) <= 0.05 and np.mean(covered) >= 0.93
    return report(what, figure, "at most 5%, at least 93%", met)


def differ(candidates, labels):
    """Makes the leaderboard's test alone, which is a few times faster than ranking."""
    return paired_for_a_lead(Corrections([labels], 0.05).applied_to(OneMetric.of(METRIC)), *candidates).p_value() < 0.05


def until_it_pleases():
    """Someone looks after every 25 cases, extends the sample by 50 whenever it is done, and stops at any `clear`."""
    random, pleased = np.random.default_rng(1), 0
    for _ in range(RUNS):
        scores, truth = equal_pair(random, 0.6)
        looks = (evidence(scores, first(done, truth), [*range(50, done + 50, 50)]) for done in range(25, 501, 25))
        pleased += any(differ(*look) for look in looks)
    figure = f"false `clear` {pleased / RUNS:.1%}"
    return report("20 looks at 10 ever larger samples", figure, "at most 5%", pleased <= 0.05 * RUNS)


def power():
    random, found = np.random.default_rng(2), []
    for _ in range(RUNS):
        truth = random.random((2, CASES)) < [[0.6], [0.7]]
        scores = truth ^ (random.random((2, CASES)) < 0.05)
        found.append([is_clear(standing(some, first(150, truth), [150])) for some in (scores, np.zeros_like(scores))])
    with_scores, alone = np.mean(found, axis=0)
    figure = f"found {with_scores:.0%} of the time, and {alone:.0%} by the labels alone"
    return report("A true lead of 10 points, with 150 labelled cases", figure, "more often", with_scores > alone)


def narrower(share):
    random, ours, alone, covered = np.random.default_rng(round(100 * share)), [], [], []
    for _ in range(RUNS):
        truth = random.random((1, CASES)) < share
        low, high = standing(truth ^ (random.random(CASES) < 0.05), first(150, truth), [150]).entries[0].interval
        ours.append(high - low)
        alone.append(np.ptp(wilson(truth[0, :150].mean(), 150)))
        covered.append(low <= share <= high)
    ratio, what = np.mean(ours) / np.mean(alone), f"Interval with 95% agreement, {share:.0%} good, 150 labelled"
    figure = f"{ratio:.2f} as wide as the labels alone, coverage {np.mean(covered):.1%}"
    return report(what, figure, "at most 0.75, at least 93%", ratio <= 0.75 and np.mean(covered) >= 0.93)


def against_ppi_python():
    random, samples, ours = np.random.default_rng(3), [], []
    for number in range(sized(300, 6)):
        size, share = int(random.integers(100, 600)), random.uniform(0.2, 0.8)
        truth = random.beta(2, 2, CASES) if number % 3 == 0 else (random.random(CASES) < share) * 1.0
        scores = np.clip(random.uniform(-0.2, 1) * truth + random.normal(0.2, random.uniform(0.05, 0.5), CASES), 0, 1)
        if number % 3 == 1:  # passed or failed, and never all alike, for which ppi-python gives NaN
            scores = (scores > scores.mean()) * 1.0
        entry = standing(scores[None], first(size, truth[None]), [size]).entries[0]
        samples.append([truth[:size].tolist(), scores.tolist()])
        ours.append([entry.score, *entry.interval])
    with scratch() as folder:
        (folder / "samples.json").write_text(json.dumps(samples))
        ran = measure(peer("ppi-python") / "python", HERE / "peers/with_ppi_python.py", folder / "samples.json")
    ours, theirs = np.array(ours), np.array(json.loads(ran.out))
    apart, widths = np.abs(ours - theirs)[:, 0].max(), np.ptp(ours[:, 1:], axis=1) / np.ptp(theirs[:, 1:], axis=1)
    figure = f"estimates at most {apart:.0e} apart, intervals {np.median(widths):.2f} times as wide at the median"
    return report(f"{len(samples)} samples, against ppi-python", figure, "at most 1e-06 apart", apart <= 1e-6)


if __name__ == "__main__":
    met = [
        *(favoured(0.6, labelled) for labelled in (10, 30, 150, 500)),
        *(favoured(0.95, labelled) for labelled in (30, 150)),
        favoured(0.6, 75, sampled=150),
        favoured(0.6, 150, skipping=0.3),
        until_it_pleases(),
        *map(narrower, (0.5, 0.7, 0.9)),
        power(),
        against_ppi_python(),
    ]
    sys.exit(not all(met))
