from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from onrecord.domain.values import decode
from onrecord.replays.browsing import _by_period
from onrecord.studio.differences import marked_claims, word_diff
from onrecord.studio.formats import pretty
from onrecord.studio.plots import axis

DAYS = range(1, 11)
texts = st.text("ab \n.é", max_size=60)


@given(texts, texts)
def test_a_diff_gives_both_texts_back(a, b):
    segments = word_diff(a, b)
    assert "".join(text for kind, text in segments if kind != "ins") == a
    assert "".join(text for kind, text in segments if kind != "del") == b


def test_a_diff_keeps_words_and_phrases_whole():
    assert word_diff("Be very brief, please", "Be quite thorough, please") == [
        ("", "Be "),
        ("del", "very brief"),
        ("ins", "quite thorough"),
        ("", ", please"),
    ]


def test_one_changed_word_is_found_in_a_long_text():
    filler = "word " * 50_000
    segments = word_diff(f"{filler}deny {filler}", f"{filler}pay {filler}")
    assert [one for one in segments if one[0]] == [("del", "deny"), ("ins", "pay")]
    assert "unchanged characters" in segments[0][1]


def test_a_claim_is_marked_only_where_it_stands():
    claims = [{"text": "Two.", "start": 5, "end": 9}, {"text": "Other.", "start": 0, "end": 4}]
    result = {"evaluator_type": "groundedness", "check_for": "", "details": {"unsupported": claims}}
    assert marked_claims({"answer": "One. Two."}, [result, result]) == [("", "One. "), ("mark", "Two."), ("", "")]


def test_indented_json_keeps_numbers_as_written():
    written = '{\n  "a": [\n    12.50,\n    9007199254740993,\n    null,\n    "007"\n  ],\n  "b": {}\n}'
    assert pretty(decode(written)) == written


@given(st.lists(st.floats(-1e9, 1e9).map(lambda value: round(value, 9)), max_size=5))
def test_an_axis_holds_every_value(values):
    made = axis(values)
    assert 2 <= len(made.ticks) <= 7
    assert all(-0.01 <= float(made.across(value)[:-1]) <= 100.01 for value in values)


def test_a_drift_plot_puts_a_change_in_its_own_period():
    points = [
        (datetime(2026, month, day, tzinfo=UTC), 1.0, now) for month, now in ((1, 1.0), (6, 0.25)) for day in DAYS
    ]
    assert [(one["from"][:10], one["count"], one["then"], one["now"]) for one in _by_period(points)] == [
        ("2026-01-01", 10, 1.0, 1.0),
        ("2026-06-01", 10, 1.0, 0.25),
    ]
