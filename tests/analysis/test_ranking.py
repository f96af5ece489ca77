import numpy as np
import pytest

from onrecord.analysis.measurements import Measurements, Scores
from onrecord.analysis.ranking import Basis, rank
from onrecord.domain.errors import BadInput
from onrecord.domain.leaderboards import Gate, Ranking
from onrecord.domain.metrics import Metric

METRICS = {
    "score": Metric(name="score"),
    "errors": Metric(name="errors", high=10, direction="lower"),
    "groundedness": Metric(name="groundedness", measures="groundedness"),
    "hallucination": Metric(name="hallucination", direction="lower", measures="hallucination"),
    "answer_relevance": Metric(name="answer_relevance", measures="answer_relevance"),
}


def candidate(name, *, latency=100.0, cost=np.nan, failed=(), version="v1", **scores):
    """NaN is unscored. A list of lists is cases by repeats."""
    arrays = {key: np.array(values, float).reshape(len(values), -1) for key, values in scores.items()}
    shape = next(iter(arrays.values())).shape
    failures = np.zeros(shape, bool)
    failures[list(failed)] = True
    own = {key: Scores(METRICS[key], version, values, np.ones(shape[0], bool)) for key, values in arrays.items()}
    return Measurements(name, name, failures, np.full(shape, latency), np.full(shape, cost), own)


def ranked(*candidates, gate=None, **ranking):
    names = candidates[0].scores
    basis = Basis([METRICS[name] for name in names], dict.fromkeys(names, "v1"))
    return rank(basis, list(candidates), Ranking(**ranking), gate and Gate(**gate))


def order(standing):
    return [entry.candidate for entry in standing.entries]


@pytest.mark.parametrize(
    ("only_b", "only_a", "p_value", "confidence"), [(8, 0, 0.0078, "clear"), (6, 4, 0.75, "too_close")]
)
def test_a_lead_is_clear_only_beyond_chance(only_b, only_a, p_value, confidence):
    both = [1] * (100 - only_a - only_b)
    a, b = [0] * only_b + [1] * only_a + both, [1] * only_b + [0] * only_a + both
    chosen = ranked(candidate("a", score=a), candidate("b", score=b)).recommendation
    assert (chosen.candidate, chosen.confidence) == ("b", confidence)
    assert chosen.rivals[0].p_value == pytest.approx(p_value, rel=0.01)
    assert ("cases would settle it" in chosen.reason) == (confidence == "too_close")


@pytest.mark.parametrize("count", [2, 5, 20])
@pytest.mark.parametrize("binary", [True, False])
def test_equal_candidates_are_rarely_told_apart(count, binary):
    rng, experiments, clear = np.random.default_rng(count), {2: 600, 5: 150, 20: 40}[count], 0
    for _ in range(experiments):
        ease = rng.beta(4, 2, 100 if binary else 12)
        draws = rng.random((count, len(ease))) < ease if binary else rng.beta(5 * ease, 5 * (1 - ease), (count, 12))
        standing = ranked(*(candidate(str(number), score=scores) for number, scores in enumerate(draws)))
        clear += standing.recommendation.confidence == "clear"
    assert clear / experiments <= 0.05 + 2 * (0.05 * 0.95 / experiments) ** 0.5


def test_repeats_are_not_more_cases():
    chosen = ranked(candidate("a", score=[[1] * 50] * 4), candidate("b", score=[[0] * 50] * 4)).recommendation
    assert (chosen.confidence, chosen.rivals[0].cases) == ("too_close", 4)


def test_a_rivals_unscored_cases_prove_no_lead():
    standing = ranked(candidate("a", score=[1] * 200), candidate("b", score=[np.nan] * 9 + [1] * 191))
    assert [entry.score for entry in standing.entries] == [1, 0.955]
    assert standing.recommendation.confidence == "too_close"


def test_direction_is_declared():
    a = candidate("a", groundedness=[0.5] * 10, hallucination=[1] + [0] * 9, errors=[1] * 10)
    b = candidate("b", groundedness=[0.5] * 10, hallucination=[1] * 4 + [0] * 6, errors=[6] * 10)
    for strategy in ("hallucination", "hallucination_aware", "errors", "overall"):
        assert order(ranked(b, a, strategy=strategy)) == ["a", "b"], strategy
    assert ranked(a, b).entries[0].score == pytest.approx((0.5 + 0.9) / 2)


def test_a_hallucination_ranks_below_declining():
    bold = candidate("bold", groundedness=[0.4] * 8, hallucination=[1] * 8, answer_relevance=[1] * 8)
    silent = candidate("silent", groundedness=[0] * 8, hallucination=[0] * 8, answer_relevance=[0] * 8)
    for strategy in ("overall", "groundedness", "answer_relevance"):
        assert order(ranked(silent, bold, strategy=strategy)) == ["bold", "silent"]
    aware = ranked(bold, silent, strategy="hallucination_aware")
    assert [(entry.candidate, entry.score) for entry in aware.entries] == [("silent", 0), ("bold", -0.25)]


