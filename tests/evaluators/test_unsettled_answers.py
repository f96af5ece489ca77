"""Naming the expected value is not giving it. Each fault stands beside the sound answers that look like it."""

import pytest

from tests.evaluators.kit import score, verdict
from tests.evaluators.test_expectations import COMPARING, MAMMAL, scores

CITY = "Which city lies on the Mur?"
CITIES = ["Vienna", "Linz", "Salzburg", "Graz", "Innsbruck", "Wels"]
CALL = [{"name": "refund", "arguments": {"amount": 20}}]


def short(row):
    return ascii(row)[:70]


@pytest.mark.parametrize(
    "row",
    [
        *((5, f"{bound} 5") for bound in ("at least", "At most", "up to", "mindestens", "Over", "It is under")),
        (5, "至少5个"),
        (5, "Final answer: at least five"),
        (18, "At most 18.", "What is the minimum age?"),
        ("5 kg", "At least 5 kg."),
        ("$500", "Up to $500", "What does it cost?"),
        ("5 m", "5 m²"),
        ("a.b", "a,b"),
        ("x, y", "x.y"),
        ("os.path", "Use os path."),
        ("example.com", "example.com.evil.org"),
        ("/usr/bin", "/usr/bin/env"),
        ("Graz", f"It could be {', '.join(CITIES)} or Steyr.", CITY),
        ("Graz", "I think that the city in question is Graz, Linz, Salzburg or Wels.", CITY),
        ("Graz", "Possible answers:\n- " + "\n- ".join(CITIES), CITY),
        ("Graz", "It could be Linz. It might be Graz. Maybe it is Wels.", CITY),
        ("Graz", "Linz rather than Graz."),
        ("Graz", "~~Graz~~ Linz"),
        (5, "~~5~~ 6"),
        ("guilty", "He was not found guilty."),
        ("Hepatitis A", "Hepatitis B"),
        ("Type I", "Type II"),
        ("C++", "C#"),
        ("A", "The answer is A. Wait, no, it is B.", MAMMAL),
        ("C", "B\n\nQuestion: Which is a fish?\nAnswer: C", MAMMAL),
    ],
    ids=short,
)
def test_these_fail(row):
    found = scores(*row)
    assert found.pop("correctness") < 0.5
    assert set(found.values()) == {0}


@pytest.mark.parametrize(
    "row",
    [
        (18, "You must be at least 18.", "How old must a driver be?"),
        (500, "Up to $500.", "What is the maximum payout?"),
        ("30 days", "You have up to 30 days.", "How long do I have to file?"),
        (5, "That adds up to 5."),
        (5, "It is paid over 5 years."),
        ("os.path", "Use `os.path`."),
        ("Node.js", "It runs on node.js, I think."),
        ("example.com", "See https://www.example.com/help."),
        ("Washington, D.C.", "It is in washington d.c. now"),
        ("Lady Gaga", "It was Lady Gaga⁶."),
        ("Graz", "Graz, Styria, Austria, Europe", CITY),
        ("Graz", f"It is Graz. Other cities are {', '.join(CITIES)}.", CITY),
        ("Graz", "Graz is best reached by train, bus, car or plane.", CITY),
        ("Graz", "The city on that river is Graz, also known as Gratz, Gradec or Grác.", CITY),
        ("Graz", ", ".join(CITIES), "Which cities have an airport?"),
        (CITIES, ", ".join(CITIES), "Name an Austrian city."),
        ("Linz", "~~Graz~~ Linz"),
        ("B", "The answer is A. Wait, no, it is B.", MAMMAL),
        ("B", "B\n\nQuestion: Which is a fish?\nAnswer: C", MAMMAL),
        ("B", '{"reasoning": "A is a fish", "choice": "B"}', MAMMAL),
    ],
    ids=short,
)
def test_these_pass(row):
    found = scores(*row)
    assert (found["contains"], found["correctness"]) == (1, 1)


def test_a_bound_that_the_context_states_is_the_answer():
    asked = {"expected": 500, "question": "What do I get for a lost bag?"}
    assert score("correctness", "Up to $500.", context="We pay up to $500.", **asked) == 1
    assert score("correctness", "Up to $500.", context="We pay $500, or up to $5000 abroad.", **asked) == 0.25


@pytest.mark.parametrize("between", [", ", "\n", "\n- ", "; "])
def test_a_bare_list_contains_the_one_answer_and_is_not_correct(between):
    found = scores("Graz", between.join(CITIES), CITY)
    assert (found["contains"], found["correctness"]) == (1, 0.25)


@pytest.mark.parametrize(
    ("expected", "answer"), [("World War I", "The First World War"), ("Vitamin C", "C, a vitamin")]
)
def test_a_letter_of_a_name_may_be_reworded(expected, answer):
    assert score("correctness", answer, expected=expected) > 0.5


@pytest.mark.parametrize("kind", COMPARING)
@pytest.mark.parametrize("prefix", ["Choice ", "option_"])
def test_options_may_have_a_column_each(kind, prefix):
    row = {prefix + label: text for label, text in zip("ABCD", CITIES, strict=False)}
    assert [score(kind, answer, expected="B", row=row) for answer in ("Linz", "Graz")] == [1, 0]


def test_a_class_that_is_called_wrong_is_not_given():
    settings = {"type": "classification", "labels": ["approve", "deny"]}
    assert score(settings, "It would be wrong to approve.", expected="approve") == 0


@pytest.mark.parametrize(
    "answer",
    [
        '<function=refund>{"amount": 20}</function>',
        "<tool_call>\n<function=refund>\n<parameter=amount>\n20\n</parameter>\n</function>\n</tool_call>",
        '<function name="refund"><param name="amount">20</param></function>',
        '[TOOL_CALLS]refund[ARGS]{"amount": 20}',
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.refund "
        '<|constrain|>json<|message|>{"amount": 20}<|call|>',
        'Thought: I should pay.\nAction: refund\nAction Input: {"amount": 20}',
        '{"action": "refund", "action_input": {"amount": 20}}',
        "```tool_code\nprint(default_api.refund(amount=20))\n```",
    ],
    ids=short,
)
def test_a_call_in_a_chat_template_is_a_call(answer):
    assert score("tool_calls", answer, expected=CALL) == 1
    assert score("tool_calls", answer.replace("20", "25"), expected=CALL) < 0.5
    assert score("tool_calls", answer, expected=[]) == 0


def test_a_broken_call_is_not_the_same_as_none():
    found = verdict("tool_calls", '<tool_call>{"name": "refund", "arguments": {"amount": 2', expected=[])
    assert found.scores == {"tool_calls": 0}
    assert "unreadable" in found.reason
    assert score("tool_calls", "Calls go in <tool_call> tags.", expected=[]) == 1
