from dataclasses import replace

import numpy as np

from onrecord.analysis.comparison import metric_changes, shared_measures
from onrecord.domain.leaderboards import Ranking
from tests.analysis.test_ranking import candidate


def changes(a, b):
    return {one.metric: one for one in metric_changes(a, b, shared_measures(a, b, Ranking()))}


def test_a_verdict_beside_an_interval_with_zero_says_why():
    a, b = candidate("a", score=[0] * 20, latency=100), candidate("b", score=[1] * 20, latency=90)
    found = changes(replace(a, latency=np.array([[100.0]] * 19 + [[3000]])), b)
    latency = found["latency_ms"]
    assert (latency.better, latency.interval[0] < 0 < latency.interval[1]) == ("b", True)
    assert "as slow as the slowest" in latency.note
    assert (found["score"].better, found["score"].note) == ("b", None)
