import itertools
import json

import pytest

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_DATASET_BYTES, MAX_NESTING, MAX_VALUE_BYTES
from onrecord.readers import datasets
from onrecord.readers.datasets import dataset_from_rows, read_dataset


def roles_of(*columns, **chosen):
    return dataset_from_rows([dict.fromkeys(columns, "x")], columns=chosen).roles


def test_roles_are_found_whatever_the_case_or_spacing():
    assert roles_of("ID", "Input", "Expected Output", "context", "retrieval_context", "actual_output") == {
        "id": "ID",
        "question": "Input",
        "context": "retrieval_context",
        "expected": "Expected Output",
    }


def test_a_chosen_column_wins():
    assert roles_of("expected", "Gold answer", expected="gold answer") == {"expected": "Gold answer"}


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({}, "'question' and 'input' could both be the `question`"),
        ({"question": "inputs"}, "Did you mean 'input'"),
        ({"expect": "input"}, "Did you mean 'expected'"),
    ],
)
def test_a_role_is_never_guessed(chosen, message):
    with pytest.raises(BadInput, match=message):
        roles_of("question", "input", **chosen)


@pytest.mark.parametrize(
    ("second", "message"),
    [("7", "row 2 has the id '7', and so has row 1"), (" ", "row 2 has a blank id"), ([1], "neither text nor")],
)
def test_ids_must_tell_cases_apart(second, message):
    with pytest.raises(BadInput, match=message):
        dataset_from_rows([{"id": 7}, {"id": second}])


def test_the_digest_follows_values_order_and_roles():
    rows = [{"a": "1"}, {"a": "2"}]
    others = [dataset_from_rows(each) for each in (rows, rows[::-1], [{"a": 1}, {"a": "2"}])]
    assert len({each.digest for each in (*others, dataset_from_rows(rows, columns={"id": "a"}))}) == 4


def test_later_changes_to_the_file_do_not_reach_the_dataset(read, tmp_path):
    dataset = read("cases.csv", "question\nHail?\n")
    (tmp_path / "cases.csv").write_text("question\nFire?\n")
    assert list(dataset.rows()) == list(dataset.rows()) == [{"question": "Hail?"}]


def test_notes_name_a_few_places_and_count_the_rest():
    assert dataset_from_rows([{"question": "q", "expected": ""}] * 7).notes == [
        "`expected` is blank: row 1, row 2, row 3, row 4, row 5 and 2 more."
    ]


def test_a_list_written_into_a_cell_is_reported(read):
    assert "read as one text" in read("cases.csv", "question,expected\nq,\"['a', 'b']\"\n").notes[0]


@pytest.mark.parametrize("value", [float("nan"), {1, 2}, {1: 2}])
def test_a_value_that_is_not_json_is_placed(value):
    with pytest.raises(BadInput, match="row 1, column 'a'"):
        dataset_from_rows([{"a": value}])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cases.txt", {}, "must end in one of"),
        ("cases.csv", {"sheet": "a"}, "`sheet` applies only to .xlsx"),
        ("cases.csv", {"encoding": "klingon"}, "is not known"),
        ("cases.csv", {"header_row": 9}, "line 9 holds no column names"),
    ],
)
def test_a_wrong_name_or_option_is_refused(read, name, options, message):
    with pytest.raises(BadInput, match=message):
        read(name, "question\nHail?\n", **options)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(BadInput, match="there is no such file"):
        read_dataset(tmp_path / "cases.csv")


def test_a_file_past_the_limit_is_refused_by_its_size_alone(tmp_path):
    with (tmp_path / "cases.csv").open("wb") as file:
        file.truncate(MAX_DATASET_BYTES + 1)
    with pytest.raises(BadInput, match="2 GiB, which is the limit"):
        read_dataset(tmp_path / "cases.csv")


def test_reading_stops_at_the_first_case_past_the_limit(monkeypatch):
    monkeypatch.setattr(datasets, "MAX_CASES", 10)
    numbers = itertools.count(1)
    with pytest.raises(BadInput, match="cases, which is the limit"):
        dataset_from_rows({"n": number} for number in numbers)
    assert next(numbers) == 12


@pytest.mark.parametrize(("name", "layout"), [("cases.csv", "a,b\n1,%s\n"), ("cases.jsonl", '{"a": "%s"}')])
def test_a_value_past_the_limit_is_refused(read, name, layout):
    with pytest.raises(BadInput, match="16 MiB, which is the limit"):
        read(name, layout % ("x" * (MAX_VALUE_BYTES + 1)))


def test_nesting_is_allowed_up_to_the_limit():
    deepest = json.loads("[" * MAX_NESTING + "]" * MAX_NESTING)
    assert list(dataset_from_rows([{"a": deepest}]).rows()) == [{"a": deepest}]
    with pytest.raises(BadInput, match="nested more than 100 deep"):
        dataset_from_rows([{"a": [deepest]}])


@pytest.mark.parametrize(
    ("name", "head", "row", "tail"),
    [
        ("a.csv", "Title\nid,input\n", "1,q\n", ",\n"),
        ("a.jsonl", "", '{"id": 1}\n', "\n"),
        ("a.json", "[", "{},", "{}]"),
    ],
)
def test_too_many_cases_are_counted_before_any_is_checked(tmp_path, monkeypatch, name, head, row, tail):
    monkeypatch.delattr(datasets, "encode_row")
    (tmp_path / name).write_text(head + row * 1_000_001 + tail)
    with pytest.raises(BadInput, match="more than 1,000,000 cases"):
        datasets.read_dataset(tmp_path / name)
