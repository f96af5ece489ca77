"""A candidate is stopped only once it has lost, and a leaderboard tests each stop again."""

from dataclasses import replace

import numpy as np
import pytest

from onrecord.analysis.comparison import metric_change
from onrecord.analysis.measures import OneMetric
from onrecord.analysis.stopping import Race, looks, to_stop
from tests.analysis.test_ranking import METRICS, candidate, ranked


def raced(*field, metric="score"):
    versions, cases = {metric: "v1"}, len(field[0].failed)
    for one in field:
        one.order = np.arange(cases)
    for look in looks(cases):
        running = {one.name: one for one in field if not one.stopped_after}
        race = Race.among(OneMetric.of(METRICS[metric]), field, look, versions, 0.05)
        for name in to_stop(race, list(running.values())):
            running[name].stopped_after = look
    return field


def with_rates(rng, rates, cases):
    return [candidate(f"c{number}", score=rng.random(cases) < rate) for number, rate in enumerate(rates)]


def stopped_at(cases, *field):
    return [replace(one, order=np.arange(len(one.failed)), stopped_after=cases) for one in field]


@pytest.mark.parametrize(("count", "runs"), [(2, 200), (5, 80)])
def test_equal_candidates_are_rarely_stopped_or_told_apart(count, runs):
    rng = np.random.default_rng(count)
    boards = [ranked(*raced(*with_rates(rng, [0.7] * count, 150))) for _ in range(runs)]
    assert sum(one.recommendation.confidence == "clear" for one in boards) <= 0.05 * runs
    assert sum(entry.has_lost for one in boards for entry in one.entries) <= 0.05 * runs * count


def test_the_best_is_found_with_a_part_of_the_calls():
    field = raced(*with_rates(np.random.default_rng(0), [0.5, 0.9, 0.6, 0.7], 1000))
    board = ranked(*field)
    assert (board.recommendation.candidate, board.recommendation.confidence) == ("c1", "clear")
    assert sum(one.stopped_after for one in field) < 700
    for entry in board.entries:
        assert (entry.counts.total, entry.counts.failed) == (entry.stop.cases, 0)
        assert entry.interval[0] < {"c0": 0.5, "c1": 0.9, "c2": 0.6, "c3": 0.7}[entry.candidate] < entry.interval[1]
    assert [entry.has_lost for entry in board.entries] == [False, True, True, True]


def test_where_lower_is_better_the_higher_one_loses():
    board = ranked(*raced(candidate("a", errors=[9] * 99), candidate("b", errors=[1] * 99), metric="errors"))
    assert [(one.candidate, one.stop.lost_to) for one in board.entries] == [("b", None), ("a", "b")]


def test_nobody_loses_to_a_candidate_that_fails_too_often():
    flaky = candidate("flaky", score=[1] * 200, failed=range(0, 200, 10))
    steady = candidate("steady", score=[1, 0] * 100)
    assert [one.stopped_after for one in raced(flaky, steady)] == [None, None]


def test_a_stop_does_not_stand_if_the_rival_turns_out_not_to_be_eligible():
    late = candidate("late", score=[1] * 200, failed=range(100, 140))
    field = raced(late, candidate("poor", score=[1, 0, 0] * 66 + [0, 0]), candidate("twin", score=[1] * 200))
    assert [bool(one.stopped_after) for one in field[:2]] == [True, True]
    alone = ranked(replace(late, order=np.arange(200), stopped_after=None), field[1])
    assert (alone.recommendation.candidate, alone.recommendation.confidence) == ("poor", "unopposed")


def test_unscored_answers_never_make_a_candidate_lose():
    unscored = candidate("unscored", score=[np.nan] * 100)
    assert [one.stopped_after for one in raced(unscored, candidate("good", score=[1] * 100))] == [None, None]


