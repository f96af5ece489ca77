import numpy as np
import pytest
from scipy import stats

from onrecord.analysis.statistics import Sample, holm, mean_and_interval, paired_p_value, sign_test


@pytest.mark.parametrize(("wins", "losses"), [(8, 0), (6, 4), (0, 1), (5, 5), (40, 61), (3000, 3170), (0, 900)])
def test_mcnemar_is_the_exact_binomial_test(wins, losses):
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert sign_test(wins, losses) == pytest.approx(expected, rel=1e-6)
    assert paired_p_value(np.array([1.0] * wins + [-1.0] * losses + [0.0] * 7)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("size", "tolerance"), [(3, 1e-9), (12, 1e-9), (40, 0.03), (2001, 0.03)])  # scipy samples too
@pytest.mark.parametrize("seed", range(3))
def test_sign_flips_agree_with_scipy(size, tolerance, seed):
    differences = np.random.default_rng(seed).normal(1 / size**0.5, 1, size)
    oracle = stats.permutation_test([differences], np.mean, permutation_type="samples", n_resamples=9999, rng=seed)
    assert paired_p_value(differences) == pytest.approx(oracle.pvalue, abs=tolerance)


def test_sampled_signs_are_the_same_on_any_machine():
    assert paired_p_value(np.arange(-12, 20) / 32) == 0.0463


@pytest.mark.parametrize(("right", "size"), [(0, 10), (10, 10), (3, 4), (1, 1), (837, 1000)])
def test_a_share_has_the_wilson_interval(right, size):
    mean, interval = mean_and_interval((np.arange(size) < right) * 1.0, np.ones(size), 0, 1)
    assert mean == right / size
    assert interval == pytest.approx(tuple(stats.binomtest(right, size).proportion_ci(method="wilson")))


def test_with_many_cases_the_interval_is_students():
    values = np.random.default_rng(0).uniform(-0.6, 0.7, 20_000)
    oracle = stats.ttest_1samp(values, 0).confidence_interval()
    assert Sample.of(values, np.ones(len(values)), -1, 1).interval() == pytest.approx(tuple(oracle), abs=3e-5)


@pytest.mark.parametrize("size", [5, 30, 200])
def test_the_interval_covers_a_rare_large_loss(size):
    rng = np.random.default_rng(size)
    draws = rng.choice([-1.0, 0.0, 0.1], p=[0.06, 0.74, 0.2], size=(1500, size))
    intervals = [Sample.of(values, np.ones(size), -1, 1).interval() for values in draws]
    assert np.mean([low <= -0.04 <= high for low, high in intervals]) >= 0.935


@pytest.mark.parametrize("value", [0.0, 0.4, 1.0])
def test_no_interval_has_zero_width(value):
    low, high = mean_and_interval(np.full(10, value), np.ones(10), 0, 1)[1]
    assert low <= value <= high
    assert high - low > 0.2


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
