"""A classifier's figures by class, from the run to the bundle."""

import random
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, confusion_matrix, precision_recall_fscore_support

from onrecord import Workspace
from onrecord.domain.errors import BadInput
from tests.support.apps import write_app
from tests.support.kit import cli, definition, entries, saved

CLASSES = ["approve", "deny", "escalate"]


def classifiers(expected, require=None, **answers):
    """Candidates whose answers stand in the dataset. None is a failure."""
    rows = [
        {"id": n, "expected": label} | {name: own[n] for name, own in answers.items()}
        for n, label in enumerate(expected)
    ]
    return {
        "name": "triage",
        "dataset": {"rows": rows},
        "candidates": [{"output": name} for name in answers],
        "evaluators": ["classification"],
        "ranking": {"require": require or {}, "max_missing": 1},
    }


def noisy(expected, seed, choices=(*CLASSES, "Who knows?", None)):
    draw = random.Random(seed)
    return [label if draw.random() < 0.6 else draw.choice(choices) for label in expected]


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_scikit_learn(workspace, seed):
    expected = random.Random(seed).choices(CLASSES, [6, 3, 1], k=90)
    given = noisy(expected, seed + 10)
    entry = entries(workspace.run(classifiers(expected, a=given)))["a"]
    rows, texts = entry["classes"]["classification"], list(map(str, given))

    assert entry["score"] == pytest.approx(accuracy_score(expected, texts))
    matrix = confusion_matrix(expected, texts, labels=[*CLASSES, "Who knows?", "None"])
    assert [[*row["given"], row["unreadable"], row["missing"]] for row in rows] == matrix[:3].tolist()
    theirs = precision_recall_fscore_support(expected, texts, labels=CLASSES)
    assert np.allclose([[row[key] for row in rows] for key in ("precision", "recall", "f1", "support")], theirs)
    for place, row in enumerate(rows):
        assert entry["metrics"][f"recall[{row['label']}]"] == row["recall"]
        for key, total in (("recall", matrix[place].sum()), ("precision", matrix[:, place].sum())):
            wilson = binomtest(matrix[place, place], total).proportion_ci(method="wilson")
            assert row[f"{key}_interval"] == pytest.approx(list(wilson))


def test_require_names_a_class(workspace):
    expected = ["deny"] * 10 + ["approve"] * 30
    lenient, strict = ["deny"] * 8 + ["approve"] * 32, ["deny"] * 15 + ["approve"] * 25
    ran = workspace.run(classifiers(expected, {"recall[Deny]": ">= 0.9"}, lenient=lenient, strict=strict))
    assert (ran["leaderboard"]["recommendation"]["candidate"], entries(ran)["lenient"]["rank"]) == ("strict", 1)
    assert entries(ran)["lenient"]["why_not"] == ["has recall[Deny] 0.800, and >= 0.9 is required"]
    by_precision = workspace.leaderboard(ran["id"], require={"precision[deny]": ">= 0.9"})
    assert by_precision["recommendation"]["candidate"] == "lenient"
    by_recall = entries(workspace.leaderboard(ran["id"], strategy="recall[deny]"))["strict"]
    row = by_recall["classes"]["classification"][1]
    assert (by_recall["rank"], by_recall["score"], by_recall["interval"]) == (1, 1, row["recall_interval"])


@pytest.mark.parametrize("dodge", [None, "Who knows?", "approve or deny"])
def test_saying_nothing_on_the_hard_cases_meets_no_requirement(workspace, dodge):
    expected = ["deny"] * 10 + ["approve"] * 10
    wrong, dodging = (["deny"] * 10 + [answer] * 5 + ["approve"] * 5 for answer in ("deny", dodge))
    design = classifiers(expected, {"precision[deny]": ">= 0.9"}, wrong=wrong, dodging=dodging, mute=["approve"] * 20)
    board = workspace.run(design)["leaderboard"]
    assert board["recommendation"] is None
    assert "0.667 at worst" in entries(board)["dodging"]["why_not"][0]
    assert [entry["metrics"]["recall[approve]"] for entry in board["entries"][:2]] == [0.5, 0.5]


def test_repeats_count_in_the_matrix_and_narrow_no_interval(workspace):
    design = classifiers(["deny", "deny", "approve", None], a=["deny", "approve", "approve", "deny"])
    once, thrice = (entries(workspace.run(design | {"repeats": n}))["a"]["classes"]["classification"] for n in (1, 3))
    assert [row["given"] for row in thrice] == [[3, 0], [3, 3]]
    assert [row["precision_interval"] for row in thrice] == [row["precision_interval"] for row in once]


