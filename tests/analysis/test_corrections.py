"""Seeded simulations of leaderboards that people's labels correct. benchmarks/labels.py runs them at full size."""

from dataclasses import replace

import numpy as np
import pytest

from onrecord.analysis import measures, ppi
from onrecord.analysis.measurements import Measurements, Scores
from onrecord.analysis.ranking import Basis, rank
from onrecord.analysis.sampling import Labels
from onrecord.analysis.statistics import wilson
from onrecord.analysis.strategies import Strategy
from onrecord.domain.leaderboards import Gate, Package, Ranking
from onrecord.domain.metrics import Metric

GOOD = Metric(name="good")
EXACT = Metric(name="exact")
INVENTED = Metric(name="hallucination", direction="lower", measures="hallucination")


def measured(name, error=0.0, **values):
    """Each keyword is a metric's scores, by case or by case and repeat."""
    arrays = {key: np.reshape(some, (len(some), -1)).astype(float) for key, some in values.items()}
    shape = next(iter(arrays.values())).shape
    metrics = {one.name: one for one in (GOOD, EXACT, INVENTED)}
    scores = {key: Scores(metrics[key], "", some, np.ones(shape[0], bool), error) for key, some in arrays.items()}
    return Measurements(name, name, np.zeros(shape, bool), np.ones(shape), np.ones(shape), scores)


def labels(size, metric="good", **said):
    """People's labels on the first cases, by candidate. The simulated cases are in random order already."""
    cases = len(next(iter(said.values())))
    values = {name: np.where(np.arange(cases) < size, some, np.nan) for name, some in said.items()}
    every = np.ones(cases, bool)
    return Labels(metric, np.arange(cases), every, [size], dict.fromkeys(said, every), values)


def ranked(candidates, *given, gate=None, **ranking):
    metrics = [one.metric for one in candidates[0].scores.values()]
    basis = Basis(metrics, {one.name: "" for one in metrics})
    return rank(basis, candidates, Ranking(**ranking), gate, labels=given)


def test_the_estimate_is_that_of_ppi_python():
    """The figure is `ppi_mean_pointestimate` of ppi-python 0.2.3. benchmarks/labels.py compares many more."""
    number = np.arange(200)
    said = (number * 7 % 10 < 6) * 1.0
    scores = 0.3 + 0.5 * said + 0.2 * (number * 13 % 17) / 17 - 0.3 * (number % 9 == 0)
    found = ppi.estimate(scores, np.where(number < 43, said, np.nan), np.ones(200), np.zeros(200), np.ones(200))
    assert found.mean == pytest.approx(0.605760366656, abs=1e-9)


@pytest.mark.parametrize(("size", "skipped"), [(8, 0), (100, 0), (100, 0.1)])
def test_a_biased_evaluator_gives_no_false_winner_and_intervals_cover(size, skipped):
    random, clear, covered = np.random.default_rng(size), [], []
    for _ in range(150):
        a, b = random.random((2, 300)) < 0.6
        candidates = [measured("A", good=a | (random.random(300) < 0.75)), measured("B", good=b)]
        said = np.where(~a & (random.random(300) < skipped), np.nan, a)  # only bad answers are skipped
        standing = ranked(candidates, labels(size, A=said, B=b), strategy="good", max_missing=0.2)
        clear.append(standing.recommendation.confidence == "clear")
        covered += [entry.interval[0] <= 0.6 <= entry.interval[1] for entry in standing.entries]
    assert np.mean(clear) <= 0.05 and np.mean(covered) >= 0.93


def test_a_good_evaluator_narrows_the_interval():
    random, ratios = np.random.default_rng(0), []
    for _ in range(20):
        said = random.random(1000) < 0.7
        [entry] = ranked([measured("A", good=said ^ (random.random(1000) < 0.05))], labels(150, A=said)).entries
        ratios.append(np.ptp(entry.interval) / np.ptp(wilson(said[:150].mean(), 150)))
    assert np.mean(ratios) < 0.7


