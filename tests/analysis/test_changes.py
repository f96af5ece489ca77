import numpy as np
import pytest

from onrecord.analysis.changes import (
    Detection,
    History,
    accepted,
    counted,
    detect,
    extended,
    level,
    rejected,
    split,
    watched,
)
from onrecord.analysis.histories import MOST_KEYS, OTHER


def decisions(*stretches, seed=0, start=0):
    """Stretches of (count, share denied), at positions ten apart."""
    rng = np.random.default_rng(seed)
    denied = np.concatenate([rng.random(count) < share for count, share in stretches])
    return [(10 * index, {"deny" if deny else "approve": 1.0}) for index, deny in enumerate(denied, start)]


def scores(values):
    return [(index, {"score": float(value)}) for index, value in enumerate(values)]


def monitored(observations, reference, families=5):
    return watched(extended(History(), observations[:reference]), observations[reference:], families)


def test_a_rise_is_found_with_its_start_and_levels():
    history, found = monitored(decisions((5000, 0.2), (1500, 0.35)), 1000)
    assert found.earliest <= 50_000 <= found.latest <= found.at < 60_000
    assert found.earliest <= found.since <= found.latest
    shift = {shift.key: shift for shift in found.shifts}["deny"]
    assert shift.before.mean == pytest.approx(0.2, abs=0.02) and shift.after.mean == pytest.approx(0.35, abs=0.07)
    assert (shift.before.count, shift.after.count) == (found.since // 10, (found.at - found.since) // 10 + 1)
    assert history.count == 6500


def test_steady_traffic_seldom_alerts_and_a_rise_mostly_does():
    assert sum(bool(monitored(decisions((4000, 0.2), seed=seed), 1000)[1]) for seed in range(30)) <= 1
    assert sum(bool(monitored(decisions((2000, 0.2), (1000, 0.3), seed=seed), 2000)[1]) for seed in range(30)) >= 27


@pytest.mark.parametrize("batch", [1, 7, 20, 641])
def test_batches_and_storage_change_nothing(batch):
    rng = np.random.default_rng(1)
    observations = scores(np.r_[rng.beta(8, 1, 900), rng.beta(4, 1, 500)])
    history, found = extended(extended(History(), observations[:33]), observations[33:113]), None
    for start in range(113, len(observations), batch):
        history, some = History.model_validate_json(history.model_dump_json()), observations[start : start + batch]
        history, found = (counted(history, some), found) if found else watched(history, some, 5)
    assert found and (history, found) == monitored(observations, 113)


def test_a_verifier_finds_the_same_from_the_stored_evidence():
    found = monitored(decisions((2000, 0.2), (1000, 0.4)), 1000)[1]
    stored = Detection.model_validate_json(found.model_dump_json())
    assert detect(stored.history, stored.families) == found
    assert detect(stored.history.model_copy(update={"blocks": stored.history.blocks[:-1]}), 5) is None


def test_the_scan_stays_as_it_was_when_alerts_were_stored():
    denied = [index % (5 if index < 1500 else 3) == 0 for index in range(3000)]
    found = monitored([(index, {"deny": float(deny)}) for index, deny in enumerate(denied)], 1000)[1]
    assert (found.earliest, found.since, found.latest, found.at) == (1300, 1500, 1619, 1779)


def test_no_change_is_placed_inside_the_reference():
    found = monitored(decisions((1000, 0.2), (1000, 0.6)), 1033)[1]
    assert found.earliest < found.since == 10_330  # its bounds reach into the reference, where its cause may lie


def test_the_first_observations_serve_as_a_missing_reference():
    assert watched(History(), scores([0] * 20 + [1] * 20), 5)[1] is None
    assert watched(History(), scores([0] * 100 + [1] * 50), 5)[1].since == 100


def test_nothing_is_found_in_nothing():
    assert detect(History(), 1) is None
    assert watched(History(), [], 1) == (History(), None)
    assert watched(History(), [(index, {}) for index in range(500)], 1)[1] is None
    assert level(History(), "deny").count == 0


def test_failures_and_new_decisions_are_caught_quickly():
    failures = [(index, {"failed": index % 2} if index >= 1000 else {}) for index in range(1100)]
    assert monitored(failures, 1000)[1].at == 1019
    mixed = [(at, {"refer": 1} if at >= 10_000 and at % 100 == 0 else old) for at, old in decisions((1200, 0.2))]
    shift = monitored(mixed, 1000)[1].shifts[0]
    assert (shift.key, shift.before.mean) == ("refer", 0)


@pytest.mark.parametrize(("usual", "odd"), [(1, 0), (1, 0.9), (0.9, 0), (0.5, 0.51), (0, 1)])
def test_one_odd_value_after_a_constant_is_no_change(usual, odd):
    assert monitored(scores([usual] * 3000 + [odd] + [usual] * 100), 3000, families=1)[1] is None


def test_a_shift_too_small_to_matter_is_no_change():
    assert monitored(scores([0.5] * 5000 + [0.52] * 5000), 5000)[1] is None
    assert monitored(scores([0.5] * 5000 + [0.54] * 5000), 5000)[1]


def test_a_burst_like_those_of_the_reference_is_no_change():
    calm, burst = [0, 0, 0, 0, 1] * 40, [1] * 40
    assert monitored(scores(calm * 10 + burst), 2000)[1]
    assert monitored(scores((calm * 2 + burst) * 5 + calm + burst), 2200)[1] is None


def test_a_history_stays_small_and_loses_no_count():
    history = counted(History(), ((index, {"deny": index % 4 == 0}) for index in range(100_000)))
    assert len(history.blocks) < 120
    assert level(history, "deny").model_dump() == {"count": 100_000, "mean": 0.25}
    free_text = counted(History(), [(index, {f"label {index}": 1}) for index in range(200)])
    assert len(free_text.keys) == MOST_KEYS + 1 and level(free_text, OTHER).mean == (200 - MOST_KEYS) / 200


def test_the_start_of_a_change_outlives_thinning():
    history, found = monitored(decisions((2000, 0.2), (20_000, 0.4)), 1000)
    before, after = split(history, found.since)
    assert level(before, found.shifts[0].key) == found.shifts[0].before
    assert after.blocks[0].first == found.since and before.count + after.count == 22_000


def test_a_review_settles_which_level_is_usual():
    history, found = monitored(decisions((2000, 0.2), (1000, 0.4)), 1000)
    high, low = (decisions((2000, share), seed=1, start=3000) for share in (0.4, 0.2))
    assert watched(accepted(history, found), high, 5)[1] is None and watched(accepted(history, found), low, 5)[1]
    assert watched(rejected(found), low, 5)[1] is None and watched(rejected(found), high, 5)[1]


@pytest.mark.parametrize("value", [-0.1, 1.5, float("nan")])
def test_a_value_out_of_range_is_refused(value):
    with pytest.raises(ValueError, match="between 0 and 1"):
        counted(History(), scores([value]))
