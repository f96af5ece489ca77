"""Labels that the evaluators cannot use stop a run before its first call, and nested ones are scored."""

import json
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.domain.errors import BadInput
from tests.readers.test_other_tools import jsonl, table
from tests.readers.test_parquet import PNG, parquet
from tests.support.apps import write_app
from tests.support.kit import definition, entries


def run(workspace, server, name, content, **keys):
    Path(name).write_text(content)
    return workspace.run(definition(server, dataset=name, **keys))


NESTED = jsonl(*({"inputs": {"question": f"q{n}", "tone": "dry"}, "outputs": {"answer": f"a{n}"}} for n in range(3)))


def test_nested_rows_are_asked_and_scored_by_their_inner_fields(workspace, server):
    ran = run(workspace, server, "a.jsonl", NESTED, prompts={"A": 0})
    assert entries(ran)["A"]["score"] == 1
    assert sorted(request.prompt for request in server.requests) == ["A q0", "A q1", "A q2"]


def test_a_template_and_a_workflow_take_the_fields_of_inputs_by_name(workspace, server):
    Path("a.jsonl").write_text(NESTED)
    app = write_app("@onrecord.workflow\ndef answer(question, tone):\n    return question.replace('q', 'a')")
    candidates = [{"name": "code", "workflow": f"{app}:answer"}, {"name": "A", "prompt": "A", "model": "m"}]
    design = definition(server, dataset="a.jsonl", candidates=candidates) | {
        "prompts": {"A": "{{ tone }} {{ question }}"}
    }
    assert [entry["score"] for entry in entries(workspace.run(design)).values()] == [1, 1]
    assert "dry q0" in [request.prompt for request in server.requests]


@pytest.mark.parametrize(
    ("prompt", "warns"), [("{{ outputs.answer }}", True), ("{{ outputs }}", True), ("{{ inputs.question }}", False)]
)
def test_a_prompt_that_shows_a_nested_label_is_pointed_out(workspace, server, caplog, prompt, warns):
    Path("a.jsonl").write_text(NESTED)
    workspace.run(definition(server, dataset="a.jsonl") | {"prompts": {"A": prompt}}, dry_run=True)
    assert ("shows the model the expected answer" in caplog.text) == warns


@pytest.mark.parametrize(
    ("cell", "passes", "fails"),
    [
        ("is-json", '{"a": 1}', "is-json"),
        ("contains-json", 'Here: {"a": 1}.', "{a}"),
        ("contains: Graz", "In Graz.", "in graz"),
        ("icontains:graz", "GRAZ", "Linz"),
        ("not-contains: Linz", "Graz", "Graz or Linz"),
        ("contains-all: Graz, Linz", "Linz, Graz", "Graz"),
        ("icontains-any: Graz, Linz", "linz", "Wels"),
        ("starts-with: Yes", "Yes, it is", "No. Yes"),
        (r"regex: ^\d{4}$", "2024", "٢٠٢٤"),
        ("Graz", "Graz", "Graz."),
    ],
)
def test_promptfoos_assertions_are_obeyed(workspace, cell, passes, fails):
    Path("a.csv").write_text(table(["good", "bad", "__expected"], [passes, fails, cell]))
    candidates = [{"output": "good"}, {"output": "bad"}]
    ran = workspace.run({"name": "t", "dataset": "a.csv", "candidates": candidates, "evaluators": ["assertions"]})
    assert {name: entry["score"] for name, entry in entries(ran).items()} == {"good": 1, "bad": 0}


@pytest.mark.parametrize(
    ("cell", "evaluator", "problem"),
    [
        ("is-json", "exact_match", "case 2. It holds promptfoo's assertion `is-json`.*evaluator `assertions`"),
        ("contains: a", "correctness", "assertion `contains`"),
        ("icontains: a", {"type": "correctness", "method": "judge", "model": "m"}, "assertion `icontains`"),
        ("llm-rubric: Is polite", "assertions", "`llm-rubric` is not one that onrecord applies"),
        ("javascript: output.length < 9", "exact_match", "`javascript` is not one"),
        ("similar(0.8): Graz", "assertions", "`similar` is not one"),
        ("file://check.py", "assertions", "`file` is not one"),
        ("contains: {{city}}", "assertions", "from a template"),
        ("is-json: {type: object}", "assertions", "has a schema"),
        ("regex: (", "assertions", "not a regular expression"),
        ("regex: ((a{999}){999}){999}", "assertions", "repeats too much"),
    ],
)
def test_an_assertion_that_nothing_would_apply_is_refused_by_name(workspace, server, cell, evaluator, problem):
    with pytest.raises(BadInput, match=problem):
        run(
            workspace,
            server,
            "a.csv",
            table(["question", "__expected"], ["q1", "a1"], ["q2", cell]),
            evaluators=[evaluator],
        )
    assert (server.requests, workspace.list("experiments")) == ([], [])


