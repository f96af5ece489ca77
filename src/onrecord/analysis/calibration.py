"""How well scores agree with good-or-bad labels. Results depend on the pairs alone, not on their order."""

import hashlib
import math

import numpy as np

from onrecord.analysis.measurements import Mask
from onrecord.analysis.statistics import Floats, Z, tidy, wilson
from onrecord.domain.calibrations import Agreement, Confusion, Estimate
from onrecord.domain.metrics import Metric

# Raise this with any change that could alter a stored calibration's figures.
CALIBRATION_REVISION = 1
FEWEST_OF_A_KIND = 2  # one to hold out, and one to choose a threshold with
_FOLDS = 10
_WIDER = 1.3  # folds share most of their rows, so intervals that take rows for independent cover too seldom


def agreement(scores: Floats, is_good: Mask, metric: Metric) -> Agreement:
    upward = _upward(metric)
    good, bad = np.sort(upward * scores[is_good]), np.sort(upward * scores[~is_good])
    folds, threshold = min(_FOLDS, len(good), len(bad)), best_threshold(good, bad)
    held_out = _cross_validated(good, bad, folds)
    return Agreement(
        auroc=auroc(good, bad),
        balanced_accuracy=_widened(balanced_accuracy(held_out), floor=0),
        kappa=_widened(kappa(held_out), floor=-1),
        confusion=held_out,
        folds=folds,
        threshold=None if threshold == -math.inf else upward * threshold + 0.0,
        fitted_balanced_accuracy=balanced_accuracy(
            _confusion(int((good >= threshold).sum()), len(good), int((bad >= threshold).sum()), len(bad))
        ).value,
    )


def disagreements(scores: Floats, is_good: Mask, metric: Metric, threshold: float | None) -> list[int]:
    """Returns the rows on the wrong side of the threshold.

    The worst is the one whose score is furthest from its label.
    """
    passed = np.ones_like(is_good) if threshold is None else _upward(metric) * (scores - threshold) >= 0
    wrong = np.flatnonzero(passed != is_good)
    distance = np.abs(scores - np.where(is_good, metric.best, metric.worst))[wrong]
    return [int(row) for row in wrong[np.argsort(-distance, kind="stable")]]


def auroc(good: Floats, bad: Floats) -> Estimate:
    """Returns the AUROC of sorted scores, with a tie as half.

    The interval spans DeLong's and Newcombe's, which is never a point.
    """
    beats, loses_to = _share_below(good, bad), 1 - _share_below(bad, good)
    area, pairs, mean_size = math.fsum(beats) / len(good), len(good) * len(bad), (len(good) + len(bad)) / 2
    freedom = min(len(good), len(bad)) - 1
    student = Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)  # about t's quantile
    half = student * math.sqrt(beats.var(ddof=1) / len(good) + loses_to.var(ddof=1) / len(bad))

    def newcombe_end(outside: float) -> float:
        inside = area
        for _ in range(50):
            true = (inside + outside) / 2
            spread = 1 + (mean_size - 1) * ((1 - true) / (2 - true) + true / (1 + true))
            plausible = (area - true) ** 2 <= Z**2 * true * (1 - true) * spread / pairs
            inside, outside = (true, outside) if plausible else (inside, true)
        return inside

    odds = math.exp(half / (area * (1 - area))) if 0 < area < 1 else 1.0  # DeLong's, on the logit scale
    low, high = (area / (area + (1 - area) * factor) for factor in (odds, 1 / odds))
    return _estimate(area, min(low, newcombe_end(0)), max(high, newcombe_end(1)))


def best_threshold(good: Floats, bad: Floats) -> float:
    """Returns the cut with the best balanced accuracy, half way between two sorted scores. At or above it passes."""
    levels = np.unique(np.concatenate([good, bad]))
    if len(levels) == 1:
        return -math.inf
    merit = np.searchsorted(bad, levels[1:]) * len(good) - np.searchsorted(good, levels[1:]) * len(bad)
    tied = np.flatnonzero(merit == merit.max())
    below, above = levels[tied[len(tied) // 2] :][:2]
    middle = tidy((below + above) / 2)
    return middle if below < middle <= above else float(above)


def balanced_accuracy(table: Confusion) -> Estimate:
    """Returns the mean of two rates. Their Wilson intervals are combined by squaring and adding."""
    sizes = table.good_passed + table.good_failed, table.bad_passed + table.bad_failed
    rates = table.good_passed / sizes[0], table.bad_failed / sizes[1]
    ends = [wilson(rate, size) for rate, size in zip(rates, sizes, strict=True)]
    down, up = (math.hypot(ends[0][side] - rates[0], ends[1][side] - rates[1]) / 2 for side in (0, 1))
    return _estimate(sum(rates) / 2, sum(rates) / 2 - down, sum(rates) / 2 + up)


def kappa(table: Confusion) -> Estimate:
    """Returns Cohen's kappa.

    The interval is the large-sample one with about one imagined row in each cell, so it has width.
    """
    cells = np.array([[table.good_passed, table.good_failed], [table.bad_passed, table.bad_failed]], float)
    value, (centre, error) = _kappa(cells)[0], _kappa(cells + Z**2 / 4)
    return _estimate(value, min(value, centre - Z * error), max(value, centre + Z * error), floor=-1)


def _kappa(cells: Floats) -> tuple[float, float]:
    """Returns kappa with its standard error by the delta method."""
    shares = cells / cells.sum()
    labelled, said = shares.sum(axis=1), shares.sum(axis=0)
    chance = float(labelled @ said)
    value = (float(shares.trace()) - chance) / (1 - chance)
    slopes = (np.eye(2) - (1 - value) * np.add.outer(said, labelled)) / (1 - chance)
    return value, math.sqrt((shares * (slopes - (shares * slopes).sum()) ** 2).sum() / cells.sum())


def _cross_validated(good: Floats, bad: Floats, folds: int) -> Confusion:
    good_fold, bad_fold = _dealt(len(good), folds, b"good"), _dealt(len(bad), folds, b"bad")
    good_passed = bad_passed = 0
    for fold in range(folds):
        threshold = best_threshold(good[good_fold != fold], bad[bad_fold != fold])
        good_passed += int((good[good_fold == fold] >= threshold).sum())
        bad_passed += int((bad[bad_fold == fold] >= threshold).sum())
    return _confusion(good_passed, len(good), bad_passed, len(bad))


def _dealt(count: int, folds: int, seed: bytes) -> Floats:
    """Returns each row's fold, shuffled the same way in any year."""
    noise = np.frombuffer(hashlib.shake_256(b"onrecord folds " + seed).digest(8 * count), "<u8")
    return (np.argsort(noise, kind="stable") % folds).astype(np.float64)


def _confusion(good_passed: int, good: int, bad_passed: int, bad: int) -> Confusion:
    return Confusion(
        good_passed=good_passed, good_failed=good - good_passed, bad_passed=bad_passed, bad_failed=bad - bad_passed
    )


def _share_below(values: Floats, others: Floats) -> Floats:
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (2.0 * len(others))


def _estimate(value: float, low: float, high: float, floor: float = 0) -> Estimate:
    value, low, high = (round(figure, 12) + 0.0 for figure in (value, max(floor, low), min(1, high)))
    return Estimate(value=value, interval=(low, high))


def _widened(estimate: Estimate, floor: float) -> Estimate:
    low, high = (estimate.value + _WIDER * (end - estimate.value) for end in estimate.interval)
    return _estimate(estimate.value, low, high, floor)


def _upward(metric: Metric) -> int:
    return 1 if metric.direction == "higher" else -1