def test_a_comparison_tests_each_class(workspace):
    expected = ["deny"] * 40 + ["approve"] * 40 + ["escalate"] * 4
    harsh = ["deny"] * 60 + expected[60:]
    shy = [*expected[:40], *["Who knows?"] * 20, *expected[60:]]
    workspace.run(classifiers(expected, harsh=harsh, fair=expected, shy=shy))
    compared = workspace.compare("harsh", "fair")
    changes = {one["metric"]: one for one in compared["metrics"]}
    assert [name for name, one in changes.items() if one["better"]] == [
        "classification",
        "recall[approve]",
        "precision[deny]",
    ]
    assert changes["recall[approve]"]["p_value"] == pytest.approx(6 * binomtest(0, 20).pvalue)
    assert changes["precision[deny]"]["interval"][0] < 1 / 3 < changes["precision[deny]"]["interval"][1]
    assert compared["classes"]["a"]["classification"][0]["given"] == [20, 20, 0]
    assert not any(one["better"] for one in workspace.compare("harsh", "shy")["metrics"])


def test_a_gate_holds_a_class_against_a_stored_incumbent(workspace):
    expected = ["approve"] * 60 + ["deny"] * 60
    incumbent = workspace.run(classifiers(expected[1:], old=expected[1:]) | {"name": "old"})["candidates"][0]["id"]
    results = []
    for metric in ("recall[approve]", "recall[deny]"):
        gate = {"candidate": "new", "against": incumbent, "metric": metric, "max_drop": 0.1}
        new = classifiers([*expected[1:], "approve"], new=["deny"] * 30 + expected[31:] + ["approve"])
        results.append(workspace.run(new | {"gate": gate})["leaderboard"]["gate"]["result"])
    assert results == ["regressed", "passed"]


def test_the_figures_reach_the_terminal_the_reports_and_a_bundle_that_outlives_an_erasure(workspace):
    expected = ["deny"] * 4 + ["approve"] * 4
    design = classifiers(expected, {"recall[deny]": ">= 0.5"}, a=["deny"] * 6 + ["approve", "Hm"], b=expected)
    ran = cli("run", saved(design | {"columns": {"subject": "id"}}))
    assert "approve 1 2 1 deny 0 4 0" in ran.words
    board = workspace.list("leaderboards")[0]
    for name in ("report.html", "report.md"):
        assert cli("report", board["id"], "-o", name).code == 0
        assert "Gave deny" in Path(name).read_text()
    workspace.erase(subject="7", reason="Asked", confirm=True)
    assert workspace.leaderboard(board["experiment_id"], publish=True)["entries"] == board["entries"]
    workspace.export(board["id"], output="bundle.zip")
    assert Workspace.verify_bundle("bundle.zip", key=workspace.public_key()["pem"])["verified"]


def test_many_classes_are_shown_by_their_commonest_mistakes(workspace):
    expected = [f"topic {letter}" for letter in "klmnopqrstuv"] * 2
    ran = cli("run", saved(classifiers(expected, a=[{"topic m": "topic k"}.get(one, one) for one in expected])))
    assert "Expected Gave Answers topic m topic k 2" in ran.words


def test_a_workflow_is_classified_by_its_decision_and_stored_answers_can_be_classified_later(workspace, server):
    app = write_app(
        "@onrecord.workflow(decision='verdict')\ndef decide(question):\n"
        "    return {'verdict': 'a1', 'answer': 'Dear customer'}"
    )
    ran = workspace.run(definition(server, 2, candidates=[{"name": "code", "workflow": f"{app}:decide"}]))
    workspace.evaluate(ran["id"], evaluator="classification")
    rows = entries(workspace.leaderboard(ran["id"], publish=True))["code"]["classes"]["classification"]
    assert [row["given"] for row in rows] == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("expected", "changes", "problem"),
    [
        (
            CLASSES,
            {"ranking": {"require": {"recall[denny]": "> 0"}}},
            "no class of classification. Did you mean 'deny'",
        ),
        (CLASSES, {"ranking": {"strategy": "precision[deny]"}}, "can only be required"),
        (CLASSES, {"evaluators": ["exact_match"], "ranking": {"strategy": "recall[deny]"}}, "needs a `classification`"),
        (
            CLASSES,
            {"evaluators": [{"type": "classification", "labels": CLASSES[:2]}]},
            "'expected', in case 3.*none of",
        ),
        (CLASSES, {"columns": {"subject": "expected", "expected": "expected"}}, "holds the subject of case 1"),
        ([{"verdict": "deny"}], {}, "'expected' holds an object in case 1"),
        ([["deny", "escalate"]], {}, "several labels"),
        ([f"Dear customer {n}" for n in range(12)], {}, "12 different values in 12 cases"),
    ],
)
def test_what_cannot_be_classified_is_refused_before_anything_is_stored(workspace, expected, changes, problem):
    with pytest.raises(BadInput, match=problem):
        workspace.run(classifiers(expected, a=["deny"] * len(expected)) | changes)
    assert workspace.list("assets") == []


def test_a_candidate_that_was_stopped_early_is_counted_on_the_cases_that_it_ran(workspace):
    expected = ["approve", "deny"] * 100
    ran = workspace.run(classifiers(expected, good=expected, bad=expected[::-1]) | {"stop_early": True})
    rows = entries(ran)["bad"]["classes"]["classification"]
    assert [sum(row[key] for row in rows) for key in ("support", "missing")] == [20, 0]
