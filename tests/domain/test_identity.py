from hypothesis import given
from hypothesis import strategies as st

from onrecord.domain.identity import case_ids

ROLES = {"question": "q", "expected": "e"}


def ids(*rows, roles=ROLES):
    return list(case_ids(rows, roles))


def test_an_id_is_kept_as_written():
    assert ids({"n": "007"}, {"n": 2**53 + 1}, roles={"id": "n"}) == ["007", "9007199254740993"]


def test_the_question_alone_identifies_a_case():
    assert ids({"q": "Hail?", "e": "yes", "context": "a"}) == ids({"q": "Hail?", "e": "no", "context": "b"})
    assert ids({"q": "Hail?"}) != ids({"q": "Fire?"})


def test_without_a_question_all_but_the_label_does():
    assert ids({"a": "1", "b": {"x": 1, "y": 2}, "e": "yes", "c": ""}) == ids({"b": {"y": 2, "x": 1}, "a": 1})
    assert ids({"a": "1"}) != ids({"b": "1"})


def test_a_repeated_question_is_told_apart_by_occurrence():
    first, _, second = ids({"q": "Hail?"}, {"q": "Fire?"}, {"q": "Hail?"})
    assert second == f"{first}-2"


@given(st.lists(st.text("ab", max_size=2)))
def test_ids_are_distinct_and_do_not_depend_on_position(questions):
    rows = [{"q": question} for question in questions]
    assert len(set(ids(*rows))) == len(rows)
    assert set(ids(*rows)) == set(ids(*reversed(rows)))
