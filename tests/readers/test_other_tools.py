"""Datasets as other tools write them. The fixtures follow each tool's layout, and their content is made up."""

import csv
import io
import json

import pytest

from onrecord.domain.errors import BadInput
from onrecord.domain.identity import case_ids
from onrecord.readers.datasets import dataset_from_rows

Q = "Capital of Styria?"
ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": Q}]
SAID = {"role": "assistant", "content": "Graz"}


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def table(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def played(dataset):
    return [{role: row[column] for role, column in dataset.roles.items()} for row in dataset.rows()]


@pytest.mark.parametrize(
    ("row", "question", "expected"),
    [
        ({"inputs": {"question": Q}, "outputs": {"answer": "Graz"}}, Q, "Graz"),
        ({"inputs": {"text": Q}, "outputs": {"city": "Graz"}, "metadata": {"split": ["base"]}}, Q, "Graz"),
        ({"inputs": {"query": Q, "tone": "dry"}, "outputs": {"source": "atlas", "answer": "Graz"}}, Q, "Graz"),
        ({"inputs": {"input": Q}, "outputs": {"city": "Graz", "days": 3}}, Q, {"city": "Graz", "days": 3}),
        ({"inputs": {"input": Q}, "outputs": {"output": {"city": "Graz"}}}, Q, {"city": "Graz"}),
        ({"inputs": {"input": Q}, "outputs": {"output": {"type": "ai", "data": {"content": "Graz"}}}}, Q, "Graz"),
        ({"inputs": {"messages": ASKED, "tools": []}, "outputs": {"message": SAID}}, ASKED, "Graz"),
        ({"inputs": {"messages": ASKED}, "outputs": {"messages": [*ASKED, SAID]}}, ASKED, "Graz"),
        ({"inputs": {"q": Q}, "outputs": {"messages": [{"type": "ai", "content": "Graz"}]}}, Q, "Graz"),
        ({"inputs": {"q": Q}, "outputs": {"messages": ASKED}}, Q, ASKED),
        ({"inputs": {"q": Q}, "outputs": {"answer": "Linz"}, "reference_outputs": {"answer": "Graz"}}, Q, "Graz"),
        ({"input": {"question": Q}, "expectedOutput": {"answer": "Graz"}}, Q, "Graz"),
        ({"input": ASKED, "expected_output": SAID}, ASKED, "Graz"),
        ({"input": Q, "expectedOutput": {"verdict": "deny"}}, Q, {"verdict": "deny"}),
        ({"input": {"a": 1, "b": 2}, "expected": {"answer": 3}}, {"a": 1, "b": 2}, {"answer": 3}),
        ({"input": Q, "target": ["Graz", "Gradec"], "metadata": {"a": 1}}, Q, ["Graz", "Gradec"]),
        ({"input": ASKED, "ideal": "Graz"}, ASKED, "Graz"),
        ({"item": {"question": Q, "correct_label": "Graz"}}, Q, "Graz"),
        ({"item": {"input": Q, "ground_truth": "Graz"}}, Q, "Graz"),
        ({"messages": [*ASKED, SAID]}, ASKED, "Graz"),
        ({"messages": ASKED, "expected": "Graz"}, ASKED, "Graz"),
        ({"question": Q, "answers": {"text": ["Graz"], "answer_start": [4]}}, Q, ["Graz"]),
        ({"vars": {"question": Q}, "assert": [{"type": "equals", "value": "Graz"}]}, Q, "Graz"),
    ],
)
def test_the_question_and_the_label_are_found_inside_a_row(read, row, question, expected):
    dataset = read("cases.jsonl", jsonl(row))
    assert played(dataset) == [{"question": question, "expected": expected}]
    assert next(dataset.rows()).items() >= row.items()
    again = dataset_from_rows(dataset.rows(), columns=dataset.roles)  # as a server reads a delivered dataset
    assert (again.digest, again.columns) == (dataset.digest, dataset.columns)
    assert read("cases.jsonl", jsonl(row), columns=dataset.roles).digest == dataset.digest  # as Studio confirms it


@pytest.mark.parametrize(
    "row",
    [
        {"question": Q, "answer": "Linz"},
        {"text": Q, "target": "German"},
        {"question": Q, "item": {"id": 7, "reference": "SKU-1"}},
        {"input_text": Q, "output_a": "Graz", "output_b": "Linz"},
        {"input_text": Q, "output_text": "Linz", "rating": 3},
    ],
)
def test_a_column_that_may_be_no_label_is_not_taken_for_one(read, row):
    assert "expected" not in read("cases.jsonl", jsonl(row)).roles


ROW = {"a": {"b.c": 1, "list": [{"x": "p"}, {"x": "q"}]}, "text": '{"inner": {"n": 12.50}}', "meta": {"gold": "Graz"}}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("a.b.c", 1),
        ("a.list.0.x", "p"),
        ("a.list[-1].x", "q"),
        ("a.list.x", ["p", "q"]),
        ("a.list[*].x", ["p", "q"]),
        ("a.list[:-1]", [{"x": "p"}]),
        ("text.inner.n", 12.5),
        ("meta", {"gold": "Graz"}),
        ("gold", "Graz"),
        ("Meta.Gold", "Graz"),
    ],
)
def test_columns_takes_a_path(read, path, value):
    dataset = read("cases.jsonl", jsonl(ROW, {"other": 1}), columns={"expected": path})
    assert [row.get(dataset.roles["expected"]) for row in dataset.rows()] == [value, None]


