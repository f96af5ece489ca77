import numpy as np

from onrecord.analysis.changes import History, Level, counted
from onrecord.analysis.limits import Breaches
from onrecord.analysis.returns import Excursion, return_in


def first_alarm(share, count, seed):
    breaches = Breaches()
    for position, is_broken in enumerate(np.random.default_rng(seed).random(count) < share):
        if (breaches := breaches.after(position, bool(is_broken))).are_too_many:
            return position + 1
    return None


def test_a_limit_tolerates_one_in_twenty_and_soon_notices_more():
    assert first_alarm(0.05, 73_000, 0) is None
    assert first_alarm(1, 100, 0) == 17
    assert all(first_alarm(0.2, 500, seed) for seed in range(20))


def returned(shares, seed):
    """After an alarm that overstated a rise from 20% to 30%."""
    values = np.random.default_rng(seed).random(len(shares)) < shares
    history = counted(History(), [(position, {"deny": float(one)}) for position, one in enumerate(values)])
    return return_in(Excursion(key="deny", old_mean=0.2, changed=Level(count=400, mean=0.34), since_alarm=history))


def test_a_change_that_lasts_has_not_returned_and_one_that_ends_has():
    assert not any(returned([0.3] * 3000, seed) for seed in range(30))
    ends = [returned([0.3] * 1000 + [0.2] * 2000, seed) for seed in range(30)]
    assert sum(end is not None and 500 < end.since < 1500 for end in ends) >= 27


def test_a_fall_of_half_the_way_is_no_return_however_often_it_is_tried():
    def ever_returns(seed):
        excursion = Excursion(key="deny", old_mean=0.2, changed=Level(count=400, mean=0.6), since_alarm=History())
        for block, values in enumerate(np.random.default_rng(seed).random((40, 20)) < 0.4):
            excursion = excursion.after((at, {"deny": float(one)}) for at, one in enumerate(values, 20 * block))
            if return_in(excursion):
                return True
        return False

    assert sum(map(ever_returns, range(40))) <= 4
