"""`json_match` and `tool_calls` on answers as they are written."""

import json

import pytest

from tests.evaluators.kit import score, verdict

CLAIM = {"id": "007", "amount": 12.5, "parts": ["roof", "wall"], "holder": {"name": "Ada", "adult": True}}
LOOK, PAY = {"name": "look_up", "arguments": {"id": 7}}, {"name": "pay", "arguments": {"id": 7, "amount": 20}}
STRICT = {"type": "tool_calls", "order": "strict"}


@pytest.mark.parametrize(
    ("changes", "share", "reason"),
    [
        ({}, 1, None),
        ({"note": "x"}, 1, "Not expected: note."),
        ({"id": 7}, 5 / 6, 'id is 7, not "007".'),
        ({"holder": {"name": "ada", "adult": 1}}, 5 / 6, "holder.adult is 1, not true."),
        ({"holder": None}, 4 / 6, "holder.adult is missing. holder.name is missing."),
        ({"parts": ["roof"]}, 5 / 6, "parts[1] is missing."),
        ({"parts": ["roof", "wall", "door"]}, 6 / 7, "parts[2] is one item too many."),
    ],
)
def test_json_match_gives_the_share_and_names_the_wrong_fields(changes, share, reason):
    for answer in (CLAIM | changes, json.dumps(CLAIM | changes)):
        found = verdict("json_match", answer, expected=CLAIM)
        assert (found.scores["json_match"], found.reason) == (pytest.approx(share), reason)


@pytest.mark.parametrize(
    ("expected", "answer", "share"),
    [
        ('{"a": 1}', 'Sure:\n```json\n{"a": 1.0}\n```', 1),
        ({"a": 1}, 'First I had {"a": 2}.\nFinal answer: {"a": 1}', 1),
        ({"a": 1}, '[{"name": "extract", "arguments": {"a": 1}}]', 1),
        ([], "[]", 1),
        ([], '["x"]', 0),
        ({"a": None}, "{}", 0),
        ({"a": []}, '{"a": null}', 0),
        ([{"a": 1}, {"a": 2}], '{"a": 1}', 0),
        ({"a": 1}, '{"a": 1} or {"a": 2}', 0),
        ({"a": 1}, '{"a": 2, "a": 1}', 0),
        ({"a": 1}, '{"b": {"a": 1}, "c": "cut o', 0),
        ({"a": 2**53 + 1}, f'{{"a": {2**53}}}', 0),
        ({"a": 1}, "a is 1", 0),
    ],
)
def test_json_match_takes_the_one_value_that_is_given(expected, answer, share):
    assert score("json_match", answer, expected=expected) == share


@pytest.mark.parametrize(("kind", "label"), [("json_match", "Graz"), ("tool_calls", "It should look the claim up.")])
def test_a_label_of_another_kind_is_unscored(kind, label):
    assert score(kind, label, expected=label) is None


@pytest.mark.parametrize(
    "expected",
    [
        PAY,
        json.dumps([PAY]),
        [{"id": "c1", "type": "function", "function": {"name": "pay", "arguments": '{"amount": 20, "id": 7}'}}],
        {"role": "assistant", "content": None, "tool_calls": [{"function": PAY}]},
        {
            "role": "assistant",
            "content": [{"type": "text", "text": "Ok"}, {"type": "tool_use", "name": "pay", "input": PAY["arguments"]}],
        },
        [{"functionCall": {"name": "pay", "args": PAY["arguments"]}}],
        [{"toolUse": {"toolUseId": "t", "name": "pay", "input": PAY["arguments"]}}],
        [{"name": "pay", "input_parameters": PAY["arguments"]}],
        [{"function": "pay", "arguments": PAY["arguments"]}],
        "pay(id=7, amount=20)",
    ],
)
def test_expected_calls_as_apis_and_other_tools_write_them(expected):
    assert score("tool_calls", json.dumps([PAY]), expected=expected) == 1
    assert score("tool_calls", json.dumps([PAY | {"arguments": {"id": 7, "amount": 200}}]), expected=expected) < 0.5


@pytest.mark.parametrize(
    ("expected", "made", "in_any_order", "in_order"),
    [
        ([LOOK, PAY], [LOOK, PAY], 1, 1),
        ([LOOK, PAY], [PAY, LOOK], 1, 0.5),
        ([LOOK, PAY], [LOOK], 0.5, 0.5),
        ([LOOK], [LOOK, PAY], 0.5, 0.5),
        ([PAY], [PAY, PAY], 0.5, 0.5),
        ([PAY, PAY], [PAY, PAY], 1, 1),
        ([PAY, PAY], [PAY], 0.5, 0.5),
        (["look_up", "pay"], [LOOK, PAY], 1, 1),
        ("look_up, pay", [PAY, LOOK], 1, 0.5),
        (["look_up", LOOK], [LOOK, LOOK | {"arguments": {"id": 8}}], 1, 0.625),
        ([LOOK], [LOOK | {"arguments": {"id": 7, "all": None}}], 1, 1),
        ([LOOK], [LOOK | {"arguments": {"id": 7, "all": True}}], 1 / 3, 1 / 3),
        ([LOOK], [LOOK | {"arguments": '{"id": 7'}], 0.25, 0.25),
        ([LOOK], "I would call look_up with 7.", 0, 0),
        ([], "Hello!", 1, 1),
        ([], "Hello", 1, 1),
        ("none", [PAY], 0, 0),
    ],
)
def test_calls_that_are_missing_extra_repeated_or_out_of_order(expected, made, in_any_order, in_order):
    answer = made if isinstance(made, str) else json.dumps(made)
    assert score("tool_calls", answer, expected=expected) == pytest.approx(in_any_order)
    assert score(STRICT, answer, expected=expected) == pytest.approx(in_order)


def test_the_reason_names_each_fault_and_ignored_tools_are_none():
    made = [PAY | {"arguments": {"id": 7, "amount": 200}}, {"name": "mail", "arguments": {}}]
    assert verdict("tool_calls", made, expected=[LOOK, PAY]).reason == (
        'Called pay, mail. In pay: amount is 200, not 20. Not called: look_up({"id": 7}). Not expected: mail({}).'
    )
    assert score({"type": "tool_calls", "ignore": ["look_up"]}, [LOOK, LOOK, PAY], expected=[PAY]) == 1


def test_a_pattern_sees_thinking_only_if_it_asks_for_it():
    answer = "<think>60 days?</think>No."
    assert score({"type": "regex", "pattern": r"\d+ days"}, answer) == 0
    assert score({"type": "regex", "pattern": r"^<think>.*</think>\w"}, answer) == 1
    assert score("json_schema", '<think>Hm.</think>\n{"a": 1}') == 1
