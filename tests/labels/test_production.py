"""Labelling recorded executions, finding them by score, and collecting them for the next experiment."""

import pytest

from onrecord.domain.errors import BadInput, Forbidden
from onrecord.labels import collecting, labelling
from tests.evidence.kit import assert_gone
from tests.support.apps import load_app
from tests.support.kit import entries
from tests.support.labelling import biased

APP = """
@onrecord.workflow(subject="claim_id", evaluators=["groundedness"])
def advise(claim_id, question):
    answer = "The excess is $250." if "excess" in question else "Floods in Atlantis are free since 1999."
    return {"answer": answer, "context": "The excess is $250."}

@onrecord.workflow
def anonymous(query, input):
    return "Hello"
"""


@pytest.fixture
def recorded(workspace):
    """Gives the ids of a grounded answer and of two that are not."""
    app = load_app(APP)
    for claim, question in [("C-1001", "My excess?"), ("C-1002", "Floods, asks Wilhelmina?"), ("C-1003", "Storms?")]:
        app.advise(claim, question)
    return [one["id"] for one in workspace.list("executions")][::-1]


def found(workspace, **filters):
    return [one["id"] for one in workspace.list("executions", **filters)][::-1]


def test_executions_are_found_by_score_and_by_label(each_database, workspace, recorded):
    assert found(workspace, score="groundedness < 0.5") == recorded[1:]
    assert found(workspace, score="groundedness>=.5, latency_ms >= 0") == recorded[:1]
    assert found(workspace, score="groundedness < 0.5", subject="C-1003") == recorded[2:]
    for value in (1, "bad"):
        workspace.label(recorded[0], metric="correctness", value=value)
    assert (found(workspace, label="correctness = 0"), found(workspace, label="correctness > 0")) == (recorded[:1], [])
    assert workspace.list("replays", score="groundedness < 0.5") == []
    for filters, problem in [
        ({"score": "groundednes < 1"}, "Did you mean 'groundedness'"),
        ({"label": "correct < 1"}, "Did you mean 'correctness'"),
        ({"score": "groundedness < 0,5"}, "is no condition"),
        ({"score": "groundedness"}, "is no condition"),
    ]:
        with pytest.raises(BadInput, match=problem):
            found(workspace, **filters)


def test_a_cohort_that_is_picked_by_score_is_picked_by_its_outcome(workspace, recorded):
    assert workspace.drift(reason="Why", score="groundedness < 0.5")["selection"] == "outcome"


def test_a_collected_dataset_runs_with_its_corrections_and_is_erased_with_its_subject(
    each_database, workspace, recorded
):
    workspace.label(recorded[1], expected="Typo, Wilhelmina")
    workspace.label(recorded[1], metric="groundedness", value=0, expected="Sorry Wilhelmina, floods are excluded.")
    workspace.label(recorded[2], expected="Floods in Atlantis are free since 1999.")
    dataset = workspace.collect("hard", score="groundedness < 0.5")
    assert workspace.collect("hard", score="groundedness < 0.5")["id"] == dataset["id"]
    row = workspace.rows(dataset["id"])["items"][0]
    assert (row["subject"], row["claim_id"], row["label_groundedness"]) == ("C-1002", "C-1002", 0)
    assert (row["expected"], row["context"]) == ("Sorry Wilhelmina, floods are excluded.", "The excess is $250.")
    candidates = [{"name": "then", "output": "recorded_answer"}, {"name": "now", "workflow": "app.py:advise"}]
    done = workspace.run({"name": "next", "dataset": "hard@1", "candidates": candidates, "evaluators": ["exact_match"]})
    assert [entry["score"] for entry in entries(done).values()] == [0.5, 0.5]

    assert workspace.erase(subject="C-1002", reason="Asked", confirm=True)["complete"]
    assert_gone(workspace, "C-1002", "Wilhelmina")
    assert [row is None for row in workspace.rows(dataset["id"])["items"]] == [True, False]
    assert [(one["value"], one["erased"]) for one in workspace.show(recorded[1])["labels"]] == [(None, True), (0, True)]


def test_erasing_an_execution_without_a_subject_reaches_the_rows_that_were_collected_from_it(workspace):
    app = load_app(APP)
    for name in ("Wilhelmina", "Bartholomew"):
        app.anonymous(name, "x")
    gone, _ = found(workspace)
    dataset = workspace.collect("all", workflow="anonymous")
    candidates = [{"name": "echo", "output": "query"}]
    workspace.run(
        {"name": "n", "dataset": "all@1", "candidates": candidates, "evaluators": [{"type": "regex", "pattern": "a"}]}
    )
    edited = [row | {"question": row["query"]} for row in workspace.rows(dataset["id"])["items"]]
    workspace.define("dataset", "edited", edited, columns={"question": "question"})
    workspace.erase(execution=gone, reason="Asked", confirm=True)
    assert_gone(workspace, "Wilhelmina")
    assert workspace.rows(dataset["id"])["items"][1]["query"] == "Bartholomew"


def test_an_experiments_case_is_collected_once_with_its_correction(workspace):
    experiment = workspace.run(biased(3))["id"]
    workspace.label(found(workspace, subject="claim-0001")[1], expected="no")
    rows = workspace.rows(workspace.collect("again", experiment=experiment)["id"])["items"]
    assert {row["subject"]: row["expected"] for row in rows} == {
        "claim-0000": "yes",
        "claim-0001": "no",
        "claim-0002": "yes",
    }


@pytest.mark.parametrize("module", [collecting, labelling])
def test_nothing_is_stored_after_an_erasure_that_came_meanwhile(
    each_database, workspace, recorded, module, monkeypatch
):
    fenced = module.WhileUnerased

    def erasing_first(*arguments):
        workspace.erase(subject="C-1002", reason="Asked", confirm=True)
        return fenced(*arguments)

    monkeypatch.setattr(module, "WhileUnerased", erasing_first)
    with pytest.raises(Forbidden, match="just been erased"):
        workspace.collect("all") if module is collecting else workspace.label(recorded[1], expected="Wilhelmina")
    assert_gone(workspace, "C-1002", "Wilhelmina")


def test_a_label_that_makes_no_sense_is_refused(workspace, recorded):
    for said, problem in [
        ({}, "a corrected answer, or both"),
        ({"metric": "groundedness"}, "go together"),
        ({"value": 1}, "go together"),
        ({"expected": " "}, "is blank"),
        ({"metric": "groundednes", "value": 1}, "Did you mean"),
        ({"metric": "groundedness", "value": 5}, "off the scale"),
        ({"metric": "hallucination", "value": "yes"}, "either end"),
    ]:
        with pytest.raises(BadInput, match=problem):
            workspace.label(recorded[0], **said)
    assert workspace.list("labels") == []
