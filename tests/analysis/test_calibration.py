import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from onrecord.analysis.calibration import agreement, auroc, balanced_accuracy, best_threshold, disagreements, kappa
from onrecord.domain.calibrations import Confusion
from onrecord.domain.metrics import Metric

HIGHER, LOWER = Metric(name="m"), Metric(name="m", direction="lower")
SCORES = st.lists(st.integers(0, 10).map(lambda tenths: tenths / 10), min_size=2, max_size=30)


def measured(good, bad, metric=HIGHER):
    return agreement(np.array([*good, *bad], float), np.arange(len(good) + len(bad)) < len(good), metric)


def table(*cells):
    return Confusion(**dict(zip(Confusion.model_fields, map(int, cells), strict=True)))


@given(SCORES, SCORES)
def test_figures_match_their_definitions_and_no_interval_is_a_point(good, bad):
    found = measured(good, bad)
    assert found.auroc.value == pytest.approx(stats.mannwhitneyu(good, bad).statistic / len(good) / len(bad))
    tp, fn, fp, tn = found.confusion.model_dump().values()
    assert (tp + fn, fp + tn) == (len(good), len(bad))
    assert found.balanced_accuracy.value == pytest.approx((tp / len(good) + tn / len(bad)) / 2)
    expected = 2 * (tp * tn - fn * fp) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))
    assert found.kappa.value == pytest.approx(expected, abs=1e-9)
    for estimate in (found.auroc, found.balanced_accuracy, found.kappa):
        low, high = estimate.interval
        assert low <= estimate.value <= high <= 1
        assert high - low > 0.02
    assert measured(good[::-1], bad[::-1]) == found


@given(SCORES, SCORES)
def test_no_other_threshold_is_better(good, bad):
    def merit(cut):
        return np.mean(np.array(good) >= cut) + np.mean(np.array(bad) < cut)

    cut = best_threshold(np.sort(good), np.sort(bad))
    assert all(merit(cut) >= merit(level) - 1e-12 for level in sorted({*good, *bad})[1:])


def test_a_lower_is_better_metric_is_read_the_other_way():
    good, bad = [0.1, 0.2, 0.9], [0.6, 0.7, 0.8, 0.15]
    found = measured(good, bad, LOWER)
    assert (found.auroc.value, found.threshold) == (pytest.approx(7 / 12), 0.4)
    assert disagreements(np.array(good + bad), np.arange(7) < 3, LOWER, found.threshold) == [2, 6]


def test_a_threshold_fitted_to_noise_flatters_only_the_fitted_figure():
    rng = np.random.default_rng(0)
    runs = [measured(*rng.random((2, 20))) for _ in range(200)]
    assert np.mean([one.fitted_balanced_accuracy for one in runs]) > 0.57
    assert np.mean([one.balanced_accuracy.value for one in runs]) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("good", "bad", "gap", "spread"), [(15, 15, 1, 1), (10, 150, 1.5, 2), (80, 80, 3, 1)])
def test_auroc_intervals_cover(good, bad, gap, spread):
    rng, true = np.random.default_rng(1), stats.norm.cdf(gap / np.hypot(1, spread))
    found = [auroc(np.sort(rng.normal(gap, spread, good)), np.sort(rng.normal(0, 1, bad))) for _ in range(500)]
    assert np.mean([one.interval[0] <= true <= one.interval[1] for one in found]) >= 0.93


def test_cross_validated_intervals_cover_what_the_threshold_achieves_on_new_rows():
    rng, covered = np.random.default_rng(3), []
    for _ in range(300):
        found = measured(rng.normal(1.5, 2, 30), rng.normal(0, 1, 300))
        true = (stats.norm.sf(found.threshold, 1.5, 2) + stats.norm.cdf(found.threshold)) / 2
        covered.append(found.balanced_accuracy.interval[0] <= true <= found.balanced_accuracy.interval[1])
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("shares", [(0.4, 0.1, 0.1, 0.4), (0.75, 0.05, 0.08, 0.12), (0.49, 0.01, 0.01, 0.49)])
def test_kappa_and_balanced_accuracy_intervals_cover(shares):
    tables = [table(*cells) for cells in np.random.default_rng(2).multinomial(80, shares, 500)]
    for figure in (kappa, balanced_accuracy):
        true = figure(table(*np.round(np.array(shares) * 100))).value
        assert np.mean([low <= true <= high for low, high in (figure(one).interval for one in tables)]) >= 0.92
