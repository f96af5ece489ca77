import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.evaluators.kit import build, case, score, verdict, verdicts

MATCHERS = ["exact_match", "contains", "token_f1"]


@pytest.mark.parametrize("kind", MATCHERS)
@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("  paris.\n", "Paris"),
        ("**The Eiffel  Tower**", "eiffel tower"),
        ("a dog", "Dog"),
        ("STRASSE", "Straße"),
        ("cafe\u0301", "café"),
        ("３０ days", "30 days"),
        ("−5", "-5"),
        ("(A)", "a"),
        ("Vitamin A deficiency", "vitamin a deficiency"),
        ("東京。", "東京"),
        ("don’t", "don't"),
        ("Lyon", ["Paris", "", "Lyon"]),
        (0, "0"),
        ("false", False),
        ({"a": 1}, '{"a":1}'),
        ("?", "?"),
        ("x\x00\ud800", "x\x00\ud800"),
    ],
)
def test_spelling_that_changes_no_meaning_is_ignored(kind, output, expected):
    assert score(kind, output, expected=expected) == 1


@pytest.mark.parametrize("kind", MATCHERS)
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("-5", "5"),
        ("1.5", "15"),
        ("1.5", "5"),
        (".5", "5"),
        ("1,5", "15"),
        ("1/2", "12"),
        ("007", "7"),
        ("1e-5", "1e5"),
        ("十五", "五"),
        ("9007199254740993", "9007199254740992"),
        ("A-", "A"),
        ("can't", "can"),
        ("?", "!"),
        ("कि", "का"),
    ],
)
def test_different_answers_share_nothing(kind, one, other):
    assert score(kind, one, expected=other) == score(kind, other, expected=one) == 0


@pytest.mark.parametrize(
    ("one", "other"),
    [("2²", "22"), ("-$5", "$5"), ("$5", "€5"), ("5%", "5"), ("<5", ">5"), ("C++", "C"), ("A or B", "or B")],
)
def test_symbols_count(one, other):
    assert score("exact_match", one, expected=other) == 0


@pytest.mark.parametrize("kind", MATCHERS)
@pytest.mark.parametrize("output", ["", None, "the", "."])
def test_option_a_is_not_nothing(kind, output):
    assert score(kind, output, expected="A") == 0


def test_contains_finds_whole_words():
    assert score("contains", "It is in Paris's centre.", expected="paris") == 1
    assert score("contains", "首都は東京です", expected="東京") == 1
    assert score("contains", "I pick A.", expected="A") == 1
    assert score("contains", "B is a good pick.", expected="A") == 0
    assert score("contains", "A good pick is B.", expected="A") == 0
    assert score("contains", "I know", expected="no") == 0


def test_token_f1_counts_repeats():
    assert score("token_f1", "red red car", expected="red bus") == pytest.approx(0.4)


@pytest.mark.parametrize("kind", MATCHERS)
def test_strictness(kind):
    assert score({"type": kind, "case_sensitive": True}, "paris", expected="Paris") == 0
    assert score({"type": kind, "case_sensitive": True}, "Paris!", expected="Paris") == 1
    assert score({"type": kind, "strict": True}, "Paris", expected="Paris.") == 0
    assert score({"type": kind, "strict": True}, "Paris.", expected="Paris.") == 1


@pytest.mark.parametrize("kind", MATCHERS)
@pytest.mark.parametrize("blank", [None, " ", [], [""]])
def test_a_blank_label_is_needed_and_never_matched(kind, blank):
    assert build(kind).needs == {"expected"}
    found = verdict(kind, "", expected=blank)
    assert (found.scores, found.reason) == ({kind: None}, "The case has no expected answer.")


@given(st.decimals(allow_nan=False, allow_infinity=False), st.decimals(allow_nan=False, allow_infinity=False))
def test_numbers_match_only_by_value(one, other):
    assert score("exact_match", f"{one:f}", expected=f"{other:f}") == (one == other)


@given(st.text().filter(str.strip))
def test_any_text_matches_itself(text):
    for kind in MATCHERS:
        assert score(kind, text, expected=text) == 1


def test_a_decision_is_one_exact_json_value():
    same = [("deny", "deny"), ("1", 1), (None, None), ({"a": 1, "b": [2]}, {"b": [2], "a": 1})]
    other = [("Deny", "deny"), (True, 1), ("deny", ["deny"]), ([1, 2], [2, 1]), ("", None)]
    found = verdicts(build("decision"), [case(now, expected=then) for now, then in same + other])
    assert [each.scores["decision"] for each in found] == [1] * len(same) + [0] * len(other)


@pytest.mark.parametrize(
    ("expected", "output", "right"),
    [
        ("ls -l", "ls -L", 0),
        ("ls -l", "`LS -l`", 1),
        ("__init__", "init", 0),
        ("__init__", "`__init__`", 1),
        ("5 mW", "5 MW", 0),
        ("5 mW", "5 mW.", 1),
        ("no", "Not at all.", 1),
        ("yes", "Absolutely not, it is excluded.", 0),
        ("yes", "Absolutely!", 1),
        ("Graz", "Thinking...\nMaybe Linz?\n...done thinking.\n\nGraz", 1),
        ("Linz", "Thinking...\nMaybe Linz?\n...done thinking.\n\nGraz", 0),
    ],
)
@pytest.mark.parametrize("kind", ["exact_match", "contains"])
def test_case_underscores_and_idioms_count_for_what_they_mean(kind, expected, output, right):
    assert score(kind, output, expected=expected) == right
