"""The table of all cases, and what a case is called."""

import csv
from pathlib import Path

import pytest

from onrecord.domain.errors import BadInput, Forbidden
from tests.support.kit import cases, cli, definition, from_columns, right
from tests.support.model_server import error

SCORES = {"A": [1, 0, 0, 1, None, 1], "B": [1, 0, 1, None, 0, 1]}


def numbers(workspace, record, **filters):
    return [one["number"] for one in workspace.cases(record, **filters)["items"]]


def outputs(case):
    return [[one["output"] for one in answers] for answers in case["answers"]]


def test_each_filter_picks_its_cases_in_an_experiment_and_a_comparison(each_database, workspace):
    done = workspace.run(from_columns(SCORES))["id"]
    for record in (done, workspace.compare("A", "B")["id"]):
        found = {only: numbers(workspace, record, only=only) for only in (None, "failed", "wrong_in_all", "differing")}
        assert found == {None: [1, 2, 3, 4, 5, 6], "failed": [4, 5], "wrong_in_all": [2, 5], "differing": [3, 4]}
    page = workspace.cases(done, only="differing", limit=1)
    assert (page["total"], page["matching"], outputs(page["items"][0])) == (6, 2, [["0"], ["1"]])
    last = workspace.cases(done, only="differing", cursor=page["next"])
    assert ([one["number"] for one in last["items"]], last["next"]) == ([4], None)
    assert [one[0]["same_as"] for one in workspace.cases(done)["items"][0]["answers"]] == [None, 0]


def test_a_case_that_no_evaluator_applies_to_is_neither_wrong_nor_differing(workspace):
    plan = from_columns({"A": [0, 0, None], "B": [0, 1, 1]})
    for row in plan["dataset"]["rows"][::2]:
        row["expected"] = ""
    done = workspace.run(plan)["id"]
    assert (numbers(workspace, done, only="wrong_in_all"), numbers(workspace, done, only="differing")) == ([], [2])


def test_lower_is_better_and_one_metric_can_be_chosen(workspace):
    row = {"context": "The excess is $100.", "expected": "Other words", "A": "The excess is $100."}
    rows = [row | {"question": "Sound?"}, row | {"question": "Made up?", "A": "The excess is $9000."}]
    plan = from_columns({"A": [1]}, dataset={"rows": rows}, evaluators=["exact_match", "groundedness"])
    done = workspace.run(plan)["id"]
    assert numbers(workspace, done, only="wrong_in_all") == [1, 2]
    assert numbers(workspace, done, only="wrong_in_all", metric="hallucination") == [2]
    assert numbers(workspace, done, search="MADE other") == [2]
    with pytest.raises(BadInput, match="exact_match"):
        workspace.cases(done, only="differing", metric="exact_mach")


def test_every_repeat_is_whole_in_the_download(workspace, server):
    endings = iter(range(100))
    server.script = lambda request: "=" + "x" * 700 + str(next(endings))
    done = workspace.run(definition(server, 3, "AB", repeats=2))["id"]
    assert cli("cases", done, "-o", "cases.csv").code == 0
    rows = list(csv.DictReader(Path("cases.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["question"], row["expected"], row["repeat"]) for row in rows[:3]] == [
        ("q0", "a0", "1"),
        ("q0", "a0", "2"),
        ("q1", "a1", "1"),
    ]
    answers = {row[f"{name}: answer"] for row in rows for name in "AB"}
    assert answers == {"'=" + "x" * 700 + str(number) for number in range(12)}
    assert {row["B: exact_match"] for row in rows} == {"0.0"}


def test_two_experiments_are_lined_up_by_case_and_a_changed_label_stands_apart(workspace, server):
    server.script, rows = right, cases(3)
    first = workspace.run(definition(server, 3))
    second = workspace.run(definition(server, dataset={"rows": [rows[2], rows[1] | {"expected": "new"}, rows[0]]}))
    comparison = workspace.compare(*(one["candidates"][0]["id"] for one in (first, second)))
    page = workspace.cases(comparison["id"])
    assert [one["name"] for one in page["candidates"]] == ["A (earlier)", "A (later)"]
    assert [(one["expected"], outputs(one)) for one in page["items"]] == [
        ("a0", [["a0"], ["a0"]]),
        ("a1", [["a1"], []]),
        ("a2", [["a2"], ["a2"]]),
        ("new", [[], ["a1"]]),
    ]
    assert numbers(workspace, comparison["id"], only="differing") == []


def test_a_candidate_with_other_cases_keeps_them(workspace, server):
    server.script = right
    own = {"name": "B", "prompt": "A", "model": "m", "dataset": {"rows": cases(4)[:1:-1]}}
    done = workspace.run(definition(server, 3, candidates=[own, {"name": "A", "prompt": "A", "model": "m"}]))
    found = [(one["question"], outputs(one)) for one in workspace.cases(done["id"])["items"]]
    assert found == [("q0", [[], ["a0"]]), ("q1", [[], ["a1"]]), ("q2", [["a2"], ["a2"]]), ("q3", [["a3"], []])]


def test_what_was_not_run_is_not_failed_and_what_was_erased_is_gone(workspace, server):
    server.script = lambda request: right(request) if request.prompt.endswith(("q0", "q1")) else error(401, "No.")
    rows = [row | {"subject": f"C-{row['id']}"} for row in cases(4)]
    paused = workspace.run(definition(server, dataset={"rows": rows}, concurrency=1))["id"]
    for only in ("failed", "wrong_in_all"):
        assert numbers(workspace, paused, only=only) == []
    workspace.erase(subject="C-0", reason="Asked", confirm=True)
    items = workspace.cases(paused)["items"]
    assert (items[0]["erased"], items[0]["question"], outputs(items[0])) == (True, None, [[None]])
    assert [[one["status"] for one in case["answers"][0]] for case in items[1:]] == [["SUCCEEDED"], ["RUNNING"], []]
    with pytest.raises(Forbidden, match="has not been run"):
        workspace.cases(workspace.draft(definition(server))["id"])


@pytest.mark.parametrize("column", ["question", "ticket"], ids=["by its role", "by what the prompt reads"])
def test_reports_name_a_case_by_its_question(workspace, server, column):
    server.script = lambda request: "Paris" if request.prompt.startswith("A") else "Rome"
    rows = [{"expected": "Paris", "topic": "maps", column: "What is the capital\nof France?"}]
    prompts = {name: f"{name} {{{{ {column} }}}}" for name in "AB"}
    done = workspace.run(definition(server, prompts="AB", dataset={"rows": rows}) | {"prompts": prompts})
    comparison, [execution, _] = workspace.compare("A", "B"), workspace.list("executions")
    assert execution["case_name"] == "What is the capital of France?"
    server.script = lambda request: "Oslo"
    study = workspace.drift(experiment=done["id"], reason="Check")
    for record in (done, comparison, study):
        workspace.report(record["id"], "report.html")
        report = Path("report.html").read_text()
        assert execution["case_name"] in report and execution["case_id"] not in report
    assert "What is the capital" in cli("list", "executions").words
    assert (
        "1. What is the capital of France? Expected Paris A Paris [exact_match 1.000]" in cli("cases", done["id"]).words
    )
