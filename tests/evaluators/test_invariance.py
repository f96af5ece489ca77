"""How an answer is dressed never changes its score, and a change in what it says never keeps full marks."""

import json
import re
from functools import cache

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.evaluators.kit import build, case
from tests.evaluators.test_expectations import COMPARING, RIGHT, WRONG
from tests.evaluators.test_reading import THOUGHTS

seeded = settings(derandomize=True, max_examples=200, deadline=None, phases=[Phase.generate])
evaluator = cache(build)

CITATIONS = [
    " [1]",
    " [2][3]",
    " [Policy-3.pdf]",
    "【4:0†policy.pdf】",
    " (Source: policy.pdf, p. 12)",
    "\n\nSources:\n- faq.md",
]
FENCES = ["```\n{}\n```", "```text\n{}\n```", "```json\n{}\n```\n"]
OPTIONS = dict(zip("ABCDE", ["Shark", "Whale", "Trout", "Eel", "Squid"], strict=True))
QUESTION = "Which is it?\n" + "\n".join(f"{label}. {text}" for label, text in OPTIONS.items())
FRAMES = [
    "{}",
    "The answer is {}.",
    "Let me see.\n\nFinal answer: {}",
    r"So we get \boxed{{{}}}",
    "<answer>{}</answer>",
]

names = st.sampled_from(["city", "days", "paid", "items", "total", "id"])
scalars = (
    st.integers(-999, 999) | st.booleans() | st.none() | st.sampled_from(["Graz", "007", "a != b", "Köln", "x[1]"])
)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner), max_leaves=6)
objects = st.dictionaries(names, values, min_size=1)
undressed = [row for row in RIGHT + WRONG if isinstance(row[1], str) and not re.search(r"think>|`|\*\*", row[1])]


def scores(kinds, expected, answer, question=None):
    asked = case(answer, expected=expected, question=question)
    return {kind: evaluator(kind).evaluate(asked).scores[kind] for kind in kinds}


@st.composite
def dressed(draw, answer):
    if draw(st.booleans()) and "\n" not in answer:
        answer = f"**{answer}**"
    elif draw(st.booleans()):
        answer = draw(st.sampled_from(FENCES)).format(answer)
    answer += draw(st.sampled_from(["", *CITATIONS]))
    return draw(st.sampled_from(["{}", *THOUGHTS[:12]])).format(answer)


def shuffled(value, random):
    if isinstance(value, dict):
        return {key: shuffled(value[key], random) for key in random.sample(list(value), len(value))}
    return [shuffled(item, random) for item in value] if isinstance(value, list) else value


@settings(seeded, max_examples=600)
@given(st.sampled_from(undressed), st.data())
def test_thinking_fences_bold_and_citations_change_no_score(row, data):
    expected, answer, *question = row
    kinds = [*COMPARING, "token_f1"]
    assert scores(kinds, expected, data.draw(dressed(answer)), *question) == scores(kinds, *row)


@seeded
@given(objects, objects, st.booleans(), st.randoms(), st.data())
def test_neither_they_nor_the_order_of_keys_change_a_score_of_json(wanted, other, is_right, random, data):
    given = wanted if is_right else wanted | other
    for kind, shaped in [
        ("json_match", lambda one: one),
        ("tool_calls", lambda one: [{"name": "f", "arguments": one}]),
    ]:
        kinds = [*COMPARING, "token_f1", kind]
        reordered = data.draw(dressed(json.dumps(shuffled(shaped(given), random))))
        found = scores(kinds, shaped(wanted), reordered)
        assert found == scores(kinds, shaped(wanted), json.dumps(shaped(given)))
        assert not is_right or set(found.values()) == {1}


def assert_only_the_right_one_passes(kinds, expected, right, changed, question=None):
    assert set(scores(kinds, expected, right, question).values()) == {1}
    assert max(scores(kinds, expected, changed, question).values()) < 1


@seeded
@given(
    st.decimals(-(10**20), 10**20, places=2) | st.integers(),
    st.sampled_from(["", ","]),
    st.sampled_from(FRAMES),
    st.data(),
)
def test_another_digit_or_sign_loses_full_marks(number, grouping, frame, data):
    written = format(number, grouping)
    place = data.draw(st.sampled_from([digit.start() for digit in re.finditer(r"\d", written)]))
    digit = data.draw(st.sampled_from("0123456789".replace(written[place], "")))
    for changed in [written[:place] + digit + written[place + 1 :], *([format(-number, grouping)] if number else [])]:
        assert_only_the_right_one_passes(COMPARING, str(number), frame.format(written), frame.format(changed))


@seeded
@given(st.integers(1, 10**20), st.sampled_from([1, 10, None]))
def test_another_number_in_a_field_or_argument_loses_full_marks(number, step):
    for kind, shaped in [
        ("json_match", lambda one: {"a": [one], "b": 1}),
        ("tool_calls", lambda one: {"name": "f", "args": {"a": one}}),
    ]:
        right, changed = (json.dumps(shaped(one)) for one in (number, number + step if step else -number))
        assert_only_the_right_one_passes([*COMPARING, kind], shaped(number), right, changed)


@seeded
@given(
    st.permutations(["+", "-", "*", "/", "<", "<=", ">", ">=", "=", "==", "!=", "^", "%", "&&", "||"]),
    st.sampled_from(
        [
            "a {} b",
            "x{}1",
            "WHERE total {} 10",
            "f(a {} 2)",
            "3 {} n",
            "price {} limit",
            "if total {} limit then pay the whole claim",
        ]
    ),
    st.sampled_from(FRAMES),
)
def test_another_operator_loses_full_marks(operators, form, frame):
    right, changed = (form.format(one) for one in operators[:2])
    assert_only_the_right_one_passes(COMPARING, right, frame.format(right), frame.format(changed))


@seeded
@given(
    st.permutations(list(OPTIONS)),
    st.sampled_from(["{0}", "({0})", "{0}. {1}", "{1}", "option {0}", "{0}, because a crab is not"]),
    st.sampled_from(FRAMES),
)
def test_another_option_or_a_second_one_loses_full_marks(labels, form, frame):
    right, other = (form.format(label, OPTIONS[label]) for label in labels[:2])
    for changed in (other, f"{labels[0]} or {other}", f"{labels[1]} or {right}"):
        assert_only_the_right_one_passes(COMPARING, labels[0], frame.format(right), frame.format(changed), QUESTION)