@pytest.mark.parametrize(
    ("path", "hint"),
    [("outputs.anwser", "Did you mean 'outputs.answer'"), ("answer", "'outputs.answer' or 'draft.answer'")],
)
def test_a_path_that_leads_nowhere_is_refused_with_one_that_does(read, path, hint):
    with pytest.raises(BadInput, match=hint):
        read("cases.jsonl", jsonl({"outputs": {"answer": 1}, "draft": {"answer": 2}}), columns={"expected": path})


def test_a_label_that_is_wrapped_in_only_some_rows_is_pointed_out(read):
    dataset = read("a.jsonl", jsonl({"expected_output": {"answer": "Graz"}}, {"expected_output": "Linz"}))
    assert dataset.notes == ["`expected_output` is an object in some cases and not in others, so each is taken whole."]


def test_vars_that_are_no_mapping_are_refused(read):
    with pytest.raises(BadInput, match="item 1 has `vars`"):
        read("a.yaml", "- vars:\n    question:\u00a0Who?\n  assert: [{type: is-json}]")


def test_a_corrected_nested_label_makes_no_new_case(read):
    def ids(text, label):
        dataset = read("cases.jsonl", jsonl({"item": {"ticket": text, "correct_label": label}}))
        return list(case_ids(dataset.rows(), dataset.roles))

    assert ids("No sound", "Hardware") == ids("No sound", "Software") != ids("No light", "Hardware")


@pytest.mark.parametrize(
    "content",
    [
        table(["input_question", "output_answer"], [Q, "Graz"]),
        table(["input_text", "output_city", "metadata"], [Q, "Graz", "{}"]),
        table(["inputs.question", "inputs.tone", "outputs.answer", "outputs.source"], [Q, "dry", "Graz", "atlas"]),
        table(["inputs", "outputs"], [json.dumps({"question": Q}), '{"answer": "Graz"}']),
        table(["input", "expectedOutput", "datasetName"], [json.dumps({"question": Q}), '"Graz"', "cities"]),
        table(["input", "expectedOutput", "sourceTraceId"], [Q, '{"text": "Graz"}', ""]),
        table(["input", "expectedOutput", "metadata"], [json.dumps({"text": Q}), '{"answer": "Graz"}', ""]),
        table(
            ["INPUT", "EXPECTEDOUTPUT", "STATUS", "DATASETID"],
            [json.dumps({"query": Q}), "Graz", "ACTIVE", "d"],
            ["a", "b", "ARCHIVED", "d"],
        ),
        table(["Input Question", "Output Answer"], [Q, "Graz"]),
        table(["Question", "__EXPECTED 1"], [Q, "equals: Graz"]),
        table(["Input", "Target"], [Q, "Graz"]),
    ],
)
def test_an_exported_table_is_read_like_its_json(read, content):
    assert played(read("cases.csv", content)) == [{"question": Q, "expected": "Graz"}]


def test_a_page_of_langfuse_items_loses_the_archived_ones_and_says_what_it_lacks(read):
    items = [
        {"id": str(number), "status": status, "input": Q, "expectedOutput": "Graz", "datasetName": "cities"}
        for number, status in enumerate(["ACTIVE", "ARCHIVED"])
    ]
    dataset = read("items.json", json.dumps({"data": items, "meta": {"page": 1, "totalItems": 70}}))
    assert played(dataset) == [{"id": "0", "question": Q, "expected": "Graz"}]
    assert dataset.notes == [
        "This is one page, with 2 of 70 cases.",
        "Left out, since Langfuse has it archived: item 2.",
    ]