@pytest.mark.parametrize(
    ("evaluator", "label"),
    [
        ("correctness", "<think>Graz</think>"),
        ("exact_match", "<think>Graz</think>"),
        ("token_f1", ["<think>a</think>"]),
    ],
)
def test_a_label_that_would_not_get_full_marks_stops_the_run(workspace, server, evaluator, label):
    rows = jsonl({"question": "q1", "gold": "a1"}, {"question": "q2", "gold": label})
    with pytest.raises(BadInput, match=f"{evaluator} cannot use the column 'gold', in case 2.*Correct the label"):
        run(workspace, server, "a.jsonl", rows, evaluators=[evaluator], columns={"expected": "gold"})
    assert (server.requests, workspace.list("experiments")) == ([], [])


@pytest.mark.parametrize("evaluator", ["exact_match", "contains", "token_f1", "correctness", "decision"])
def test_ordinary_labels_pass(workspace, server, evaluator):
    labels = [
        "A",
        "the",
        "no",
        0,
        False,
        "007",
        12.5,
        ["a", "b"],
        {"a": [1]},
        "東京",
        "-x",
        "I don't know",
        "N/A",
        "+",
        None,
    ]
    rows = [{"question": f"q{n}", "expected": label} for n, label in enumerate(labels)]
    assert workspace.run(definition(server, dataset={"rows": rows}, evaluators=[evaluator]), dry_run=True)["dry_run"]


@pytest.mark.parametrize("evaluator", ["exact_match", "token_f1", "correctness", "decision"])
@pytest.mark.parametrize("answer", ["a{}", '{{"other": "a{}"}}'])
def test_labels_that_are_objects_are_not_ranked_against_answers_that_are_not(workspace, server, evaluator, answer):
    server.script = lambda request: answer.format(request.prompt[-1])
    rows = jsonl(*({"question": f"q{n}", "expected": {"city": f"a{n}", "days": 3}} for n in range(3)))
    board = run(workspace, server, "a.jsonl", rows, evaluators=[evaluator], prompts="AB")["leaderboard"]
    assert (board["recommendation"], [entry["eligible"] for entry in board["entries"]]) == (None, [False, False])
    assert "The labels in 'expected' are objects, and no answer has their shape" in board["reason"]
    assert "`expected.city`" in board["reason"]
    workspace.export(board["id"], output="bundle.zip")
    assert Workspace.verify_bundle("bundle.zip", key=workspace.public_key()["pem"])["verified"]


def test_one_answer_of_the_labels_shape_makes_the_zeros_real(workspace, server):
    server.script = lambda request: json.dumps({"city": "Linz"}) if request.prompt == "B q2" else "Graz"
    rows = jsonl(*({"question": f"q{n}", "expected": {"city": "Graz", "days": 3}} for n in range(3)))
    assert run(workspace, server, "a.jsonl", rows, prompts="AB")["leaderboard"]["recommendation"]


@pytest.mark.parametrize(("answer", "is_ranked"), [("C", False), ("Graz", False), ("1", True)])
def test_labels_that_are_positions_are_not_ranked_against_letters(workspace, server, answer, is_ranked):
    server.script = lambda request: answer
    rows = jsonl({"question": "q1", "choices": ["Wels", "Linz", "Graz"], "answer": 2})
    board = run(workspace, server, "a.jsonl", rows, columns={"expected": "answer"})["leaderboard"]
    assert (bool(board["recommendation"]), "positions among the choices" in board["reason"]) == (
        is_ranked,
        not is_ranked,
    )


def test_a_parquet_image_and_an_exported_conversation_reach_the_model_as_such(workspace, server):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "q1"}]
    Path("a.parquet").write_bytes(parquet({"input": [turns], "ideal": ["a1"], "photo": [{"bytes": PNG, "path": None}]}))
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "{{ photo }}"}}]}
    prompts = {"A": [image, {"role": "user", "content": "{{ input }}"}]}
    assert entries(workspace.run(definition(server, dataset="a.parquet") | {"prompts": prompts}))["A"]["score"] == 1
    [shown, *rest] = server.requests[0].body["messages"]
    assert (shown["content"][0]["image_url"]["url"][:22], rest) == ("data:image/png;base64,", turns)


def test_stored_answers_and_slices_may_be_nested_too(workspace):
    rows = [
        {"expected": "a", "said": {"old": "a", "new": "ab"[n % 2]}, "meta": {"topic": "xy"[n % 2]}} for n in range(8)
    ]
    candidates = [{"output": "said.old"}, {"output": "said.new"}]
    design = {"name": "t", "dataset": {"rows": rows}, "candidates": candidates, "evaluators": ["exact_match"]}
    assert [entry["score"] for entry in entries(workspace.run(design)).values()] == [1, 0.5]
    slices = workspace.compare("said.old", "said.new", by="meta.topic")["slices"]
    assert [(one["value"], one["difference"]) for one in slices] == [("y", -1), ("x", 0)]
    with pytest.raises(BadInput, match=r"no column 'said\.newer'"):
        workspace.run(design | {"candidates": [{"output": "said.newer"}]})
