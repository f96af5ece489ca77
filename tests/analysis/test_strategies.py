import sys

import numpy as np
import pytest

from onrecord.domain.errors import BadInput
from tests.analysis.test_ranking import candidate, ranked
from tests.support.kit import cli, definition, from_columns, saved

SOURCE = """
import random

from onrecord.analysis.strategies import Strategy

class Weakest(Strategy):
    def value(self, scores):
        return min(scores.values())

class Regret(Strategy):
    high, direction = 10, "lower"

    def needs(self, metrics):
        return ["score"]

    def value(self, scores):
        return 10 * (1 - scores["score"])

class Dice(Strategy):
    def value(self, scores):
        return random.random()

class Wild(Strategy):
    def value(self, scores):
        return float("nan")

class Raises(Strategy):
    def value(self, scores):
        return scores["absent"]
"""


@pytest.fixture(autouse=True)
def distribution(tmp_path, monkeypatch):
    """As an installer leaves it."""
    info = tmp_path / "site" / "house_rules-1.2.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: house-rules\nVersion: 1.2\n")
    points = [
        f"{name.lower()} = house_rules:{name}" for name in ("Weakest", "Regret", "Dice", "Wild", "Raises", "Gone")
    ]
    points += ["overall = house_rules:Dice", "module = house_rules:random"]
    (info / "entry_points.txt").write_text("\n".join(["[onrecord.strategies]", *points]))
    (info.parent / "house_rules.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(info.parent)
    yield info
    sys.modules.pop("house_rules", None)


def test_it_ranks_and_is_tested_like_any_other():
    uneven = candidate("uneven", score=[1] * 12, groundedness=[0.4] * 12)
    even = candidate("even", score=[0.6] * 12, groundedness=[0.6] * 12)
    assert (ranked(even, uneven).recommendation.candidate, ranked(even, uneven).strategy_package) == ("uneven", None)
    chosen = ranked(uneven, even, strategy="weakest").recommendation
    assert (chosen.candidate, chosen.confidence) == ("even", "clear")


def test_missing_evidence_is_the_worst_in_its_direction():
    standing = ranked(candidate("a", score=[1, np.nan, 1, 1], failed=[0]), strategy="regret")
    assert (standing.entries[0].score, standing.direction, standing.recommendation) == (5, "lower", None)


def test_the_snapshot_names_the_package_and_outlives_it(distribution):
    board = cli("run", saved(from_columns({"a": [1, 0]}, ranking="weakest")), "--json").json["leaderboard"]
    assert (board["strategy"], board["strategy_package"]) == ("weakest", {"name": "house-rules", "version": "1.2"})
    (distribution / "entry_points.txt").unlink()
    assert "Ranked by weakest, from house-rules 1.2." in cli("show", board["id"]).words
    assert cli("leaderboard", board["experiment_id"], "--publish").code == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dice", "two values for the same scores"),
        ("wild", "gave nan"),
        ("raises", "KeyError"),
        ("gone", "AttributeError"),
        ("module", "not a subclass"),
        ("regret", "needs the metric 'score'"),
        ("weakst", "Did you mean 'weakest'"),
    ],
)
def test_a_broken_one_is_refused_before_any_call(workspace, server, name, message):
    with pytest.raises(BadInput, match=message):
        workspace.run(definition(server, ranking=name))
    assert not server.requests
