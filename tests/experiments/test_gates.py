from xml.etree import ElementTree

import numpy as np
import pytest

from tests.analysis.test_ranking import gated
from tests.support.kit import cli, from_columns, saved

GATE = {"candidate": "new", "against": "old", "max_drop": 0.05}


def run(new, old, *options, **keys):
    return cli("run", saved(from_columns({"old": old, "new": new}, **keys)), *options)


@pytest.mark.parametrize(
    ("new", "old", "code", "result", "words"),
    [
        ([0] * 30 + [1] * 70, [1] * 100, 1, "regressed", "new is 0.300 behind old"),
        ([1] * 10, [1] * 10, 1, "inconclusive", "About 73 cases would settle it"),
        ([1] * 90 + [0] * 10, [1] * 90 + [0] * 10, 0, "passed", "100 cases rule out"),
        ([1] + [None] * 99, [1] * 100, 1, "regressed", "new is 0.990 behind old"),
        ([1] * 50 + [0] * 50, [1] * 50 + [None] * 50, 1, "inconclusive", "Missing results count against it"),
        ([1] * 90 + [None] * 10, [0] * 100, 1, "inconclusive", "past the limit of 5%"),
    ],
)
def test_a_gate_says_which_it_was_in_words_exit_code_and_junit(workspace, new, old, code, result, words):
    ran = run(new, old, gate=GATE)
    assert (ran.code, f"Gate {result}" in ran.words, words in ran.words) == (code, True, True)
    experiment = workspace.list("experiments")[0]["id"]
    board = cli("leaderboard", experiment, "--json")
    assert (board.code, board.json["gate"]["result"]) == (code, result)
    assert cli("report", experiment, "-o", "gate.xml").code == 0
    failures = [one.get("type") for one in ElementTree.parse("gate.xml").iterfind(".//testcase[@name='gate']/failure")]
    assert failures == [result] * code


def test_an_empty_dataset_never_passes():
    assert run([], [], gate=GATE).code == 2


def test_no_worse_than_keeps_the_incumbent_until_the_evidence_is_enough():
    ranking = {"no_worse_than": "old", "max_drop": 0.05}
    few = run([1] * 10, [0] + [1] * 9, "--json", ranking=ranking).json["leaderboard"]
    assert few["recommendation"]["candidate"] == "old"
    assert "new ranks higher but is not shown to be no worse than old" in few["reason"]
    many = run([1] * 100, [0] + [1] * 99, "--json", ranking=ranking).json["leaderboard"]
    assert many["recommendation"]["candidate"] == "new"


@pytest.mark.parametrize(("count", "losses", "wins"), [(75, 0.05, 0), (200, 0.05, 0), (200, 0.15, 0.1)])
def test_a_drop_of_exactly_the_limit_rarely_passes(count, losses, wins):
    draws = np.random.default_rng(count).random((400, count))
    passed = [gated(draw >= losses, draw < 1 - wins).result == "passed" for draw in draws]
    assert np.mean(passed) <= 0.04
