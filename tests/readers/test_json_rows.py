import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onrecord.domain.errors import BadInput
from onrecord.readers.datasets import read_dataset


@pytest.mark.parametrize(("name", "layout"), [("cases.jsonl", "\ufeff\n%s\r\n\n"), ("cases.json", "\ufeff [\n%s ]\n")])
def test_values_survive_exactly(read, name, layout):
    row = r'{"claim":9007199254740993,"amount":12.50,"code":"007","odd":"\u0000\ud83d","list":[null,true]}'
    assert list(read(name, layout % row).encoded_rows()) == [row.encode()]


def test_a_line_separator_in_a_string_ends_no_line(read):
    assert list(read("cases.jsonl", '{"question": "a\u2028b"}').rows()) == [{"question": "a\u2028b"}]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"q": }', "line 4, column 7 is not valid JSON"),
        ("[1]", "line 4 is not an object"),
        ('{"q": NaN}', "line 4 holds NaN"),
        ('{"q": 1, "q": 2}', "line 4 has the key 'q' twice"),
        ('{"q": ' + "9" * 5000 + "}", "line 4 holds an integer of more than"),
        ('{"q": ' + "[" * 100_000, "line 4 is nested more than 100 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_fourth_line_is_named(read, line, message):
    with pytest.raises(BadInput, match=f"cases.jsonl: {message}"):
        read("cases.jsonl", '{"q": 1}\n' * 3 + line + '\n{"q": 5}\n')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "there are no cases"),
        ("[ ]", "there are no cases"),
        ('{"q": 1} {"q": 2}', "name it .jsonl"),
        ('[{"q": 1},\n]', "line 2, column 1 is not valid JSON"),
        ('[{"q": 1}', "line 1, column 10 is not valid JSON"),
        ('[{"q": 1}] [{"q": 2}]', "the final ']'"),
        ('[{"q": 1}, 2]', "item 2 is not an object"),
        ('[{"q": 1}, {"q": Infinity}]', "item 2 holds Infinity"),
    ],
)
def test_a_bad_array_is_refused(read, text, message):
    with pytest.raises(BadInput, match=message):
        read("cases.json", text)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(st.fixed_dictionaries({"value": values}), min_size=1, max_size=4))
def test_json_and_jsonl_give_the_rows_that_were_written(tmp_path_factory, rows):
    folder = tmp_path_factory.getbasetemp()
    (folder / "rows.json").write_text(json.dumps(rows, indent=1, ensure_ascii=False), encoding="utf-8")
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    whole, by_line = read_dataset(folder / "rows.json"), read_dataset(folder / "rows.jsonl")
    assert list(whole.rows()) == rows
    assert whole.digest == by_line.digest
