import numpy as np
import pytest

from onrecord.analysis.silence import DAY, HOUR, WEEK, Pace, allowed_gap, paced, resumed

ALWAYS = np.random.default_rng(0).exponential(DAY / 50, 50 * 70).cumsum()
OFFICE = ALWAYS[(ALWAYS // DAY % 7 < 5) & (ALWAYS % DAY > 9 * HOUR) & (ALWAYS % DAY < 17 * HOUR)]
STEADY = np.arange(0, 2 * WEEK, 1800.0)


def batches(every, count):
    return [run * every + second for run in range(count) for second in range(50)]


@pytest.mark.parametrize(
    "times",
    [
        ALWAYS,
        *(OFFICE[day * DAY < OFFICE] for day in range(5)),
        batches(DAY, 20),
        batches(WEEK, 9),
        batches(31 * DAY, 9),
    ],
)
def test_usual_pauses_are_no_silence(times):
    pace = Pace()
    for time in times:
        assert allowed_gap(pace) is None or time - pace.last <= allowed_gap(pace)
        pace = paced(pace, [time])
    assert allowed_gap(pace) <= 3 * np.diff(times).max()


def test_a_service_that_never_pauses_is_missed_within_hours():
    assert allowed_gap(paced(Pace(), STEADY)) == 1.5 * HOUR
    assert allowed_gap(paced(Pace(), np.arange(0, 2 * WEEK, 60.0))) == HOUR


def test_a_demo_tells_too_little():
    assert allowed_gap(Pace()) is None
    assert allowed_gap(paced(Pace(), batches(600, 2))) is None
    assert allowed_gap(paced(Pace(), [0, DAY, 2 * DAY])) is None


def test_an_outage_is_skipped_or_forgotten():
    before = paced(Pace(), STEADY)
    assert allowed_gap(paced(resumed(before, 3 * WEEK), STEADY + 3 * WEEK)) == allowed_gap(before)
    learnt = paced(before, STEADY + 3 * WEEK)
    assert allowed_gap(learnt) > WEEK
    assert allowed_gap(paced(learnt, np.arange(5 * WEEK, 10 * WEEK, 1800.0))) == allowed_gap(before)


def test_starts_may_come_out_of_order_and_a_pace_may_be_stored():
    pace = paced(Pace(), STEADY[::-1].tolist())
    late = paced(Pace.model_validate_json(pace.model_dump_json()), [5.0])
    assert (late.last, allowed_gap(late)) == (STEADY[-1], 1.5 * HOUR)
