"""A lead that rests on an approximate scorer must exceed that scorer's own error."""

from dataclasses import replace

import numpy as np
import pytest

from onrecord.analysis.comparison import metric_changes, shared_measures
from onrecord.analysis.ranking import Basis, rank
from onrecord.analysis.slices import slice_changes
from onrecord.domain.leaderboards import Ranking
from onrecord.domain.metrics import Metric
from onrecord.evaluators.scorer_errors import error_of
from tests.analysis.test_ranking import METRICS, candidate, ranked
from tests.evaluators.kit import build

ERROR = 0.05


def approximate(name, **scores):
    """Makes a candidate whose every metric but `score` comes from an approximate scorer."""
    made = candidate(name, **scores)
    made.scores = {key: replace(own, error=0 if key == "score" else ERROR) for key, own in made.scores.items()}
    return made


def pair(lead, cases=2000, **same):
    rng = np.random.default_rng(0)
    low, high = (rng.uniform(0.2, 0.6, cases) for _ in range(2))
    high += lead + low.mean() - high.mean()
    return approximate("a", groundedness=low, **same), approximate("b", groundedness=high, **same)


@pytest.mark.parametrize("cases", [200, 20_000])
def test_no_number_of_cases_makes_a_lead_within_the_error_clear(cases):
    chosen = ranked(*pair(0.08, cases), strategy="groundedness").recommendation
    [rival] = chosen.rivals
    assert (chosen.candidate, chosen.confidence, rival.cases_needed) == ("b", "too_close", None)
    assert (rival.p_value < 0.001, rival.scorer_error, rival.labels_needed) == (
        True,
        pytest.approx(0.098, abs=1e-3),
        410,
    )
    assert "More cases will not help" in chosen.reason
    assert "A judge would, or people's labels on a random sample of about 410 cases." in chosen.reason


def test_nobody_is_asked_for_more_labels_than_a_sample_can_hold():
    assert ranked(*pair(0.005), strategy="groundedness").reason.endswith("a larger gap that the scorer misses.")


def test_a_lead_beyond_the_error_is_clear():
    chosen = ranked(*pair(0.12), strategy="groundedness").recommendation
    assert chosen.confidence == "clear"
    assert "more than chance and the scorer's own error" in chosen.reason


def test_a_lead_just_beyond_the_error_names_enough_cases_to_settle_it():
    few = ranked(*pair(0.105, 30), strategy="groundedness").recommendation
    assert (few.confidence, few.rivals[0].p_value < 0.05) == ("too_close", True)
    assert ranked(*pair(0.105, few.rivals[0].cases_needed)).recommendation.confidence == "clear"


def test_a_scorer_biased_by_its_stated_error_rarely_tells_equal_candidates_apart():
    rng = np.random.default_rng(1)
    found = [ranked(*pair(rng.normal(0, ERROR), 2500)).recommendation.confidence for _ in range(300)]
    assert 0 < found.count("clear") / 300 <= 0.05 + 2 * (0.05 * 0.95 / 300) ** 0.5


@pytest.mark.parametrize(("weight", "share"), [(1, 1 / 2), (3, 1 / 4)])
def test_overall_carries_the_error_by_weight(weight, share):
    chosen = ranked(*pair(0.08, score=[1] * 2000), weights={"score": weight}).recommendation
    assert chosen.confidence == "too_close"
    assert chosen.rivals[0].scorer_error == pytest.approx(1.96 * ERROR * share, rel=1e-3)


def test_hallucination_aware_carries_the_error_of_the_flag():
    flags = {"a": [1] * 160 + [0] * 1840, "b": [0] * 2000}
    both = [approximate(name, groundedness=[0.9] * 2000, hallucination=flags[name]) for name in flags]
    chosen = ranked(*both, strategy="hallucination_aware").recommendation
    assert (chosen.confidence, chosen.rivals[0].p_value < 0.001) == ("too_close", True)


def test_a_lead_from_an_exact_check_alone_has_no_such_error():
    right = {"a": [0] * 20 + [1] * 1980, "b": [1] * 2000}
    both = [approximate(name, score=right[name], groundedness=[0.8] * 2000) for name in right]
    assert {ranked(*both, strategy=name).recommendation.confidence for name in ("score", "overall")} == {"clear"}


@pytest.mark.parametrize(
    ("lead", "max_drop", "result"),
    [(0, 0.05, "inconclusive"), (-0.08, 0.05, "inconclusive"), (0, 0.11, "passed"), (-0.15, 0.05, "regressed")],
)
def test_a_gate_allows_for_the_error(lead, max_drop, result):
    gate = ranked(*pair(lead), gate={"candidate": "b", "against": "a", "max_drop": max_drop}).gate
    assert (gate.result, gate.cases_needed) == (result, None)
    assert ("More cases will not help" in gate.reason) == (result == "inconclusive")


def test_a_candidate_with_nearly_every_score_unchanged_passes_a_gate():
    scores = np.random.default_rng(0).uniform(0.2, 0.9, 500)
    both = approximate("a", groundedness=scores), approximate("b", groundedness=[0.5, 0.5, *scores[2:]])
    assert ranked(*both, gate={"candidate": "b", "against": "a"}).gate.result == "passed"


@pytest.mark.parametrize(("lead", "better"), [(0.08, None), (0.12, "b")])
def test_a_comparison_and_its_slices_say_what_the_leaderboard_says(lead, better):
    a, b = pair(lead)
    measures = shared_measures(a, b, Ranking())
    for change in (metric_changes(a, b, measures)[0], *slice_changes(measures[0], a, b, [range(2000)])):
        assert (change.better, change.interval[0] > 0) == (better, bool(better))
        assert ("More cases will not help" in (change.note or "")) == (better is None)


def test_the_first_revision_of_the_analysis_is_still_computed_as_it_was():
    basis = Basis([METRICS["groundedness"]], {"groundedness": "v1"})
    standing = rank(basis, list(pair(0.08)), Ranking(), revision=1)
    assert (standing.analysis_revision, standing.recommendation.confidence) == (1, "clear")


@pytest.mark.parametrize("kind", ["groundedness", "answer_relevance", "correctness"])
def test_only_the_approximate_methods_have_an_error(kind):
    lexical, judged = (build({"type": kind, **more}) for more in ({}, {"method": "judge", "model": "any"}))
    assert all(error_of(metric, kind) > 0 for metric in lexical.metrics)
    assert all(error_of(metric, kind) == 0 for metric in judged.metrics)
    assert error_of(build("exact_match").metrics[0], "exact_match") == 0


def test_a_metric_of_the_first_release_keeps_its_bytes_and_is_given_an_error():
    old = Metric(name="mine", measures="groundedness")
    assert "error" not in old.model_dump()
    assert (error_of(old, "groundedness") > 0, error_of(old, "python")) == (True, 0)