def test_weights_and_requirements():
    a = candidate("a", score=[1] * 9, groundedness=[0.2] * 9, latency=3000)
    b = candidate("b", score=[0.5] * 9, groundedness=[0.6] * 9)
    assert order(ranked(a, b)) == ["a", "b"]
    assert order(ranked(a, b, weights={"groundedness": 3})) == ["b", "a"]
    standing = ranked(a, b, require={"latency_ms": "< 2000"})
    assert (order(standing), standing.recommendation.candidate) == (["a", "b"], "b")
    assert "a ranks higher but has latency_ms 3,000 ms, and < 2000 is required" in standing.reason
    with pytest.raises(BadInput, match="Did you mean 'score'"):
        ranked(a, b, weights={"scor": 1})


@pytest.mark.parametrize("strategy", ["cost", "latency"])
def test_the_cheapest_must_be_good_enough_and_known(strategy):
    def priced(name, right, amount):
        return candidate(name, score=[1] * right + [0] * (100 - right), cost=amount, latency=amount * 100)

    field = [priced("best", 90, 3), priced("fair", 85, 2), priced("poor", 40, 1), priced("unknown", 90, np.nan)]
    standing = ranked(*field, strategy=strategy)
    assert [entry.candidate for entry in standing.entries if entry.eligible] == ["fair", "best"]
    assert "gives up 0.050 of overall quality" in standing.reason
    assert ranked(*field, strategy=strategy, no_worse_than="best", max_drop=0.05).recommendation.candidate == "best"


def test_failing_is_no_way_to_be_cheap():
    steady, flaky = candidate("steady", score=[1] * 40, cost=1), candidate("flaky", score=[1] * 40, cost=1, failed=[0])
    assert [entry.score for entry in ranked(steady, flaky, strategy="cost").entries] == [1, 1]


def test_another_evaluator_version_is_not_comparable():
    standing = ranked(candidate("a", score=[0, 1]), candidate("b", score=[1, 1], version="v2"))
    last = standing.entries[-1]
    assert (last.candidate, last.rank, last.eligible, last.metrics["score"]) == ("b", None, False, 1)
    assert standing.recommendation.confidence == "unopposed"


def gated(new, old, **flaws):
    return ranked(
        candidate("new", score=new, **flaws), candidate("old", score=old), gate={"candidate": "new", "against": "old"}
    ).gate


def test_a_gate_tells_a_regression_from_too_little_evidence():
    few = gated([1] * 10, [1] * 10)
    assert few.result == "inconclusive"
    assert gated([1] * few.cases_needed, [1] * few.cases_needed).result == "passed"
    assert gated([1] * (few.cases_needed - 1), [1] * (few.cases_needed - 1)).result == "inconclusive"
    assert gated([0] * 30 + [1] * 70, [1] * 100).result == "regressed"


def test_an_error_never_passes_a_gate_that_a_wrong_answer_missed():
    rng = np.random.default_rng(0)
    results = set()
    for _ in range(150):
        new, old = (rng.random((2, 300)) < [[0.96], [0.98]]) * 1.0
        before = gated(new, old).result
        results.add(before)
        wrong = np.flatnonzero(new == 0)
        after = [gated(new, old, failed=wrong), gated(np.where(new == 0, np.nan, new), old)]
        after.append(gated(new, np.where(rng.random(300) < 0.03, np.nan, old)))
        assert before == "passed" or all(gate.result != "passed" for gate in after)
    assert {"passed", "inconclusive"} <= results


def test_an_irrelevant_candidate_changes_no_figure():
    a, b = candidate("a", score=[1] * 50, cost=0.001, failed=[0, 1]), candidate("b", score=[1] * 50, cost=0.0015)
    with_dear = ranked(a, b, candidate("c", score=[1] * 50, cost=0.06), strategy="cost")
    assert with_dear.entries[:2] == ranked(a, b, strategy="cost").entries
    assert with_dear.entries[0].metrics["cost_usd"] == with_dear.entries[0].score == 0.001


def test_an_evaluator_of_its_own_cannot_disqualify_a_candidate():
    standing = ranked(candidate("b", score=[0, 1]), candidate("a", score=[1, 1], errors=[np.nan] * 2))
    assert standing.recommendation.candidate == "a"


def test_the_reason_owns_up_to_worthless_answers_and_a_changed_model():
    wrong = candidate("a", score=[0] * 9, cost=1)
    wrong.served = {"\nv1\n", "\nv2\n"}
    reason = ranked(wrong, strategy="cost").reason
    assert "worst possible score" in reason
    assert "same served model: v1 and v2" in reason


@pytest.mark.parametrize("gate", [{"max_drop": 5}, {"metric": "cost"}, {"candidate": "a"}])
def test_a_gate_that_could_not_fail_is_refused(gate):
    with pytest.raises((BadInput, ValueError), match=r"could never fail|needs `max_drop`"):
        ranked(candidate("a", score=[1]), candidate("b", score=[0]), gate={"candidate": "b", "against": "a"} | gate)