@pytest.mark.parametrize(("lead", "is_stopped"), [(0.09, False), (0.3, True)])
def test_a_lead_within_the_scorers_own_error_stops_nobody(lead, is_stopped):
    field = [candidate(name, groundedness=[value] * 2000) for name, value in (("a", 0.5), ("b", 0.5 + lead))]
    for one in field:
        one.scores["groundedness"] = replace(one.scores["groundedness"], error=0.05)
    assert bool(raced(*field, metric="groundedness")[0].stopped_after) == is_stopped


def test_a_stop_that_the_scores_do_not_bear_out_gives_no_clear_winner():
    a, b = [1] * 7 + [1, 0] * 50, [0] * 7 + [1, 0] * 50
    assert ranked(candidate("a", score=a[:20]), candidate("b", score=b[:20])).recommendation.confidence == "clear"
    board = ranked(*stopped_at(20, candidate("a", score=a), candidate("b", score=b)))
    assert (board.recommendation.confidence, board.entries[1].has_lost) == ("too_close", False)


def test_another_ranking_tests_the_stops_by_its_own_metric():
    a = candidate("a", score=[1] * 100, groundedness=[0.5, 0.6] * 50, latency=900)
    b = candidate("b", score=[0] * 100, groundedness=[0.6, 0.6] * 50)
    field = stopped_at(20, a, b)
    assert ranked(*field, strategy="score").recommendation.confidence == "clear"
    other = ranked(*field, strategy="groundedness")
    assert (other.recommendation.candidate, other.recommendation.confidence) == ("b", "too_close")
    assert ranked(*field, strategy="latency").recommendation.candidate == "a"
    assert ranked(*field, no_worse_than="a").recommendation is None


def test_the_test_after_the_last_case_allows_for_the_looks():
    a, b = candidate("a", score=[1] * 100), candidate("b", score=[0] * 6 + [1] * 94)
    assert ranked(a, b).recommendation.confidence == "clear"
    [rival] = ranked(*stopped_at(None, a, b)).recommendation.rivals
    assert (rival.beaten, rival.p_value) == (False, 0.0625)


def test_a_comparison_holds_wherever_the_scores_ended_it():
    rng, measure, wrong = np.random.default_rng(0), OneMetric.of(METRICS["score"]), {None: 0, 300: 0}
    for _ in range(60):
        a, b = with_rates(rng, [0.5, 0.5], 300)
        gaps = np.cumsum(a.scores["score"].values - b.scores["score"].values)
        ran = np.arange(max(looks(300), key=lambda look: abs(gaps[look - 1]) / look**0.5))
        for horizon in wrong:
            change = metric_change(measure, *(replace(one.subset(ran), horizon=horizon) for one in (a, b)))
            wrong[horizon] += bool(change.better) or not change.interval[0] <= 0 <= change.interval[1]
    assert wrong[300] <= 3 < wrong[None]


def test_a_requirement_must_hold_over_a_stopped_candidates_whole_interval():
    field = stopped_at(20, candidate("a", score=[1] * 20 + [1, 0] * 90), candidate("b", score=[0] * 200))
    strict = ranked(*field, require={"score": ">= 0.95"})
    assert (strict.recommendation, "too early to show score >= 0.95" in strict.reason) == (None, True)
    assert ranked(*field, require={"score": ">= 0.6"}).recommendation.candidate == "a"


def test_a_few_cases_do_not_show_that_the_faster_one_is_good_enough():
    field = stopped_at(20, candidate("a", score=[1] * 200, latency=900), candidate("b", score=[0] * 5 + [1] * 195))
    assert ranked(*field, strategy="latency", max_drop=0.3).recommendation.candidate == "a"
    assert ranked(*field, strategy="latency", max_drop=0.7).recommendation.candidate == "b"


@pytest.mark.parametrize(("cases", "is_doubted"), [(20, True), (100, False)])
def test_a_winner_with_few_cases_may_still_fail_too_often(cases, is_doubted):
    board = ranked(*stopped_at(cases, candidate("a", score=[1] * 200), candidate("b", score=[0] * 200)))
    assert ("a ran too few cases to show that at most 5%" in board.reason) == is_doubted