CASES = [{"question": "a", "expected": "007"}, {"question": "b", "expected": 2}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps({"version": 1, "data": CASES})),
        ("a.json", json.dumps({"examples": CASES, "authors": [{"name": "x"}]}, indent=1)),
        ("a.json", json.dumps({"name": "x", "dataset": {"items": CASES}})),
        ("a.json", json.dumps({"fragen": CASES})),
        ("a.json", json.dumps({"question": ["a", "b"], "expected": ["007", 2]})),
        ("a.json", json.dumps({"question": {"0": "a", "1": "b"}, "expected": {"0": "007", "1": 2}})),
        (
            "a.json",
            json.dumps({"columns": ["question", "expected"], "index": [0, 1], "data": [["a", "007"], ["b", 2]]}),
        ),
        ("a.json", jsonl(*CASES)),
        ("a.ndjson", jsonl(*CASES)),
        ("a.yaml", "- {question: a, expected: 007}\n- {question: b, expected: 2}"),
        ("a.yml", "cases:\n- {question: a, expected: 007}\n- {question: b, expected: 2}"),
    ],
)
def test_wrapped_cases_are_the_same_dataset(read, name, content):
    assert read(name, content).digest == dataset_from_rows(CASES).digest


def test_the_rows_of_hugging_faces_viewer_are_read(read):
    page = {"features": [{"name": "question"}], "rows": [{"row_idx": 0, "row": CASES[0], "truncated_cells": []}]}
    assert played(read("a.json", json.dumps(page))) == CASES[:1]


def test_sheet_chooses_between_arrays(read):
    content = json.dumps({"train": CASES[:1], "test": CASES[1:]})
    with pytest.raises(BadInput, match=r"'train' or 'test'\. Choose, as in `sheet: train`"):
        read("a.json", content)
    assert played(read("a.json", content, sheet="test")) == CASES[1:]


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        ({"question": Q, "context": [{"text": "a"}, {"text": "b"}]}, "single case"),
        ({"messages": ASKED}, "single case"),
        ({"version": 1, "data": []}, "array of objects"),
        ({"rows": [{"row": CASES[0], "truncated_cells": ["question"]}]}, "truncated_cells"),
        ({"defaultTest": {"assert": [{"type": "is-json"}]}, "tests": [{"vars": {"a": 1}}]}, "defaultTest"),
    ],
)
def test_an_object_whose_array_is_not_all_of_the_cases_is_refused(read, document, problem):
    with pytest.raises(BadInput, match=problem):
        read("a.json", json.dumps(document))


@pytest.mark.parametrize(
    "rows",
    [
        [['"Hamlet" is by whom?', "Shakespeare"], ["b", "c"]],
        [['"Open and never closed', "a"], ["b", "c"]],
        [['"Starts here', "a"], ['ends here"', "b"]],
        [['"a', 'b"'], ["c", "d"]],
        [['A 5" disk', '"Yes"'], ['{"a": ""}', "d"]],
    ],
)
@pytest.mark.parametrize("name", ["a.tsv", "a.csv"])
def test_bare_quotes_in_a_tsv_are_text(read, name, rows):
    content = "question\texpected\n" + "".join("\t".join(row) + "\n" for row in rows)
    assert [list(row.values()) for row in read(name, content).rows()] == rows


@pytest.mark.parametrize("cell", ['say "hi"', "two\nlines", "a\ttab", '"', '"quoted"', "a\tb\nc\td"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_tsv_that_quotes_is_still_read_so(read, cell, quoting):
    rows, text = [[cell, "x"], ["y", cell]], io.StringIO()
    csv.writer(text, delimiter="\t", quoting=quoting).writerows([["question", "expected"], *rows])
    assert [list(row.values()) for row in read("a.tsv", text.getvalue()).rows()] == rows


@pytest.mark.parametrize(
    ("cells", "label"),
    [
        (["Graz", ""], "Graz"),
        (["", "equals: Graz"], "Graz"),
        (["Note: closed", ""], "Note: closed"),
        (["is-json", ""], {"assert": [{"type": "is-json"}]}),
        (["similar(0.8):Graz", ""], {"assert": [{"type": "similar", "value": "Graz"}]}),
        (
            ["Graz", "not-contains-any: Linz, Wels"],
            {"assert": [{"type": "equals", "value": "Graz"}, {"type": "not-contains-any", "value": ["Linz", "Wels"]}]},
        ),
    ],
)
def test_promptfoos_assertions_are_not_taken_for_text(read, cells, label):
    content = table(["question", "__expected1", "__expected2"], [Q, *cells])
    dataset = read("tests.csv", content)
    assert played(dataset) == [{"question": Q, "expected": label}]
    assert read("tests.csv", content, columns={"expected": "__expected1"}).digest == dataset.digest


@pytest.mark.parametrize(
    ("column", "cell"),
    [("__prefix", "Hi"), ("__threshold", "0.5"), ("__config:__expected:threshold", "1"), ("doc", "file://a.txt")],
)
def test_what_promptfoo_would_do_besides_is_refused_by_name(read, column, cell):
    with pytest.raises(BadInput, match=f"line 2 .*`{column}`"):
        read("tests.csv", table(["question", "__expected", column], [Q, "Graz", cell]))