@pytest.mark.parametrize("size", [1, 2, 5, 10, 100])
def test_labels_that_all_agree_prove_no_more_than_as_many_exact_results(size):
    ones, zeros = np.ones(1000), np.zeros(1000)
    standing = ranked([measured("A", good=ones), measured("B", good=zeros)], labels(size, A=ones, B=zeros))
    best, worst = standing.entries
    assert best.score == 1 and best.interval[0] <= wilson(1, size)[0]
    assert worst.score == 0 and worst.interval[1] >= wilson(0, size)[1]
    assert (standing.recommendation.confidence == "clear") == (size > 5)


def test_labels_take_the_place_of_their_own_scorers_error_alone():
    random = np.random.default_rng(1)
    a, b = random.random(2000) < 0.7, random.random(2000) < 0.55
    candidates = [measured("A", 0.2, good=a, exact=a), measured("B", 0.2, good=b, exact=b)]
    assert ranked(candidates, strategy="good").recommendation.confidence == "too_close"
    assert ranked(candidates, labels(200, A=a, B=b), strategy="good").recommendation.confidence == "clear"
    overall = ranked(candidates, labels(200, A=a, B=b)).recommendation
    assert overall.confidence == "too_close" and overall.rivals[0].scorer_error == pytest.approx(0.196, abs=0.001)
    assert (
        ranked(candidates, labels(200, A=a, B=b), labels(150, "exact", A=a, B=b)).recommendation.confidence == "clear"
    )


@pytest.mark.parametrize("strategy", ["overall", "hallucination_aware", "hallucination"])
def test_with_every_case_labelled_the_score_is_that_of_the_labels(strategy):
    good, exact, invented, wrong = np.random.default_rng(2).random((4, 60)) < 0.5
    own = measured("A", good=wrong, exact=exact, hallucination=wrong)
    theirs = measured("A", good=good, exact=exact, hallucination=invented)
    for one in (own, theirs):
        one.failed[:5] = True
        one.scores["exact"] = replace(one.scores["exact"], applies=np.arange(60) % 3 > 0)
    given = labels(60, A=good), labels(60, "hallucination", A=invented)
    expected = ranked([theirs], strategy=strategy).entries[0].score
    assert ranked([own], *given, strategy=strategy).entries[0].score == pytest.approx(expected)


def test_a_strategy_that_does_not_rise_with_its_scores_is_corrected_too(monkeypatch):
    class Middling(Strategy):
        def value(self, scores):
            return 1 - 2 * abs(scores["good"] - 0.5)

    monkeypatch.setattr(measures, "load_strategy", lambda name: (Middling(), Package(name="p", version="1")))
    standing = ranked([measured("A", good=np.ones(100))], labels(30, A=np.full(100, 0.4)), strategy="middling")
    assert (standing.entries[0].score, standing.strategy_package.name) == (pytest.approx(0.8), "p")


def test_conditions_gates_and_the_quality_that_cost_gives_up_go_by_the_labels():
    ones, said = np.ones(200), np.arange(200) % 2
    candidates, given = [measured("A", good=ones), measured("B", good=ones)], labels(100, A=said, B=ones)
    candidates[0].cost[:] = 0.5
    assert ranked(candidates, strategy="cost").recommendation.candidate == "A"
    assert ranked(candidates, given, strategy="cost").recommendation.candidate == "B"
    assert [one.eligible for one in ranked(candidates, given, require={"good": "> 0.8"}).entries] == [True, False]
    assert ranked(candidates, given, gate=Gate(candidate="A", against="B")).gate.result == "regressed"


def test_a_failed_repeat_counts_though_people_see_only_an_answered_one():
    candidate = measured("A", good=np.ones((40, 2)))
    candidate.failed[:20, 0] = True
    assert ranked([candidate], labels(10, A=np.ones(40))).entries[0].score == 0.75


def test_the_number_of_labels_that_would_settle_it_is_given():
    random = np.random.default_rng(3)
    a, b, noise = random.random(5000) < 0.7, random.random(5000) < 0.6, random.random(5000) < 0.5
    standing = ranked([measured("A", good=noise), measured("B", good=noise)], labels(60, A=a, B=b))
    [rival] = standing.recommendation.rivals
    assert 60 < rival.cases_needed <= 5000
    assert f"Labels on about {rival.cases_needed:,} cases would settle it." in standing.reason
