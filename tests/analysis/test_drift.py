import numpy as np
import pytest
from scipy import stats

from onrecord.analysis.drift import judge_study, shuffled_p_value
from onrecord.domain.metrics import Metric
from onrecord.domain.replays import Observation

STUDIES = 200
CHANCE = 0.05 + 2 * (0.05 * 0.95 / STUDIES) ** 0.5


def study(scores=None, decisions=None, actions=None, missing=0, model_calls=2):
    observations = [
        Observation.model_construct(
            execution_id=str(row),
            started_at="",
            scores={} if scores is None else {"right": list(scores[row] * 1.0)},
            decisions=None if decisions is None else list(decisions[row] * 1),
            actions=None if actions is None else list((actions[row] != actions[row][0]) * 1),
            marked=None if actions is None else list(actions[row] & (len(set(actions[row])) > 1)),
            model_calls=model_calls,
        )
        for row in range(len(next(kind for kind in (scores, decisions, actions) if kind is not None)))
    ]
    observations += [Observation(execution_id="x", started_at="", missing="incomplete")] * missing
    return judge_study(observations, {"right": Metric(name="right")}, "cohort")


def share_drifted(then, now, *kinds):
    rng = np.random.default_rng(2)
    samples = rng.random((STUDIES, len(kinds), 200, 3)) < [then, now, now]  # each kind is a chance of its own
    return np.mean([study(**dict(zip(kinds, one, strict=True))).verdict == "drifted" for one in samples])


@pytest.mark.parametrize(
    ("rate", "kinds"),
    [(0.8, ["scores"]), (0.05, ["decisions"]), (0.05, ["actions"]), (0.8, ["scores", "decisions", "actions"])],
)
def test_an_unchanged_noisy_model_is_rarely_called_drifted(rate, kinds):
    assert share_drifted(rate, rate, *kinds) <= CHANCE


@pytest.mark.parametrize("kinds", [["scores"], ["actions"]])
def test_a_drop_from_80_to_65_percent_is_found(kinds):
    assert share_drifted(0.8, 0.65, *kinds) >= 0.9


def test_a_study_that_called_no_model_is_inconclusive():
    assert study(np.ones((100, 3)), model_calls=0).verdict == "inconclusive"


@pytest.mark.parametrize("size", [30, 900])
def test_with_one_replay_it_is_the_sign_test(size):
    signs = np.where(np.arange(size) < size / 2 + size**0.5, 1.0, -1.0)
    expected = stats.binomtest(int((signs > 0).sum()), size).pvalue
    assert shuffled_p_value(np.stack([signs, -signs], axis=1)) == pytest.approx(expected, abs=0.01)


def test_stable_needs_evidence_on_nearly_all():
    same = np.ones((100, 3))
    assert study(same, same, missing=5).verdict == "stable"
    assert study(same, same, missing=6).verdict == "inconclusive"
    assert study(same[:, :2], same[:, :2]).verdict == "inconclusive"


@pytest.mark.parametrize("rate", [0.25, 0.5])
def test_a_model_that_became_erratic_has_drifted(rate):
    decisions = np.random.default_rng(0).random((2000, 3)) < [0, rate, rate]
    assert study(decisions=decisions).verdict == "drifted"
